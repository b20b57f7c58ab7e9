"""Short-time spectra of white float32 signals (k, samples), and whether they have anything to tell.

Frames overlap by half under a sine window. A cell is two neighbouring Fourier coefficients of one frame.
"""

import math
from functools import cache

import numpy as np
from scipy import fft
from scipy.special import chdtri, stdtrit

from streamica.ica.compiled import Indices, Matrix32, Stack32, Vector32, kernel

CELL = 4  # real values in a cell
NO_CELLS = np.empty((0, 0, CELL, 0), np.float32)
# A frame spans about this many periods of the typical frequency. Half or twice costs EEG under 0.6 dB.
_PERIODS = 20
_SHORTEST_FRAME, _LONGEST_FRAME = 32, 2048
_FEWEST_FRAMES = 6
_BRIDGED = 8  # a hole of up to a frame over this is interpolated

_PROBE, _PROBE_BANDS, _FIRST_PROBES = 32, 4, 64
_FAINT_CORRELATION = 0.05  # what a high-pass leaves in white signals
_FALSE_ALARM = 1e-5
_GOLDEN = (math.sqrt(5) - 1) / 2


def frame_length(signals: np.ndarray) -> int:
    """The frame that suits `signals`, or 0 if their order tells nothing."""
    if signals.shape[1] < 2 * _SHORTEST_FRAME or not has_structure(signals):
        return 0
    runs = excerpt(signals, 32, 256)
    lagged = np.vecdot(runs[..., 1:], runs[..., :-1]).sum(axis=1) / np.vecdot(runs, runs).sum(axis=1)
    # For any spectrum, the lag-one correlation is the mean cosine of the frequency.
    period = 2 * math.pi / math.acos(min(np.nanmedian(lagged) * (1 + 1 / runs.shape[2]), 1 - 1e-6))
    longest = min(_LONGEST_FRAME, signals.shape[1] / _FEWEST_FRAMES)
    return max(_SHORTEST_FRAME, 2 ** min(round(math.log2(_PERIODS * period)), math.floor(math.log2(longest))))


def spread_evenly(count: int, among: int) -> np.ndarray:
    """`count` rising indices from all over `range(among)`. A fixed stride would alias periodic signals."""
    if count >= among:
        return np.arange(among)
    strata = np.arange(count, dtype=np.float64)
    turns = strata * _GOLDEN
    return ((strata + turns - np.floor(turns)) * (among / count)).astype(np.intp)


