"""The fourth-order moment matrix M (Murillo-Fuentes et al., proposition 1).

M has a row and a column for each pair of signals, but only the moments with i <= j <= k <= l differ.
They are kept packed: for each j, a block of (i <= j) by (pairs k <= l from k = j on), padded to whole tiles.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streamica.ica.compiled import IndexTable, IndexTable32, Indices, Matrix32, Vector32, kernel, kernel_part

_CHUNK = 512
_TILE_ROWS, _TILE_COLUMNS = 2, 5  # ten sums keep the multipliers busy, and small tiles are seldom empty


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the moments of a number of signals lie in a packed vector."""

    size: int
    starts: np.ndarray  # (n,): where each j's block begins
    widths: np.ndarray  # (n,): the length of its rows
    low: np.ndarray  # with `high`, the pairs in M's order (eqs. 20 and 21, zero-based)
    high: np.ndarray
    pair_index: np.ndarray  # (n, n): each pair's row of M


@lru_cache(maxsize=8)
def layout(signals: int) -> Layout:
    low, high = np.triu_indices(signals)
    pair_index = np.empty((signals, signals), np.int64)
    pair_index[low, high] = pair_index[high, low] = np.arange(len(low))
    heights = -(-np.arange(1, signals + 1) // _TILE_ROWS) * _TILE_ROWS
    widths = -((pair_index.diagonal() - len(low)) // _TILE_COLUMNS) * _TILE_COLUMNS
    ends = np.cumsum(heights * widths)
    return Layout(int(ends[-1]), ends - heights * widths, widths, low, high, pair_index)


def add_moments(packed: np.ndarray, signals: np.ndarray) -> None:
    """Add the fourth-order products of float32 `signals` (n, samples) to the float32 `packed` sums."""
    plan = layout(len(signals))
    for first in range(0, signals.shape[1], _CHUNK):
        _add_moments(
            packed,
            np.ascontiguousarray(signals[:, first : first + _CHUNK]),
            plan.starts,
            plan.widths,
            plan.pair_index,
        )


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


def pair_moments_of_samples(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`pair_moments` from M's factors: the float32 `outputs` (k, samples) themselves."""
    outputs = outputs / np.sqrt(np.vecdot(outputs, outputs) / np.float32(outputs.shape[1]))[:, None]
    squares, share = outputs * outputs, np.float32(1 / outputs.shape[1])
    return (squares * outputs) @ outputs.T * share, squares @ squares.T * share


@lru_cache(maxsize=4)
def _positions(signals: int) -> np.ndarray:
    """Where each entry of M lies in the packed vector."""
    plan = layout(signals)
    positions = np.empty((len(plan.low), len(plan.low)), np.uint32)
    for row, (low, high) in enumerate(zip(plan.low, plan.high, strict=True)):
        inner = np.maximum(low, plan.low), np.minimum(high, plan.high)
        second, third = np.minimum(*inner), np.maximum(*inner)
        pair = plan.pair_index[third, np.maximum(high, plan.high)] - plan.pair_index[second, second]
        positions[row] = plan.starts[second] + np.minimum(low, plan.low) * plan.widths[second] + pair
    return positions


@kernel
def _gather(packed: Vector32, positions: IndexTable32) -> np.ndarray:
    matrix = np.empty(positions.shape, np.float32)
    for row in range(positions.shape[0]):
        for column in range(positions.shape[1]):
            matrix[row, column] = packed[positions[row, column]]
    return matrix


@kernel
def _add_moments(
    packed: Vector32, signals: Matrix32, starts: Indices, widths: Indices, pair_index: IndexTable
) -> None:
    """The blocks are too thin for BLAS, which reaches two thirds of this rate."""
    count, length = signals.shape
    padded = (length + 15) // 16 * 16  # zeros add nothing, and spare each dot product a scalar tail
    pairs = np.empty((count * (count + 1) // 2 + _TILE_COLUMNS, padded), np.float32)
    pair = 0
    for low in range(count):
        for high in range(low, count):
            for t in range(length):
                pairs[pair, t] = signals[low, t] * signals[high, t]
            for t in range(length, padded):
                pairs[pair, t] = 0
            pair += 1
    for row in range(pair, len(pairs)):
        for t in range(padded):
            pairs[row, t] = 0
    for j in range(count):
        width = widths[j]
        for column in range(0, width, _TILE_COLUMNS):
            first = pair_index[j, j] + column
            p0, p1, p2, p3, p4 = (
                pairs[first],
                pairs[first + 1],
                pairs[first + 2],
                pairs[first + 3],
                pairs[first + 4],
            )
            for i in range(0, j + 1, _TILE_ROWS):
                a, b = pairs[pair_index[i, j]], pairs[pair_index[min(i + 1, j), j]]
                a0 = a1 = a2 = a3 = a4 = b0 = b1 = b2 = b3 = b4 = np.float32(0)
                for t in range(padded):
                    a0, b0 = a0 + a[t] * p0[t], b0 + b[t] * p0[t]
                    a1, b1 = a1 + a[t] * p1[t], b1 + b[t] * p1[t]
                    a2, b2 = a2 + a[t] * p2[t], b2 + b[t] * p2[t]
                    a3, b3 = a3 + a[t] * p3[t], b3 + b[t] * p3[t]
                    a4, b4 = a4 + a[t] * p4[t], b4 + b[t] * p4[t]
                place = starts[j] + i * width + column
                _add_row(packed, place, a0, a1, a2, a3, a4)
                _add_row(packed, place + width, b0, b1, b2, b3, b4)


@kernel_part
def _add_row(packed: np.ndarray, place: int, *sums: np.float32) -> None:
    for offset in range(_TILE_COLUMNS):
        packed[np.uint64(place + offset)] += sums[offset]


@kernel
def _square_vectors(rows: Matrix32) -> np.ndarray:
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
def _contract(weighted: Matrix32, rows: Matrix32, pair_index: IndexTable) -> np.ndarray:
    """E[yp³ zk] from E[yp² zk zl]."""
    cubic = np.empty(rows.shape, np.float32)
    for p in range(rows.shape[0]):
        for k in range(rows.shape[1]):
            total = np.float32(0)
            for other in range(rows.shape[1]):
                total += weighted[p, np.uint64(pair_index[k, other])] * rows[p, other]
            cubic[p, k] = total
    return cubic
