"""A window's M of samples and of cells, in the forms that sweeps read."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamica.ica.jacobi.cells import factor, factors_of, tiles_of, under
from streamica.ica.jacobi.moments import layout, moment_matrix
from streamica.ica.jacobi.sizes import matrix_is_smaller
from streamica.ica.jacobi.sweeps import no_cells
from streamica.ica.quality import is_delayed, misfit_of, rotation_quality_db
from streamica.records.refit import MomentSums
from streamica.records.solver_state import Interference

# A pair's likelihood swings with the angle by 1/16 of the cells' mean |ξ|, and by 7/768 of the samples'.
_CELLS_OVER_SAMPLES = 48 / 7
COLOURED = 2.0  # an `overlap` at which every other sample is redundant
_NOTHING = np.empty((0, 1), np.float32)


@dataclass(frozen=True, eq=False)
class Moments:
    """Both are of some reference signals and a constant. `rows @ to_frame` are the `rows` over those."""

    to_frame: np.ndarray  # (k or n, k + 1)
    of_samples: np.ndarray | None  # M; None where the samples must serve as its factors
    cell_factors: np.ndarray  # (count, pairs)
    range_sums: np.ndarray  # (ranges, pairs + 1): the tiles, summed over time
    tiles: int  # 0 if there are no cells

    @classmethod
    def of_cells(cls, cells: np.ndarray) -> Self:
        """For a whole recording's white signals."""
        count = len(cells)
        if not cells.size:
            return cls(np.eye(count, count + 1), None, _NOTHING, _NOTHING, 0)
        sums = tiles_of(cells)
        tiles = factors_of(sums, count)
        factors = factor(tiles.T @ tiles) if matrix_is_smaller(count, len(tiles)) else tiles
        return cls(np.eye(count, count + 1), None, factors, sums.sum(axis=0), len(tiles))

    @classmethod
    def of_sums(cls, sums: MomentSums) -> Self:
        """For rows over a stream's channels."""
        matrix = None if sums.of_samples is None else moment_matrix(sums.of_samples, sums.to_frame.shape[1])
        if not (cells := sums.of_cells):
            return cls(sums.to_frame, matrix, _NOTHING, _NOTHING, 0)
        factors = factor(cells.values) if cells.form == "matrix" else cells.values
        return cls(sums.to_frame, matrix, factors, cells.range_sums, cells.tiles)

    def over(self, whitener: np.ndarray) -> Self:
        """For rows over the signals that `whitener` gives."""
        return replace(self, to_frame=whitener @ self.to_frame)

    def cells_under(self, rows: np.ndarray) -> np.ndarray:
        """The cells' factors for the sweeps, scaled so that their ξ and the samples' add as evidence."""
        if not self.tiles:
            return no_cells(len(rows))
        weight = _CELLS_OVER_SAMPLES * self.overlap() / self.range_sums[:, -1].sum()
        return under(rows @ self.to_frame[:, :-1] * weight**0.25, self.cell_factors)

    def by_range(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs' products (k, k, ranges) in each frequency range, and how many values each holds."""
        return under(rows @ self.to_frame[:, :-1], self.range_sums[:, :-1]), self.range_sums[:, -1]

    def with_misfit(self, known: Interference, rows: np.ndarray, cells: np.ndarray) -> Interference:
        """`known`, with what the cells show of `rows`. `cells` are their factors under those."""
        if not self.tiles:
            return known
        delayed = is_delayed(cells, self.range_sums[:, -1].sum() / self.tiles, known.delayed)
        return replace(known, misfit=misfit_of(*self.by_range(rows)), delayed=delayed)

    def quality_db(self, kurtosis: np.ndarray, cells: np.ndarray, samples: int) -> np.ndarray:
        """Of the rows that sweeps have turned `cells` to."""
        return rotation_quality_db(kurtosis, samples / self.overlap(), cells, self.tiles)

    def overlap(self) -> float:
        """Over how many samples the products of two signals repeat themselves, by their mean spectrum."""
        if not self.tiles:
            return 1.0
        diagonal = layout(self.to_frame.shape[1] - 1).pair_index.diagonal()
        power, sizes = self.range_sums[:, diagonal].sum(axis=1, dtype=np.float64), self.range_sums[:, -1]
        return float(np.sum(power**2 / sizes) * sizes.sum() / power.sum() ** 2)
