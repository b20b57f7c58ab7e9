"""The fourth-order moment matrix M (Murillo-Fuentes et al., proposition 1).

M has a row and a column for each pair of signals, but only the moments with i <= j <= k <= l differ.
They are kept packed: for each band of j, one block of (pairs i <= j) by (pairs k <= l from that band on).
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.linalg.blas import sgemm

from streamica.ica.compiled import kernel

_CHUNK = 256


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the moments of a number of signals lie in a packed vector."""

    size: int
    bands: tuple[tuple[slice, slice, slice], ...]  # leading pairs, trailing pairs, place in the vector
    low: np.ndarray  # with `high`, the pairs in M's order (eqs. 20 and 21, zero-based)
    high: np.ndarray
    pair_index: np.ndarray  # (n, n): each pair's row of M


@lru_cache(maxsize=8)
def layout(signals: int) -> Layout:
    # Narrow bands repeat few moments, wide ones suit BLAS.
    edges = [*range(0, signals, 4 if signals > 12 else signals), signals]
    low, high = np.triu_indices(signals)
    pair_index = np.empty((signals, signals), np.int64)
    pair_index[low, high] = pair_index[high, low] = np.arange(len(low))
    bands, size = [], 0
    for first, last in pairwise(edges):
        leading = slice(first * (first + 1) // 2, last * (last + 1) // 2)
        trailing = slice(int(pair_index[first, first]), len(low))
        count = (leading.stop - leading.start) * (trailing.stop - trailing.start)
        bands.append((leading, trailing, slice(size, size + count)))
        size += count
    return Layout(size, tuple(bands), low.copy(), high.copy(), pair_index)


def add_moments(packed: np.ndarray, signals: np.ndarray) -> None:
    """Add the fourth-order products of float32 `signals` (n, samples) to the float32 `packed` sums."""
    plan = layout(len(signals))
    for first in range(0, signals.shape[1], _CHUNK):
        by_high, by_low = _pair_products(np.ascontiguousarray(signals[:, first : first + _CHUNK]))
        for leading, trailing, place in plan.bands:
            block = packed[place].reshape(leading.stop - leading.start, -1)
            sgemm(1.0, by_low[trailing].T, by_high[leading].T, 1.0, block.T, 1, 0, 1)


def moment_matrix(packed: np.ndarray, signals: int) -> np.ndarray:
    """The symmetric matrix M from its packed moments."""
    return _gather(packed, _positions(signals))


def sample_moment_matrix(signals: np.ndarray) -> np.ndarray:
    """M of float32 `signals` (n, samples)."""
    packed = np.zeros(layout(len(signals)).size, np.float32)
    add_moments(packed, signals)
    return moment_matrix(packed / np.float32(signals.shape[1]), len(signals))


def pair_moments(matrix: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """E[yp³ yq] and E[yp² yq²] for every pair of the outputs `y = rows @ z`, from M of z (eqs. 10 to 14)."""
    plan = layout(rows.shape[1])
    rows = rows.astype(np.float32)
    squares = _square_vectors(rows)
    weighted = squares @ matrix  # E[yp² zk zl]
    return _contract(weighted, rows, plan.pair_index) @ rows.T, weighted @ squares.T


@lru_cache(maxsize=4)
def _positions(signals: int) -> np.ndarray:
    """Where each entry of M lies in the packed vector."""
    plan = layout(signals)
    row_start = np.concatenate(
        [
            np.arange(place.start, place.stop, trailing.stop - trailing.start) - trailing.start
            for _, trailing, place in plan.bands
        ]
    )
    positions = np.empty((len(plan.low), len(plan.low)), np.uint32)
    for row, (low, high) in enumerate(zip(plan.low, plan.high, strict=True)):
        inner = np.maximum(low, plan.low), np.minimum(high, plan.high)
        second, third = np.minimum(*inner), np.maximum(*inner)
        leading = second * (second + 1) // 2 + np.minimum(low, plan.low)
        positions[row] = row_start[leading] + plan.pair_index[third, np.maximum(high, plan.high)]
    return positions


@kernel
def _gather(packed: np.ndarray, positions: np.ndarray) -> np.ndarray:
    matrix = np.empty(positions.shape, np.float32)
    for row in range(positions.shape[0]):
        for column in range(positions.shape[1]):
            matrix[row, column] = packed[positions[row, column]]
    return matrix


@kernel
def _pair_products(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Products of all pairs, ordered by their higher index and by their lower one."""
    count, length = signals.shape
    by_high = np.empty((count * (count + 1) // 2, length), np.float32)
    by_low = np.empty((count * (count + 1) // 2, length), np.float32)
    row = 0
    for low in range(count):
        for high in range(low, count):
            twin = high * (high + 1) // 2 + low
            for t in range(length):
                by_high[twin, t] = by_low[row, t] = signals[low, t] * signals[high, t]
            row += 1
    return by_high, by_low


@kernel
def _square_vectors(rows: np.ndarray) -> np.ndarray:
    """The paper's S v_pp (eq. 22) for each row."""
    count, width = rows.shape
    vectors = np.empty((count, width * (width + 1) // 2), np.float32)
    for p in range(count):
        column = 0
        for low in range(width):
            place, others, twice = vectors[p, column:], rows[p, low:], rows[p, low] + rows[p, low]
            for offset in range(width - low):
                place[offset] = twice * others[offset]
            place[0] = rows[p, low] * rows[p, low]
            column += width - low
    return vectors


@kernel
def _contract(weighted: np.ndarray, rows: np.ndarray, pair_index: np.ndarray) -> np.ndarray:
    """E[yp³ zk] from E[yp² zk zl]."""
    cubic = np.empty(rows.shape, np.float32)
    for p in range(rows.shape[0]):
        for k in range(rows.shape[1]):
            total = np.float32(0)
            for other in range(rows.shape[1]):
                total += weighted[p, np.uint64(pair_index[k, other])] * rows[p, other]
            cubic[p, k] = total
    return cubic
