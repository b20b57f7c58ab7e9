"""Score functions -p'/p, fitted to each unit-variance component as a blend of a few shapes.

The blend that minimises the squared error to the true score solves E[φ φᵀ] c = E[φ'], which needs no
density (Pham and Garat). It also has the most Fisher information in the family.
"""

import numpy as np

from streamica.ica.compiled import Matrix, Matrix32, Vector, kernel, kernel_part

SHAPES = 7
_PLAIN_SHAPES = 4  # the first ones, which are enough for most symmetric sources
SHAPE_SUMS = SHAPES * (SHAPES + 1)  # E[φ φᵀ] and E[φ'], flat
_SLOPES = SHAPES**2  # where E[φ'] begins. The linear shape's is the number of samples

_ONE, _ZERO = np.float32(1), np.float32(0)
_SIGN_WIDTH = np.float32(0.15)
_POWER_LIMIT = np.float32(2.25)  # the powers level off here, so that an outlier cannot rule them
_SMOOTHING = 1.5
_LEAST_SMOOTHING = 3e-3  # keeps the score of a source that rests at one value tame
_DOUBT = 25.0  # in units of chance: what the further shapes must add before they are used


@kernel_part
def _shapes(y: np.float32) -> tuple[tuple, tuple]:
    """The shapes at y, and their slopes: linear, constant, level, heavy-tailed; peaked, skewed, bounded."""
    near, far = abs(y) + _SIGN_WIDTH, _ONE + y * y
    shared = _ONE / (near * far)
    peak, bell = far * shared, near * shared
    level = min(max(y, -_POWER_LIMIT), _POWER_LIMIT) * (_ONE / _POWER_LIMIT)
    inside = _ONE / _POWER_LIMIT if abs(y) < _POWER_LIMIT else _ZERO
    fourth = (level * level) * (level * level)
    eighth = fourth * fourth
    values = (y, _ONE, level, y * bell, y * peak, bell, eighth * level)
    slopes = (
        _ONE,
        _ZERO,
        inside,
        bell * (bell + bell - _ONE),
        _SIGN_WIDTH * peak * peak,
        -(y + y) * bell * bell,
        np.float32(9) * eighth * inside,
    )
    return values, slopes


def _gaussian_reference() -> tuple[np.ndarray, float]:
    """For a Gaussian signal: the covariance of the shapes' slopes, and the steepest shape's mean square."""
    grid = np.linspace(-4, 4, 201, dtype=np.float32)
    values, slopes = np.array([_shapes(y) for y in grid], np.float64).transpose(1, 2, 0)
    density = np.exp(-(grid**2) / 2)
    return np.cov(slopes, aweights=density), float(np.average(values[-1] ** 2, weights=density))


_ROUGHNESS, _USUAL_EDGE = _gaussian_reference()


@kernel
def apply_scores(signals: Matrix32, coefficients: Matrix32) -> np.ndarray:
    """The scores of float32 `signals` (k, samples)."""
    scores = np.empty(signals.shape, np.float32)
    for row in range(len(signals)):
        c = coefficients[row]
        c0, c1, c2, c3, c4, c5, c6 = c[0], c[1], c[2], c[3], c[4], c[5], c[6]
        for t in range(signals.shape[1]):
            v, _ = _shapes(signals[row, t])
            scores[row, t] = c0 * v[0] + c1 + c2 * v[2] + c3 * v[3] + c4 * v[4] + c5 * v[5] + c6 * v[6]
    return scores


@kernel
def add_shape_sums(signals: Matrix32, sums: Matrix) -> None:
    """Add what `fit_coefficients` needs of float32 `signals` (k, samples) to `sums` (k, SHAPE_SUMS)."""
    length = signals.shape[1]
    table = np.empty((SHAPES, length), np.float32)
    v2, v3, v4, v5, v6 = table[2], table[3], table[4], table[5], table[6]
    for row in range(len(signals)):
        y, out = signals[row], sums[row]
        s2 = s3 = s4 = s5 = s6 = _ZERO
        for t in range(length):
            v, s = _shapes(y[t])
            v2[t], v3[t], v4[t], v5[t], v6[t] = v[2], v[3], v[4], v[5], v[6]
            s2, s3, s4, s5, s6 = s2 + s[2], s3 + s[3], s4 + s[4], s5 + s[5], s6 + s[6]
        for shape, slope in enumerate((np.float32(length), _ZERO, s2, s3, s4, s5, s6)):
            out[_SLOPES + shape] += slope
        # The products on and above the diagonal, in three passes that each fit the vector registers.
        a0 = a1 = a2 = a3 = a4 = a5 = a6 = b2 = b3 = b4 = b5 = b6 = _ZERO
        for t in range(length):
            x = y[t]
            a0, a1, a2, a3 = a0 + x * x, a1 + x, a2 + x * v2[t], a3 + x * v3[t]
            a4, a5, a6 = a4 + x * v4[t], a5 + x * v5[t], a6 + x * v6[t]
            b2, b3, b4, b5, b6 = b2 + v2[t], b3 + v3[t], b4 + v4[t], b5 + v5[t], b6 + v6[t]
        c2 = c3 = c4 = c5 = c6 = d3 = d4 = d5 = d6 = _ZERO
        for t in range(length):
            x, z = v2[t], v3[t]
            c2, c3, c4, c5, c6 = c2 + x * x, c3 + x * z, c4 + x * v4[t], c5 + x * v5[t], c6 + x * v6[t]
            d3, d4, d5, d6 = d3 + z * z, d4 + z * v4[t], d5 + z * v5[t], d6 + z * v6[t]
        e4 = e5 = e6 = f5 = f6 = g6 = _ZERO
        for t in range(length):
            x, z, w = v4[t], v5[t], v6[t]
            e4, e5, e6, f5, f6, g6 = e4 + x * x, e5 + x * z, e6 + x * w, f5 + z * z, f6 + z * w, g6 + w * w
        upper = (a0, a1, a2, a3, a4, a5, a6, np.float32(length), b2, b3, b4, b5, b6, c2, c3, c4, c5, c6,
                 d3, d4, d5, d6, e4, e5, e6, f5, f6, g6)  # fmt: skip
        place = 0
        for first in range(SHAPES):
            for second in range(first, SHAPES):
                out[first * SHAPES + second] += upper[place]
                out[second * SHAPES + first] = out[first * SHAPES + second]
                place += 1


