"""Finds blinks in high-passed samples, and the spatial filter that measures them.

Every threshold is a time, a share or a multiple of the signal's own spread, so units do not matter.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import next_fast_len
from scipy.ndimage import uniform_filter1d

LOWEST_RATE = 40.0  # Hz; below this a blink has no shape to judge
MARGIN_S = 0.45  # how much signal a pulse needs on each side of its peak

_WORKING_RATE = 60.0
_SMOOTHING_S = 0.1  # a Hann window of this length has nulls at 50 and 60 Hz
_WIDTH_S = (0.056, 0.4)  # at half height, after smoothing; a spike or an alpha wave is narrower
_SLOWEST_BEAT_S = 1.3
_HEIGHTS = (4.0, 15.0)  # in spreads: the least for a pulse, and the most that counts as evidence
_LEAST_LIKENESS = 0.8  # cosine between the patterns of two blinks
_VOTE_DECAY = 0.92  # per blink, so that a new pattern outvotes a long record within about ten
_COINCIDENCE = 0.3  # the share of a channel's variance that leaks into one blink's measured peak
_SIGNIFICANT = 2.5  # standard errors at which a pattern's entry is halved
# No two blinks have quite the same pattern. Loading the covariance keeps a filter's gain alike for them all.
_FINDING_LOAD, _REMOVING_LOAD = 0.2, 1.0
_CORNERS_HZ = (0.0, 0.4, 0.8)  # of three first-order sections, which stand for any high-pass
_DRIFT_S = 2.0
_TAPS_S, _MOST_TAPS = 0.04, 24  # two periods of the mains
_BLINK_BAND_HZ = 42.0


def spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation of zero-mean columns, leaving out rare large values."""
    middle = len(values) // 2
    typical = 1.4826 * np.partition(np.abs(values), middle, axis=0)[middle]
    return np.maximum(typical, 0.05 * values.std(axis=0))  # a column may be silent between its pulses


@dataclass(frozen=True, eq=False)
class Blinks:
    """Pulses with one pattern. Each row of `peaks` is what one of them added to the channels."""

    peaks: np.ndarray  # (pulses, n)
    ages: np.ndarray  # (pulses,) in seconds before the last sample
    evidence: float  # the sum of their heights above the least, in spreads
    explained: float  # their share of all large excursions with this pattern
    unrest: float  # the size of everything else around them, over its size at quiet times
    rhythmic: bool  # they come as often and as steadily as heartbeats


