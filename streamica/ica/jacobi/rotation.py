"""A whole run of Jacobi sweeps, on whichever form of M is cheaper, as the paper's OJO chooses."""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamica.ica.jacobi.contrasts import Contrast
from streamica.ica.jacobi.moments import pair_moments, pair_moments_of_samples, sample_moment_matrix
from streamica.ica.jacobi.sizes import enough_samples
from streamica.ica.jacobi.sweeps import Rotated, Stopping, any_pair_mixed, ijo, ijo_is_faster, jo, no_cells
from streamica.ica.jacobi.window_moments import Moments
from streamica.ica.outliers import radius_limit, shrinkage
from streamica.ica.spectra import spread_evenly
from streamica.ica.whitening import sphering

# Finer turns are left to the likelihood, and so is all that follows a sweep with no large one.
_COARSE_ANGLE, _LAST_ANGLE = 0.025, 0.25
_FOUND_DB = 9.0  # a start this good is within the likelihood's reach


@dataclass(frozen=True)
class Sweeps:
    """How to sweep. `min_angle` and `most` override the stopping rule: the paper's, unless `coarse`."""

    contrast: Contrast
    method: str = "auto"
    robust: bool = True
    coarse: bool = True
    min_angle: float | None = None
    most: int | None = None

    def stopping(self, components: int, samples: int) -> Stopping:
        coarse = Stopping(_COARSE_ANGLE, 2 + 2 * math.isqrt(components), _LAST_ANGLE)
        usual = coarse if self.coarse else Stopping.of_paper(components, samples)
        sweeps = self.most or usual.sweeps
        return replace(usual, sweeps=sweeps) if self.min_angle is None else Stopping(self.min_angle, sweeps)


def rotate(
    signals: np.ndarray, moments: Moments, rows: np.ndarray, sweeps: Sweeps, cold: bool
) -> tuple[Rotated, np.ndarray]:
    """Sweep from `rows` for white float32 `signals` (k, samples); and the quality that each row ends with."""
    count, length = signals.shape
    stopping = sweeps.stopping(count, length)
    if moments.of_samples is not None and _matrix_sweeps_faster(len(moments.of_samples), length):
        cells, start = moments.cells_under(rows), rows @ moments.to_frame
        rotated = ijo(moments.of_samples, cells, start, sweeps.contrast, stopping)
        kurtosis = pair_moments(moments.of_samples, rotated.rows)[1].diagonal() - 3.0
        rows = rotated.rows[:, :-1] @ np.linalg.inv(moments.to_frame[:, :-1])
        return replace(rotated, rows=rows), moments.quality_db(kurtosis, cells, length)
    part = min(length, enough_samples(count)) if sweeps.coarse else length
    rotated, quality = _rotate_part(signals, part, moments, rows, sweeps, stopping)
    rows, weak = rotated.rows, np.flatnonzero(quality < _FOUND_DB)
    while part < length and len(weak) > 1 and cold and not moments.tiles:
        part = min(length, 4 * part)
        again, quality = _rotate_part(signals, part, moments, rows[weak], sweeps, stopping)
        rows[weak], weak = again.rows, weak[quality < _FOUND_DB]
    return rotated, quality


def off_the_saddle(signals: np.ndarray, rows: np.ndarray, sweeps: Sweeps) -> np.ndarray | None:
    """`rows` after sweeps over all samples, if others than `rotate` read show a pair to be mixed.

    A few loud samples can leave a pair at 45°, where the likelihood has no slope to climb.
    """
    count, length = signals.shape
    part = enough_samples(count)
    if length <= part:
        return None
    outputs = rows.astype(np.float32) @ signals[:, -part:]
    if not any_pair_mixed(
        *pair_moments_of_samples(outputs), no_cells(count), sweeps.contrast, part, doubt=0.5
    ):
        return None
    moments = Moments.of_cells(np.empty((count, 0)))
    return _rotate_part(signals, length, moments, rows, sweeps, sweeps.stopping(count, length))[0].rows


def _rotate_part(
    signals: np.ndarray, part: int, moments: Moments, rows: np.ndarray, sweeps: Sweeps, stopping: Stopping
) -> tuple[Rotated, np.ndarray]:
    count, length = len(rows), signals.shape[1]
    chosen = signals if part == length else signals.take(spread_evenly(part, length), axis=1)
    outputs = rows.astype(np.float32) @ chosen
    if sweeps.robust and (factors := shrinkage(outputs, radius_limit(count))) is not None:
        outputs *= factors
    if sweeps.robust or part < length:
        outputs -= outputs.mean(axis=1, keepdims=True)
        whitener = sphering((outputs @ outputs.T).astype(np.float64) / part, 1e-4)
        outputs = whitener.astype(np.float32) @ outputs
        # Cells know all of the samples, so beside them the rows stay white for all, and not for this part.
        rows = whitener @ rows if not moments.tiles else rows
    cells = moments.cells_under(rows)
    if sweeps.method == "ijo" or (sweeps.method == "auto" and ijo_is_faster(count, part)):
        rotated = ijo(sample_moment_matrix(outputs), cells, np.eye(count), sweeps.contrast, stopping)
        outputs = rotated.rows.astype(np.float32) @ outputs
    else:
        rotated = jo(outputs, cells, sweeps.contrast, stopping)
    rows = rotated.rows @ rows
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    outputs *= outputs
    kurtosis = np.einsum("kt,kt->k", outputs, outputs).astype(np.float64) / part - 3
    return replace(rotated, rows=rows), moments.quality_db(kurtosis, cells, part)


def _matrix_sweeps_faster(side: int, samples: int) -> bool:
    """The paper's count of operations (eq. 17) for an M that is already built, with rates as measured."""
    return side * side < 24_000 + 18 * samples