def fit_coefficients(sums: np.ndarray, samples: int, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each component's blend, float32 (k, SHAPES), and its Fisher information: 1 for a Gaussian, else more.

    `sums` may cover only a part of the `samples` that the components were fitted to. If `smooth`, only
    the plain shapes are used.
    """
    count = sums[0, _SLOPES]
    # A search over k directions finds ripples in any short sample, so a wavy score must earn its place.
    chance = len(sums) / samples + 4 / count
    smoothing = (_SMOOTHING * chance + _LEAST_SMOOTHING) * count
    plain, plain_information = _smooth_fit(sums, _PLAIN_SHAPES, smoothing)
    full, information = _smooth_fit(sums, SHAPES, smoothing)
    return _blend(
        plain, plain_information, full, information, np.inf if smooth else _DOUBT * chance
    ), information


@kernel
def _blend(
    plain: Matrix, plain_information: Vector, full: Matrix, information: Vector, least: float
) -> np.ndarray:
    """The `full` fit as far as it gains more than the `least` information, which is lowered to match."""
    coefficients = np.empty(full.shape, np.float32)
    for row in range(len(full)):
        gain = information[row] - plain_information[row]
        doubt = (least / gain) ** 2 if gain > least else 1.0
        information[row] -= doubt * gain
        for shape in range(SHAPES):
            coefficients[row, shape] = full[row, shape] + doubt * (plain[row, shape] - full[row, shape])
    return coefficients


def broad_information(sums: np.ndarray) -> np.ndarray:
    """The Fisher information that a very smooth score finds. A search inflates it by a known amount only."""
    return _smooth_fit(np.ascontiguousarray(sums), SHAPES, sums[0, _SLOPES] / 2)[1]


@kernel
def _smooth_fit(sums: Matrix, shapes: int, smoothing: float) -> tuple[np.ndarray, np.ndarray]:
    """Blends of the first `shapes` shapes, with a penalty on roughness, and their information."""
    coefficients, information = np.zeros((len(sums), SHAPES)), np.zeros(len(sums))
    system, edge = np.empty((SHAPES, SHAPES + 1)), SHAPES - 1
    for row in range(len(sums)):
        count = sums[row, _SLOPES]
        # The steepest shape is excused as far as the samples stay clear of its steep part.
        excuse = min(1.0, max(0.1, np.sqrt(sums[row, _SLOPES - 1] / count / _USUAL_EDGE)))
        for a in range(SHAPES):
            for b in range(a + 1):
                share = (excuse if a == edge else 1.0) * (excuse if b == edge else 1.0)
                system[a, b] = sums[row, a * SHAPES + b] + smoothing * share * _ROUGHNESS[a, b]
            system[a, SHAPES] = sums[row, _SLOPES + a]
        # Eliminating from the end leaves the linear shape to be solved first. It alone sets the slope of
        # the tails, which must not be negative, or outliers would attract.
        for pivot in range(shapes - 1, 0, -1):
            for a in range(pivot):
                factor = system[pivot, a] / system[pivot, pivot]
                system[a, SHAPES] -= factor * system[pivot, SHAPES]
                for b in range(a + 1):
                    system[a, b] -= factor * system[pivot, b]
        for a in range(shapes):
            rest = system[a, SHAPES]
            for b in range(a):
                rest -= system[a, b] * coefficients[row, b]
            coefficients[row, a] = rest / system[a, a] if a or rest > 0 else 0.0
            information[row] += coefficients[row, a] * sums[row, _SLOPES + a] * sums[row, 0] / count**2
    return coefficients, information


@kernel
def mean_slopes(sums: Matrix, coefficients: Matrix32) -> np.ndarray:
    """E[ψ'] of each component."""
    slopes = np.zeros(len(sums))
    for row in range(len(sums)):
        for shape in range(SHAPES):
            slopes[row] += sums[row, _SLOPES + shape] * coefficients[row, shape] / sums[row, _SLOPES]
    return slopes


def mirror_coefficients(coefficients: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The coefficients of components that have been multiplied by `signs`: only the even shapes notice."""
    return (coefficients * np.where([0, 1, 0, 0, 0, 1, 0], signs[:, None], 1)).astype(np.float32)
