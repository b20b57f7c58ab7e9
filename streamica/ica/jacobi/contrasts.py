"""The generalised weighted estimator (GWE) of a Givens angle (Murillo-Fuentes et al., section 2)."""

import math
from numbers import Real
from typing import Any, NamedTuple

from streamica.errors import InputError
from streamica.ica.compiled import kernel_part


class Contrast(NamedTuple):
    """The weights of equation 7. A `sign` of 0 stands for the estimated kurtosis sum, gamma."""

    sign: float
    weight: float


# The centroid's size is proportional to the negentropy at stake only while kurtosis is small. Past this, as
# for Laplacian sources, it overstates it.
_SATURATION = 5.0

NAMED_CONTRASTS = {
    "sica": Contrast(0.0, 3 / 7),
    "eml": Contrast(0.0, 1.0),
    "aml": Contrast(0.0, 1 / 3),
    "aeml": Contrast(0.0, 0.0),
    "massfoc": Contrast(0.0, 1 / 2),
    "mk": Contrast(1.0, 1.0),
    "ml": Contrast(1.0, 1.0),
    "mk-": Contrast(-1.0, 1.0),
    "ml-": Contrast(-1.0, 1.0),
}


def contrast_from(choice: Any) -> Contrast:
    """A contrast from its name, or from the paper's weights `(w_gamma, w_xi)`."""
    match choice:
        case str() if choice.lower() in NAMED_CONTRASTS:
            return NAMED_CONTRASTS[choice.lower()]
        case ("gamma" | 1 | -1 as sign, Real() as weight) if 0 <= float(weight) <= 1:
            return Contrast(0.0 if sign == "gamma" else float(sign), float(weight))
    raise InputError(
        f"contrast {choice!r} is not known. Use one of {', '.join(NAMED_CONTRASTS)}, "
        "or weights (w_gamma, w_xi) with w_gamma 'gamma', 1 or -1 and w_xi from 0 to 1."
    )


@kernel_part
def givens_angle(
    m40: float, m31: float, m22: float, m13: float, m04: float, contrast: Contrast, xi_cells: complex
) -> float:
    """Rotation that best separates one whitened pair, where `m31` is E[yp³ yq] (eq. 7).

    The cells' term turns with four times the angle too, so it is added. With none, this is the paper's.
    """
    xi_gamma = complex(m40 - 6 * m22 + m04, 4 * (m31 - m13))
    root_xi_eta = complex(m40 - m04, 2 * (m31 + m13))
    gamma = contrast.sign if contrast.sign else m40 + 2 * m22 + m04 - 8
    centroid = contrast.weight * gamma * xi_gamma + (1 - contrast.weight) * root_xi_eta * root_xi_eta
    size = math.sqrt(centroid.real**2 + centroid.imag**2)
    centroid = centroid * (1 / math.sqrt(1 + size / _SATURATION)) + xi_cells
    return math.atan2(centroid.imag, centroid.real) / 4