def excerpt(signals: np.ndarray, runs: int, length: int) -> np.ndarray:
    """(k, runs, length): at most so many runs of consecutive samples, from all over `signals`."""
    length = min(length, signals.shape[1])
    whole = signals[:, : signals.shape[1] // length * length].reshape(len(signals), -1, length)
    return whole.take(spread_evenly(runs, whole.shape[1]), axis=1)


def has_structure(signals: np.ndarray, relative: bool = False) -> bool:
    """Whether neighbouring samples are correlated, or band powers carry over from one stretch to the next.

    They do if a spectrum is not flat or a loudness changes, and never if samples are independent, whatever
    their distribution. The second is a t-test, and a doubtful result is tried again on four times as many
    stretches. If `relative`, what all the signals share does not count.
    """
    if not relative and _neighbours_correlate(signals[:, : 2 * _PROBE * _FIRST_PROBES]):
        return True
    wanted = _FIRST_PROBES
    while signals.shape[1] >= 6 * _PROBE:
        pairs = excerpt(signals, wanted, 2 * _PROBE)
        count = pairs.shape[1]
        powers = np.square(pairs.reshape(-1, _PROBE) @ _cosines()) @ _probe_bands()
        levels = np.log(powers + np.float32(0.01)).reshape(len(signals), count, 2, _PROBE_BANDS)
        levels -= levels.reshape(len(signals), -1).mean(axis=1)[:, None, None, None]
        if relative:
            levels -= levels.mean(axis=0)
        carried = (levels[:, :, 0] * levels[:, :, 1]).sum(axis=0).sum(axis=1)
        error = carried.std(ddof=1) / math.sqrt(count)
        if carried.mean() > -stdtrit(count - 1, _FALSE_ALARM) * error:
            return True
        if carried.mean() < 2 * error or count < wanted:
            break
        wanted *= 4
    return False


def _neighbours_correlate(signals: np.ndarray) -> bool:
    """Under independence, the squared lag-one correlations sum to a chi-square over the length."""
    count, length = signals.shape
    clipped = signals.clip(-2, 2)  # or two spikes that happen to meet would pass
    clipped -= clipped.mean(axis=1, keepdims=True)
    lagged = clipped[:, 1:] @ clipped[:, :-1].T / (np.vdot(clipped, clipped) / count + 1e-30)
    chance = (
        2 * chdtri(count**2, _FALSE_ALARM) - count**2
    )  # twice the margin, since the signals share loudness
    return bool(np.vdot(lagged, lagged) > chance / length + count * _FAINT_CORRELATION**2)


@cache
def _cosines() -> np.ndarray:
    return fft.dct(np.eye(_PROBE, dtype=np.float32), norm="ortho")


@cache
def _probe_bands() -> np.ndarray:
    return np.repeat(np.eye(_PROBE_BANDS, dtype=np.float32), _PROBE // _PROBE_BANDS, axis=0) / 8


def spectra(
    signals: np.ndarray, frame: int, indices: np.ndarray, known: int = 0, overlap: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The cells (k, frames, CELL, bands), of unit variance for unit white noise; and each frame's end.

    `indices` are the samples' own. Frames end at multiples of half their length (without `overlap`, of all
    of it), and none spans a long hole. Those that end within the first `known` samples are left out, so that
    a stream can be taken piece by piece. Ends count the samples of `signals`.
    """
    frames, ends = _tapered_frames(signals, indices, known, _taper(frame), frame // (1 + overlap))
    return _as_cells(fft.rfft(frames).view(np.float32)), ends


@cache
def _taper(frame: int) -> np.ndarray:
    return (np.sin(np.pi * (np.arange(frame) + 0.5) / frame) * 2 / math.sqrt(frame)).astype(np.float32)


@kernel
def _tapered_frames(
    signals: Matrix32, indices: Indices, known: int, taper: Vector32, hop: int
) -> tuple[np.ndarray, np.ndarray]:
    frame = len(taper)
    ends, count, run_start = np.empty(len(indices), np.int64), 0, indices[0]
    for t in range(1, len(indices)):
        if indices[t] - indices[t - 1] > 1 + frame // _BRIDGED:
            run_start = indices[t]
        end = (indices[t] + 1) & -hop
        if t >= known and end > indices[t - 1] + 1 and end - frame >= run_start:
            ends[count], count = t + 1, count + 1
    frames = np.empty((len(signals), count, frame), np.float32)
    for f in range(count):
        last = ends[f] - 1
        start = ((indices[last] + 1) & -hop) - frame
        if last + 1 >= frame and indices[last + 1 - frame] == start and indices[last] == start + frame - 1:
            for row in range(len(signals)):
                values, out = signals[row, last + 1 - frame : last + 1], frames[row, f]
                for t in range(frame):
                    out[t] = values[t] * taper[t]
            continue
        for t in range(frame - 1, -1, -1):
            while last > 1 and indices[last - 1] > start + t:
                last -= 1
            share = (start + t - indices[last - 1]) / (indices[last] - indices[last - 1])
            for row in range(len(signals)):
                before = signals[row, last - 1]
                frames[row, f, t] = (before + share * (signals[row, last] - before)) * taper[t]
    return frames, ends[:count]


@kernel
def _as_cells(coefficients: Stack32) -> np.ndarray:
    """Without the constant term, and with the bands innermost, where loops vectorise."""
    count, frames, bands = len(coefficients), coefficients.shape[1], coefficients.shape[2] // CELL
    cells = np.empty((count, frames, CELL, bands), np.float32)
    for row in range(count):
        for f in range(frames):
            values, out = coefficients[row, f, 2:], cells[row, f]
            a, b, c, d = out[0], out[1], out[2], out[3]
            for band in range(np.uint64(bands)):
                at = np.uint64(CELL) * band
                a[band], b[band] = values[at], values[at + np.uint64(1)]
                c[band], d[band] = values[at + np.uint64(2)], values[at + np.uint64(3)]
    return cells
