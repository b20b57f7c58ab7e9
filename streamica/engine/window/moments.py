"""M of the window's samples and of its cells, kept in a reference frame.

In sensor coordinates, float32 moments of ill-conditioned or offset data are noise. The frame is a recent
whitening plus a constant coordinate, through which the solver re-centres exactly.
"""

import numpy as np

from streamica.engine.schedule import SLABS
from streamica.engine.window.slabs import Slab, SlabSums, Window
from streamica.ica.jacobi.cells import add_tiles, factors_of, tile_shape
from streamica.ica.jacobi.moments import add_moments, layout
from streamica.ica.jacobi.sizes import (
    CHEAP_COMPONENTS,
    STRETCHES,
    enough_samples,
    keeps_sample_matrix,
    matrix_is_smaller,
)
from streamica.ica.projection import project, project_into
from streamica.ica.spectra import spectra
from streamica.ica.whitening import Whitening
from streamica.records.refit import CellMoments, MomentSums

# How far the window may be from white in the frame, as a variance. Rounding error grows with its square.
_AGED = 30.0
_BATCH = 15_000_000  # products: about half a millisecond


class SlidingMoments:
    """Both kinds of M. They are summed afresh only when the frame has aged, or the cells' length changes."""

    def __init__(self, window: Window, refine: bool) -> None:
        self._window, self._refine = window, refine
        self._reference: Whitening | None = None
        self._checked: Whitening | None = None  # the last whitening that the reference was found to suit
        self._of_samples: SlabSums | None = None
        self._of_cells: _SlidingCells | None = None
        self._taken = 0  # by the window, when the samples' M was last up to date

    def sums(self, whitening: Whitening, centre: np.ndarray, frame: int) -> MomentSums:
        """`whitening` is a recent one of the window, and `frame` the length of the cells' frames, or 0."""
        if self._reference is None or (whitening is not self._checked and _aged(self._reference, whitening)):
            self._reference, self._of_samples, self._of_cells = whitening, None, None
        self._checked, reference, count = whitening, self._reference, len(whitening.whitener)
        if not keeps_sample_matrix(count, self._refine, frame):
            self._of_samples = None
        elif not self._of_samples:
            self._of_samples = SlabSums(self._window, (layout(count + 1).size,), np.float32)
        if not self._of_cells or self._of_cells.frame != frame:
            self._of_cells = _SlidingCells(self._window, reference, frame) if frame else None
        return MomentSums(
            np.column_stack([reference.dewhitener, reference.mean - centre]),
            self._sample_moments(self._of_samples, reference) if self._of_samples else None,
            self._of_cells.moments() if self._of_cells else None,
            self._window.means(),
            self._window.count // self._stride(reference),
        )

    def keep_up(self) -> None:
        """Sum the new samples once they are enough work to be worth it, so that `sums` is never a burst."""
        sums, reference = self._of_samples, self._reference
        batches = (self._window.taken - self._taken) * sums.closed.size // _BATCH if sums else 0
        if batches and sums and reference and batches >= self._stride(reference):
            self._sample_moments(sums, reference)

    def _stride(self, reference: Whitening) -> int:
        """Before refinement, M needs only enough samples. Past that, it may cost what a small one does."""
        count = len(reference.whitener)
        affordable = round((count / CHEAP_COMPONENTS) ** 4) if self._refine else 1
        return max(1, min(affordable, self._window.count // enough_samples(count)))

    def _sample_moments(self, sums: SlabSums, reference: Whitening) -> np.ndarray:
        def add(sums: np.ndarray, slab: Slab, done: int) -> None:
            samples = self._window.samples_of(slab)[done::stride]
            signals = np.ones((len(reference.whitener) + 1, len(samples)), np.float32)
            project_into(signals[:-1], samples, reference.mean, reference.whitener)
            add_moments(sums, signals * np.float32(((slab.count - done) / len(samples)) ** 0.25))

        self._taken, stride = self._window.taken, self._stride(reference)
        return sums.total(add) * np.float32(1 / self._window.count)


class _SlidingCells:
    """Each slab's tiles and, where it is the smaller form, its part of M."""

    def __init__(self, window: Window, reference: Whitening, frame: int) -> None:
        self.frame = frame
        self._window, self._reference, self._count = window, reference, len(reference.whitener)
        pairs = self._count * (self._count + 1) // 2
        self._tiles = SlabSums(window, (STRETCHES // SLABS, *tile_shape(self._count, frame)), np.float32)
        kept = matrix_is_smaller(self._count, STRETCHES * self._tiles.closed.shape[1])
        self._matrix = SlabSums(window, (pairs, pairs), np.float32) if kept else None

    def moments(self) -> CellMoments | None:
        range_sums = self._tiles.total(self._add_tiles).sum(axis=0)
        slots = [slab.slot for slab in self._window.slabs]
        if not (tiles := int(np.count_nonzero(self._tiles.by_slot[slots, :, :, -1]))):
            return None
        if self._matrix and matrix_is_smaller(self._count, tiles):
            return CellMoments("matrix", self._matrix.total(self._set_matrix), range_sums, tiles)
        return CellMoments("factors", factors_of(self._tiles.by_slot[slots], self._count), range_sums, tiles)

    def _add_tiles(self, sums: np.ndarray, slab: Slab, done: int) -> None:
        samples, indices = self._window.between(slab.first + done - self.frame, slab.first + slab.count)
        signals = project(samples, self._reference.mean, self._reference.whitener)
        cells, ends = spectra(signals, self.frame, indices, len(samples) - (slab.count - done))
        add_tiles(sums, cells, (ends - 1 + slab.count - len(samples)) * len(sums) // self._window.slab_length)

    def _set_matrix(self, matrix: np.ndarray, slab: Slab, done: int) -> None:
        factors = factors_of(self._tiles.by_slot[slab.slot], self._count)
        matrix[...] = factors.T @ factors


def _aged(frame: Whitening, now: Whitening) -> bool:
    if frame.whitener.shape != now.whitener.shape:
        return True
    if (frame.whitener.any(axis=0) != now.whitener.any(axis=0)).any():
        return True
    grown, shrunk = frame.whitener @ now.dewhitener, now.whitener @ frame.dewhitener
    outside = now.remainder @ (now.dewhitener - frame.dewhitener @ grown)
    if np.vdot(outside, outside) > 1:  # with fewer components than channels, the frame sees only a subspace
        return True
    shift = now.whitener @ (now.mean - frame.mean)
    return bool(max(np.vdot(grown, grown), np.vdot(shrunk, shrunk)) > len(grown) + _AGED or shift @ shift > 4)
