"""Whitening that reveals rank, whatever the channels' units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dposv

from streamica.errors import InputError
from streamica.ica.projection import mean_and_covariance, project_into
from streamica.ica.threads import in_halves

# A covariance squares the condition number: it cannot see amplitudes below this share of the largest.
_COVARIANCE_RESOLUTION = 3e-7
_TRUSTED_SPREAD = 1e-4
_SIZEABLE = 0.05
_DEPENDENT = "the components are not independent of each other"


@dataclass(frozen=True, eq=False)
class Whitening:
    """`(samples - mean) @ whitener.T` has unit covariance. Rows are in order of falling variance."""

    mean: np.ndarray  # (n,)
    whitener: np.ndarray  # (k, n)
    dewhitener: np.ndarray  # (n, k)
    # (n - k, n): the directions left out, scaled so that together they add little to a sample's length.
    remainder: np.ndarray
    noise: np.ndarray | None = None  # (n,) each channel's variance from sensor noise or rounding, if known
    coarse: bool = False  # some channel swings over only a few steps of its converter

    @cached_property
    def all_rows(self) -> np.ndarray:
        """The whitener and the remainder: under these, a sample off the data's subspace is far out too."""
        return np.vstack([self.whitener, self.remainder])

    @cached_property
    def sensor_axes(self) -> np.ndarray:
        """(k, n): the direction of each sphered channel among the white signals."""
        sizes = np.linalg.norm(self.dewhitener, axis=1)
        axes = self.dewhitener.T / np.where(sizes > 0, sizes, 1)
        return axes / np.linalg.norm(axes, axis=1, keepdims=True)

    @cached_property
    def sphered_patterns(self) -> np.ndarray:
        """(n, n): each channel's covariance with each sphered channel."""
        return self.dewhitener @ self.sensor_axes

    def turned(self, rotation: np.ndarray) -> "Whitening":
        return replace(self, whitener=rotation @ self.whitener, dewhitener=self.dewhitener @ rotation.T)

    def first(self, count: int) -> "Whitening":
        """With only the first `count` directions kept."""
        rest = self.whitener[count:]
        if not len(rest):
            return self
        remainder = np.vstack([rest / np.sqrt(len(rest)), self.remainder])
        return replace(
            self, whitener=self.whitener[:count], dewhitener=self.dewhitener[:, :count], remainder=remainder
        )

    def strongest(self, count: int | None) -> "Whitening":
        """At most `count` principal components in the input's own units, as other ICA libraries take them."""
        if count is None or count >= len(self.whitener):
            return self
        return self.turned(np.linalg.svd(self.dewhitener, full_matrices=False)[2]).first(count)

    def spread_over(self, used: np.ndarray, mean: np.ndarray) -> "Whitening":
        """This whitening of the `used` channels as one of all channels, whose mean is `mean`."""
        place = np.eye(len(used))[used]
        matrices = self.whitener @ place, place.T @ self.dewhitener, self.remainder @ place
        return Whitening(mean, *matrices, None if self.noise is None else self.noise @ place, self.coarse)

    def apply(self, samples: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Whitened samples, (samples, k), with each component contiguous in memory."""
        signals: np.ndarray = np.empty((len(self.whitener), len(samples)), dtype)

        def fill(part: range) -> None:
            span = slice(part.start, part.stop)
            project_into(signals[:, span], samples[span], self.mean, self.whitener)

        in_halves(fill, range(len(samples)), samples.size)
        return signals.T


def whiten(samples: np.ndarray) -> Whitening:
    """Whiten every direction that holds more than the error of floating point."""
    mean, covariance = mean_and_covariance(samples)
    scale = _channel_scale(covariance)
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    spread, axes = np.sqrt(np.abs(variances[::-1])), axes[:, ::-1]
    if spread[-1] < _TRUSTED_SPREAD * spread[0]:
        centred = samples - mean
        centred -= centred.mean(axis=0)
        _, singular, rows = np.linalg.svd(np.linalg.qr(centred / scale, mode="r"))
        spread, axes = np.pad(singular, (0, len(scale) - len(singular))) / np.sqrt(len(samples)), rows.T
    precision = np.finfo(samples.dtype if samples.dtype == np.float32 else np.float64).eps
    rounding = precision * np.where(np.diag(covariance) > 0, np.abs(mean) + scale, 0)
    return _keep_resolved(mean, scale, spread, axes, rounding, 2 * np.finfo(np.float64).eps * spread[0])


def whiten_covariance(
    mean: np.ndarray, covariance: np.ndarray, rounding: np.ndarray | float = 0.0, rank: int | None = None
) -> Whitening:
    """Whiten from a covariance. `rounding` is each channel's resolution, in its own units.

    A `rank` that held before is exceeded only by a direction that is sizeable beside the others.
    """
    scale = _channel_scale(covariance)
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    spread = np.sqrt(np.maximum(variances[::-1], 0))
    floor = np.full(len(scale), 2 * _COVARIANCE_RESOLUTION * spread[0])
    if rank:
        floor[rank:] = np.maximum(floor[rank:], _SIZEABLE * spread[rank - 1])
    return _keep_resolved(mean, scale, spread, axes[:, ::-1], rounding, floor)


def unit_rows_and_patterns(unmixing: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`unmixing` scaled to unit variance, and its mixing matrix.

    That comes by regression, not inversion, which also gives the patterns on channels that were left out.
    """
    spread = unmixing.dot(covariance)
    correlation = spread.dot(unmixing.T)
    scale = np.sqrt(correlation.diagonal())
    _, patterns, failed = dposv(correlation, spread)
    if failed:
        raise np.linalg.LinAlgError(_DEPENDENT)
    return unmixing / scale[:, None], patterns.T * scale


def sphering(covariance: np.ndarray, least_variance: float = 0.0) -> np.ndarray:
    """The symmetric whitener, which turns nearly white signals least."""
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt(np.maximum(variances, least_variance)) @ axes.T


def least_variance(covariance: np.ndarray) -> float:
    """In any direction, once each signal has unit variance: 1 if they are uncorrelated, 0 if dependent."""
    scale = _channel_scale(covariance)
    return float(np.linalg.eigvalsh(covariance / np.outer(scale, scale))[0])


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """The matrix with orthonormal rows that is closest to `matrix`."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _channel_scale(covariance: np.ndarray) -> np.ndarray:
    variances = covariance.diagonal()
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def _keep_resolved(
    mean: np.ndarray,
    scale: np.ndarray,
    spread: np.ndarray,
    axes: np.ndarray,
    rounding: np.ndarray | float,
    floor: np.ndarray | float,
) -> Whitening:
    floor = np.maximum(np.linalg.norm(axes.T * (rounding / scale), axis=1), floor)
    kept = spread > floor
    if not kept.any():
        raise InputError("every channel is constant, so there is nothing to separate. Check the input.")
    rows = axes.T / scale / np.where(kept, spread, floor / 4)[:, None]
    return Whitening(mean, rows[kept], scale[:, None] * axes[:, kept] * spread[kept], rows[~kept])