class Stretch:
    """High-passed samples, and a copy `slow` that holds only the band in which blinks stand out."""

    def __init__(self, samples: np.ndarray, sample_rate: float, used: np.ndarray) -> None:
        """Filters are built from the `used` channels alone."""
        samples = np.asarray(samples, dtype=np.float64)
        self._step = step = max(1, round(sample_rate / _WORKING_RATE))
        self.seconds = len(samples) / sample_rate
        self._samples, self._sample_rate, self._rate = samples, sample_rate, sample_rate / step
        self.slow = self._smoothed(_SMOOTHING_S)
        self.scale = spread(self.slow)
        self._live = self.scale > 0
        self.scale[~self._live] = 1
        self.used = used & self._live
        self._precision = self._inverse_covariance(self.slow, _FINDING_LOAD)

    def blinks_like(self, pattern: np.ndarray) -> Blinks:
        """The blink-shaped pulses that have about this pattern, in whichever sign is the stronger."""
        measured = self.slow @ self._beamformer(self._precision, pattern)
        measured /= spread(measured) or 1
        trace = _in_phase(measured, self._rate)
        pulses, opposite = _pulses(trace, self._rate), _pulses(-trace, self._rate)
        if np.sum(trace[opposite] ** 2) > np.sum(trace[pulses] ** 2):
            pulses, measured, trace, pattern = opposite, -measured, -trace, -pattern
        epochs = self._around(pulses, 0.2, MARGIN_S)  # the undershoot shows the pattern too
        shapes = measured[epochs] / trace[pulses, None]
        peaks = np.einsum("bt,btn->bn", shapes, self.slow[epochs]) / np.sum(shapes**2, axis=1, keepdims=True)
        alike = self._directions(peaks)[0] @ self._directions(pattern)[0] > _LEAST_LIKENESS
        pulses = pulses[alike]

        if not len(pulses):
            return Blinks(peaks[alike], np.empty(0), 0.0, 0.0, 0.0, False)
        excess = np.maximum(np.abs(trace) - 3, 0)
        around = np.unique(self._around(pulses, 0.3, 1.5))
        others = self._directions(
            self.slow - np.outer(measured, measured @ self.slow / (measured @ measured))
        )[1]
        others = uniform_filter1d(others, round(self._rate / 2))
        high = np.flatnonzero(trace > 0.5 * np.median(trace[pulses]))
        beats = len(np.unique(high // (_SLOWEST_BEAT_S * self._rate)))
        return Blinks(
            peaks[alike],
            ages=self.seconds - pulses / self._rate,
            evidence=float(np.sum(np.minimum(trace[pulses], _HEIGHTS[1]) - _HEIGHTS[0])),
            explained=excess[around].sum() / excess.sum(),
            unrest=float(np.median(others[around]) / (np.quantile(others, 0.2) or 1)),
            rhythmic=beats > 0.9 * self.seconds / _SLOWEST_BEAT_S,
        )

    def typical(self, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The peak of a typical blink, from the largest group of like rows. Later rows have more say.

        Also gives, for each channel, how surely that is blink and not brain activity that coincided with it.
        """
        directions, sizes = self._directions(peaks)
        cosines = directions @ directions.T
        np.fill_diagonal(cosines, 1)
        votes = np.minimum(sizes, 3 * np.median(sizes)) * _VOTE_DECAY ** np.arange(len(peaks))[::-1]
        leader = cosines[np.argmax(np.maximum(np.abs(cosines) - _LEAST_LIKENESS, 0) @ votes)]
        group = np.abs(leader) > _LEAST_LIKENESS
        peaks = peaks[group] * np.sign(leader[group])[:, None]
        # A row's length includes whatever coincided with the blink; the filter's output mostly does not.
        rough = peaks.sum(axis=0)
        heights = peaks @ self._beamformer(self._precision, rough) * self._directions(rough)[1]
        heights = np.maximum(heights, sizes[group] / 2)
        shapes = peaks / self.scale / heights[:, None]
        weights = np.minimum(heights, 2 * np.median(heights)) ** 2  # large blinks are measured better
        weights /= weights.sum()
        mean = weights @ shapes
        error = weights**2 @ ((shapes - mean) ** 2 + _COINCIDENCE / heights[:, None] ** 2)
        sureness = mean**2 / (mean**2 + _SIGNIFICANT**2 * error)
        return mean * (weights @ heights) * self.scale * self._live, sureness

    def weights_for(self, pattern: np.ndarray) -> np.ndarray:
        """Weights over channels that measure `pattern`, cancelling all that they can below the mains."""
        return self._beamformer(self._inverse_covariance(self._smoothed(_TAPS_S), _REMOVING_LOAD), pattern)

    def taps_for(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """A causal filter for the output of `weights`, and the spread of what it leaves."""
        trace = _without_drift(self._samples @ weights, self._sample_rate)
        taps = _denoiser(trace, self._sample_rate)
        return taps, float(spread(np.convolve(trace, taps, "valid")))

    def _smoothed(self, seconds: float) -> np.ndarray:
        taps = np.hanning(round(seconds * self._sample_rate) + 1)
        smooth = sliding_window_view(self._samples, len(taps), axis=0)[:: self._step] @ (taps / taps.sum())
        return _without_drift(smooth - smooth[0], self._rate)

    def _inverse_covariance(self, samples: np.ndarray, load: float) -> np.ndarray:
        """Large samples are scaled down first, or a filter would learn to cancel blinks."""
        standard = samples[:, self.used] / self.scale[self.used]
        radii = np.linalg.norm(standard, axis=1)
        reach = 2 * np.median(radii) or 1
        standard *= (reach / np.maximum(radii, reach))[:, None]
        return np.linalg.inv(standard.T @ standard / len(standard) + load * np.eye(standard.shape[1]))

    def _beamformer(self, precision: np.ndarray, pattern: np.ndarray) -> np.ndarray:
        """The weights of least output that pass `pattern` with a gain of one (LCMV)."""
        weights = np.zeros(len(pattern))
        weights[self.used] = precision @ (pattern / self.scale)[self.used] / self.scale[self.used]
        return weights / (weights @ pattern or 1)

    def _directions(self, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row of `peaks`, with each channel in its own spread, as a unit vector and a length."""
        standard = peaks * self.used / self.scale
        sizes = np.maximum(np.linalg.norm(standard, axis=-1, keepdims=True), 1e-9)
        return standard / sizes, sizes[..., 0]

    def _around(self, pulses: np.ndarray, before_s: float, after_s: float) -> np.ndarray:
        lags = np.arange(-round(before_s * self._rate), round(after_s * self._rate))
        return np.minimum(pulses[:, None] + lags, len(self.slow) - 1)


def _without_drift(samples: np.ndarray, rate: float) -> np.ndarray:
    """The learning path's high-pass can be off, as it is for LABICA."""
    return samples - uniform_filter1d(samples, round(_DRIFT_S * rate), axis=0)


def _in_phase(trace: np.ndarray, rate: float) -> np.ndarray:
    """`trace` with as much of a high-pass's phase lead undone as makes it most one-sided.

    Causal high-passes, in the amplifier and before learning, turn a pulse into two lobes of half the height.
    """
    length = next_fast_len(len(trace) + round(2 * rate), real=True)
    leads = 3 * np.arctan2(np.array(_CORNERS_HZ)[:, None], np.fft.rfftfreq(length, 1 / rate))
    traces = np.fft.irfft(np.fft.rfft(trace, length) * np.exp(-1j * leads), length)[:, : len(trace)]
    return traces[np.argmax(np.abs(np.sum(traces * traces * traces, axis=1)))]


def _denoiser(trace: np.ndarray, rate: float) -> np.ndarray:
    """The causal taps whose output is nearest to `trace` low-passed without delay (a Wiener filter).

    They take out mains hum, which weights over channels could cancel only by letting in other signals.
    """
    spectrum = np.fft.rfft(trace)
    wanted = np.fft.irfft(spectrum * (np.fft.rfftfreq(len(trace), 1 / rate) < _BLINK_BAND_HZ), len(trace))
    taps = np.zeros(round(_TAPS_S * rate) + 1)
    stride = 1 + len(taps) // _MOST_TAPS
    pasts = sliding_window_view(trace, len(taps))[::stride, ::-stride].copy()
    gram = pasts.T @ pasts
    ridge = 1e-3 * (gram[0, 0] or 1) * np.eye(len(gram))  # toward passing the trace as it is
    taps[::stride] = np.linalg.solve(gram + ridge, wanted[len(taps) - 1 :: stride] @ pasts + ridge[0])
    return taps


def _pulses(trace: np.ndarray, rate: float) -> np.ndarray:
    """Where `trace`, in spreads, rises to a peak as wide as a blink's."""
    margin, near = round(MARGIN_S * rate), round(0.15 * rate)
    found = margin + np.flatnonzero(trace[margin:-margin] > _HEIGHTS[0])
    shapes = trace[found[:, None] + np.arange(-margin, margin)] / trace[found, None]
    rise, fall = shapes[:, margin::-1], shapes[:, margin:]
    width = (_half_width(rise) + _half_width(fall)) / rate
    highest = shapes[:, margin - near : margin + near].max(axis=1) <= 1
    first = rise.min(axis=1) > -0.6  # not an undershoot, nor one wave of many
    return found[highest & first & (_WIDTH_S[0] < width) & (width < _WIDTH_S[1])]


def _half_width(slopes: np.ndarray) -> np.ndarray:
    """How many samples each row takes to fall from 1 to a half, with the fraction; inf if it never does."""
    rows, below = np.arange(len(slopes)), np.argmax(slopes < 0.5, axis=1)
    last, first = slopes[rows, below - 1], slopes[rows, below]
    return np.where(below > 0, below - (0.5 - first) / np.maximum(last - first, 1e-9), np.inf)
