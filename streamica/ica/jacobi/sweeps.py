"""Jacobi optimisation from the moment matrix (IJO) or from its factors (JO): the paper's algorithms 1 to 3.

Both visit pairs in one order, in rounds of disjoint pairs, so that one product with M serves a whole round.
Both take `cells`, the factors (k, k, count) of the cells' M under the starting rows, and turn them in place.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streamica.ica.compiled import IndexTable, Mask, MaskTable, Matrix, Matrix32, Stack32, kernel, kernel_part
from streamica.ica.jacobi.cells import pair_terms, rotate_factors
from streamica.ica.jacobi.contrasts import Contrast, givens_angle
from streamica.ica.jacobi.moments import pair_moments
from streamica.ica.quality import kurtosis_by_chance

# Below this, rotations hardly interact, so angles read from one product can be applied together.
_SMALL_ANGLE = 0.1
_MOST_JOINT_STEPS = 6
_MIXED_ANGLE = math.pi / 8
_AGREEMENT = 0.5  # |ξ| over its bound: by chance it is about one over the root of the number of tiles


@dataclass(frozen=True)
class Stopping:
    """Stop after `sweeps`, or once no angle exceeds `min_angle` (section 3.1) or `last_angle`."""

    min_angle: float  # smaller turns are not made
    sweeps: int
    last_angle: float = 0.0

    @classmethod
    def of_paper(cls, components: int, samples: int) -> "Stopping":
        return cls(1e-2 / math.sqrt(samples), math.ceil(1 + math.sqrt(components)))


@dataclass(frozen=True, eq=False)
class Rotated:
    """The rows that Jacobi optimisation reached, and the largest angle of its last sweep."""

    rows: np.ndarray
    sweeps: int
    largest_angle: float


def eta(components: int, samples: int) -> float:
    """The paper's ratio of JO's operations to IJO's (eq. 17)."""
    rotations = (1 + math.sqrt(components)) * math.comb(components, 2)
    side = math.comb(components + 1, 2)
    moments = math.comb(components + 3, 4)
    return rotations * 24 * samples / (moments * 4 * samples + rotations * 5 * (side**2 + side))


def ijo_is_faster(components: int, samples: int) -> bool:
    """Whether building M pays within one cold fit, as measured: only once JO's sweeps outgrow the cache."""
    return 10 <= components <= 20 and samples >= 1_000_000


def no_cells(components: int) -> np.ndarray:
    return np.empty((components, components, 0), np.float32)


def jo(signals: np.ndarray, cells: np.ndarray, contrast: Contrast, stopping: Stopping) -> Rotated:
    """Algorithm 1. Rotates the white float32 `signals` (k, samples) in place."""
    rows = np.eye(len(signals))
    pairs, settled = _rounds(len(signals)).reshape(-1, 2), np.zeros(rows.shape, bool)
    return _sweep_until(
        stopping,
        rows,
        lambda: _sweep_samples(signals, cells, rows, pairs, settled, contrast, stopping.min_angle),
    )


def ijo(
    matrix: np.ndarray, cells: np.ndarray, start: np.ndarray, contrast: Contrast, stopping: Stopping
) -> Rotated:
    """Algorithm 2. `matrix` is M of some signals z, and `start @ z` is white."""
    rows = start.copy()

    def turn(pairs: np.ndarray) -> float:
        angles = _angles(*pair_moments(matrix, rows), cells, pairs, contrast)
        return _rotate_pairs(rows, cells, pairs, angles, stopping.min_angle)

    return _sweep_until(stopping, rows, lambda: max(map(turn, _rounds(len(rows)))))


def warm_ijo(
    matrix: np.ndarray, cells: np.ndarray, start: np.ndarray, contrast: Contrast, min_angle: float
) -> tuple[np.ndarray, np.ndarray]:
    """A few IJO steps from near the answer, each one product with M. Gives the rows and their kurtosis."""
    rows, pairs = start.copy(), _rounds(len(start)).reshape(-1, 2)
    for _ in range(_MOST_JOINT_STEPS):
        cubic, square = pair_moments(matrix, rows)
        angles = _angles(cubic, square, cells, pairs, contrast)
        by_size = pairs[np.argsort(-np.abs(angles[pairs[:, 0], pairs[:, 1]]))]
        if _rotate_pairs(rows, cells, by_size, angles, 0.0) <= min_angle:
            break
    return rows, square.diagonal() - 3.0


def any_pair_mixed(
    cubic: np.ndarray,
    square: np.ndarray,
    cells: np.ndarray,
    contrast: Contrast,
    samples: int,
    doubt: float = 1.0,
) -> bool:
    """Whether a sweep would turn a pair far, on evidence that chance could not give.

    `cubic` and `square` are what `pair_moments` gives. Rows that were not fitted to these `samples` deserve
    less `doubt`.
    """
    count = len(square)
    angles = _angles(cubic, square, cells, _rounds(count).reshape(-1, 2), contrast)
    clear = np.abs(square.diagonal() - 3) > doubt * kurtosis_by_chance(count, samples)
    return _any_turn_is_sure(angles, clear, cells)


