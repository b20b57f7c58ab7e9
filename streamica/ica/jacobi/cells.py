"""M over time-frequency tiles: the sum of vec(C) vec(C)ᵀ, where C is the covariance of a tile of cells.

The paper's M is the case of one sample a tile. Any F with F Fᵀ = M gives the same Givens angles, so sweeps
run on the narrower of two: the tiles themselves, or the Cholesky factor of M. Covariances are kept packed,
as their entries on and above the diagonal, and a tile's sums end with its number of values.
"""

from functools import cache

import numpy as np
from scipy.linalg.lapack import spstrf

from streamica.ica.compiled import Cells, Indices, Stack32, kernel, kernel_part
from streamica.ica.jacobi.moments import layout
from streamica.ica.jacobi.sizes import STRETCHES, most_ranges
from streamica.ica.spectra import CELL

# Of the mean power. A tile is scaled by its power plus this, so a loud one cannot rule and an empty one,
# which holds only sensor noise, counts little.
_FLOOR = 0.1


@cache
def range_edges(signals: int, frame: int) -> np.ndarray:
    """Where a frame's bands are cut into frequency ranges: one band each at first, then ever wider."""
    bands = frame // CELL
    ranges = min(bands, most_ranges(signals))
    widths = np.geomspace(1, bands / ranges * 4, ranges) - 1
    return np.arange(ranges + 1) + np.round(
        np.r_[0, widths.cumsum()] / widths.sum() * (bands - ranges)
    ).astype(int)


def tile_shape(signals: int, frame: int) -> tuple[int, int]:
    """That of the sums of one stretch of time."""
    return len(range_edges(signals, frame)) - 1, signals * (signals + 1) // 2 + 1


def add_tiles(sums: np.ndarray, cells: np.ndarray, stretches: np.ndarray) -> None:
    """Add each frame of `cells` to its one of the rising `stretches` in float32 `sums`."""
    _add_tiles(sums, cells, stretches, range_edges(len(cells), CELL * cells.shape[3]))


def tiles_of(cells: np.ndarray) -> np.ndarray:
    """The sums (stretches, ranges, pairs + 1) of a whole recording."""
    frames = cells.shape[1]
    stretches = min(STRETCHES, max(1, frames // 4))
    sums = np.zeros((stretches, *tile_shape(len(cells), CELL * cells.shape[3])), np.float32)
    add_tiles(sums, cells, np.arange(frames) * stretches // frames)
    return sums


def factors_of(sums: np.ndarray, signals: int) -> np.ndarray:
    """(tiles, pairs): the covariance of each tile that is not empty, scaled to count as its size."""
    sums = sums.reshape(-1, sums.shape[-1])
    sums = sums[sums[:, -1] > 0]
    sizes, powers = sums[:, -1], sums[:, layout(signals).pair_index.diagonal()].mean(axis=1)
    return sums[:, :-1] * (np.sqrt(sizes) / (powers + _FLOOR * sizes))[:, None]


def factor(matrix: np.ndarray) -> np.ndarray:
    """(rank, pairs): a factor of M."""
    upper, pivots, rank, _ = spstrf(matrix)
    return np.triu(upper[:rank])[:, np.argsort(pivots)]


def under(rows: np.ndarray, packed: np.ndarray) -> np.ndarray:
    """(k, k, count): the packed covariances (count, pairs) of z, as those of `rows @ z`."""
    rows, width = rows.astype(np.float32), rows.shape[1]
    full = np.ascontiguousarray(packed.T)[layout(width).pair_index]
    return rows @ (rows @ full.reshape(width, -1)).reshape(len(rows), width, -1)


@kernel
def _add_tiles(sums: Stack32, cells: Cells, stretches: Indices, edges: Indices) -> None:
    count, first = len(cells), 0
    while first < len(stretches):
        last = first + 1
        while last < len(stretches) and stretches[last] == stretches[first]:
            last += 1
        lines = (last - first) * CELL
        # With the bands outermost, each range is one block.
        values = np.empty((cells.shape[3], lines, count), np.float32)
        for row in range(count):
            for line in range(lines):
                source = cells[row, first + line // CELL, line % CELL]
                for band in range(len(source)):
                    values[band, line, row] = source[band]
        for tile in range(len(edges) - 1):
            block = values[edges[tile] : edges[tile + 1]].reshape(-1, count)
            products, out, place = np.dot(block.T, block), sums[stretches[first], tile], 0
            for p in range(count):
                part, rest = out[place:], products[p, p:]
                for q in range(len(rest)):
                    part[q] += rest[q]
                place += len(rest)
            out[place] += len(block)
        first = last


@kernel_part
def pair_terms(factors: np.ndarray, p: int, q: int) -> tuple[complex, float]:
    """A pair's ξ, which turns with four times its angle, and the largest that |ξ| could be.

    ξ = M[pp,pp] - 2 M[pp,qq] + M[qq,qq] - 4 M[pq,pq] + 4j (M[pp,pq] - M[pq,qq]), for p < q.
    """
    pp, qq, pq = factors[p, p], factors[q, q], factors[p, q]
    uu = uv = vv = np.float32(0)
    for j in range(len(pp)):
        u, v = pp[j] - qq[j], pq[j] + pq[j]
        uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
    return complex(np.float64(uu - vv), np.float64(uv + uv)), np.float64(uu + vv)


@kernel_part
def rotate_factors(factors: np.ndarray, p: int, q: int, cos: np.float32, sin: np.float32) -> None:
    """Turn a pair p < q in `factors` (k, k, count), of which only the upper triangle is kept up."""
    for r in range(len(factors) if factors.shape[2] else 0):
        if r != p and r != q:
            a, b = factors[min(p, r), max(p, r)], factors[min(q, r), max(q, r)]
            for j in range(len(a)):
                a[j], b[j] = cos * a[j] + sin * b[j], cos * b[j] - sin * a[j]
    pp, qq, pq = factors[p, p], factors[q, q], factors[p, q]
    for j in range(len(pp)):
        moved = sin * (sin * (qq[j] - pp[j]) + cos * (pq[j] + pq[j]))
        pq[j] = cos * sin * (qq[j] - pp[j]) + (cos * cos - sin * sin) * pq[j]
        pp[j], qq[j] = pp[j] + moved, qq[j] - moved
