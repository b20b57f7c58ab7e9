"""How kernels are compiled: once, into numba's disk cache."""

import numba

# Reordering sums lets loops vectorise. NaN keeps its meaning, which some kernels test for.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"}
)