@kernel
def _any_turn_is_sure(angles: Matrix, clear: Mask, cells: Stack32) -> bool:
    for p in range(len(angles)):
        for q in range(p + 1, len(angles)):
            if abs(angles[p, q]) > _MIXED_ANGLE:
                xi, bound = pair_terms(cells, p, q)
                if xi.real**2 + xi.imag**2 > (_AGREEMENT * bound) ** 2 or clear[p] or clear[q]:
                    return True
    return False


def _sweep_until(stopping: Stopping, rows: np.ndarray, sweep: Callable[[], float]) -> Rotated:
    sweeps, largest = 1, sweep()
    while largest > max(stopping.min_angle, stopping.last_angle) and sweeps < stopping.sweeps:
        sweeps, largest = sweeps + 1, sweep()
    return Rotated(rows, sweeps, largest)


@lru_cache(maxsize=16)
def _rounds(count: int) -> np.ndarray:
    """A round-robin tournament, (rounds, pairs, 2): every pair once, and no row twice in a round."""
    circle = count - 1 + count % 2
    turn, offset = np.arange(circle)[:, None], np.arange(count % 2, (circle + 1) // 2)
    first = (turn + offset) % circle
    second = np.where(offset == 0, circle, (turn - offset) % circle)
    return np.sort(np.stack([first, second], axis=-1))


@kernel_part
def _rotate(signals: np.ndarray, p: int, q: int, angle: float) -> None:
    cos, sin = signals.dtype.type(math.cos(angle)), signals.dtype.type(math.sin(angle))
    for t in range(signals.shape[1]):
        yp, yq = signals[p, t], signals[q, t]
        signals[p, t], signals[q, t] = cos * yp + sin * yq, cos * yq - sin * yp


@kernel_part
def _turn(rows: np.ndarray, cells: np.ndarray, p: int, q: int, angle: float) -> None:
    _rotate(rows, p, q, angle)
    rotate_factors(cells, p, q, np.float32(math.cos(angle)), np.float32(math.sin(angle)))


@kernel
def _angles(
    cubic: Matrix32, square: Matrix32, cells: Stack32, pairs: IndexTable, contrast: Contrast
) -> np.ndarray:
    angles = np.zeros(square.shape)
    for index in range(len(pairs)):
        p, q = pairs[index, 0], pairs[index, 1]
        m40, m22, m04 = np.float64(square[p, p]), np.float64(square[p, q]), np.float64(square[q, q])
        m31, m13 = np.float64(cubic[p, q]), np.float64(cubic[q, p])
        angles[p, q] = givens_angle(m40, m31, m22, m13, m04, contrast, pair_terms(cells, p, q)[0])
    return angles


@kernel
def _rotate_pairs(rows: Matrix, cells: Stack32, pairs: IndexTable, angles: Matrix, min_angle: float) -> float:
    """Apply angles that were read together. A row that has turned far takes no more: they no longer hold."""
    largest, turned = 0.0, np.zeros(len(rows))
    for index in range(len(pairs)):
        p, q = pairs[index, 0], pairs[index, 1]
        size = abs(angles[p, q])
        largest = max(largest, size)
        if size > min_angle and max(turned[p], turned[q]) < _SMALL_ANGLE**2:
            _turn(rows, cells, p, q, angles[p, q])
            turned[p] += size * size
            turned[q] += size * size
    return largest


@kernel
def _sweep_samples(
    signals: Matrix32,
    cells: Stack32,
    rows: Matrix,
    pairs: IndexTable,
    settled: MaskTable,
    contrast: Contrast,
    min_angle: float,
) -> float:
    """`settled` marks the pairs that asked for no turn and have had none since: they would not ask now."""
    largest, share = 0.0, 1 / signals.shape[1]
    for index in range(len(pairs)):
        p, q = pairs[index, 0], pairs[index, 1]
        if settled[p, q]:
            continue
        m40 = m31 = m22 = m13 = m04 = np.float64(0)
        for first in range(0, signals.shape[1], 8192):  # float32 sums stay accurate over this many
            yp, yq = signals[p, first : first + 8192], signals[q, first : first + 8192]
            s40 = s31 = s22 = s13 = s04 = np.float32(0)
            for t in range(len(yp)):
                pp, pq, qq = yp[t] * yp[t], yp[t] * yq[t], yq[t] * yq[t]
                s40, s31, s22, s13, s04 = (
                    s40 + pp * pp,
                    s31 + pp * pq,
                    s22 + pq * pq,
                    s13 + pq * qq,
                    s04 + qq * qq,
                )
            m40, m31, m22, m13, m04 = m40 + s40, m31 + s31, m22 + s22, m13 + s13, m04 + s04
        xi = pair_terms(cells, p, q)[0]
        angle = givens_angle(m40 * share, m31 * share, m22 * share, m13 * share, m04 * share, contrast, xi)
        largest = max(largest, abs(angle))
        settled[p, q] = True
        if abs(angle) > min_angle:
            _rotate(signals, p, q, angle)
            _turn(rows, cells, p, q, angle)
            for other in range(len(rows)):
                settled[p, other] = settled[other, p] = settled[q, other] = settled[other, q] = False
    return largest
