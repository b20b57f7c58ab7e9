"""Mains hum: lines in the spectrum, each cancelled by a notch that follows its frequency."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamica.ica.compiled import kernel
from streamica.records.artefacts import Hum

_MAINS_HZ = (50.0, 60.0)
_TOLERANCE = 0.02  # of the frequency: grids keep to 1 %, and a cheap amplifier's clock adds to that
_WIDTH_HZ = 2.5
_MOST_FRAMES, _MOST_LINES = 16, 12
_STANDS_OUT = 4.0  # times the spectrum beside it
_TONE, _LOWEST_TONE_HZ = 100.0, 45.0  # no rhythm of the brain is so sharp and strong up there
_FLANKS_HZ = np.arange(3, 7)
_FOLLOWING_S = 0.5


def find(samples: np.ndarray, rate: float, notched_hz: float | None) -> Hum | None:
    """The hum in `samples`. If they have been through a notch, its lines are taken on trust."""
    length = round(rate)
    frames = sliding_window_view(samples, length, axis=0)
    frames = frames[:: max(length // 2, len(frames) // _MOST_FRAMES)]
    taper = np.hanning(length)
    spectra = np.abs(np.fft.rfft(frames * taper)) ** 2 / (taper @ taper)
    # The median ignores bursts. For noise it is log 2 of the mean.
    power = np.median(spectra, axis=0).T / math.log(2)
    bins = np.arange(len(power))
    below, above = (power[np.clip(bins[:, None] + side * _FLANKS_HZ, 0, bins[-1])] for side in (-1, 1))
    below, above = below.mean(axis=1), above.mean(axis=1)
    above[-_FLANKS_HZ[-1] :] = below[-_FLANKS_HZ[-1] :]
    floor = np.maximum(np.maximum(below, above), 1e-300)  # the higher flank, or a filter's edge would pass
    chance = 1 + 15 / len(frames)  # few frames scatter more
    prominence = (power / floor).max(axis=1) / chance

    def peak(hz: float) -> int:
        near = bins[np.abs(bins * rate / length - hz) <= max(1, _TOLERANCE * hz)]
        return near[np.argmax(prominence[near])]

    possible = [hz for hz in ([notched_hz] if notched_hz else _MAINS_HZ) if hz < rate / 2 - 1]
    found = [
        [
            hz
            for hz in np.arange(mains, rate / 2 - 1, mains)
            if notched_hz or prominence[peak(hz)] > _STANDS_OUT
        ]
        for mains in possible
    ]
    lines = max(found, key=lambda each: sum(prominence[peak(hz)] for hz in each), default=[])
    hz = bins * rate / length
    tones = (prominence > _TONE) & (hz > _LOWEST_TONE_HZ) & (hz < rate / 2 - 1)
    for tone in sorted(bins[tones], key=lambda tone: -prominence[tone]):
        if all(abs(hz[tone] - known) > _WIDTH_HZ for known in lines):
            lines.append(hz[tone])
    lines = lines[:_MOST_LINES]
    if not lines:
        return None
    return Hum(np.array(lines), floor[[peak(hz) for hz in lines]] * math.pi * _WIDTH_HZ / rate)


class Canceller:
    """One phasor for each line and channel, which least mean squares fits to the hum (Widrow et al. 1975).

    That is a notch of the second order, whose gain is at most one. All channels steer its frequency.
    """

    def __init__(self, hum: Hum, rate: float, previous: "Canceller | None" = None) -> None:
        self._hum = hum
        self._nominal = 2 * np.pi * hum.frequencies / rate
        self._tuning = np.array([self._nominal, 0 * self._nominal])
        self._state = np.zeros((len(hum.frequencies), 5, hum.floors.shape[1]))
        self._steps = np.array([2 * np.pi * _WIDTH_HZ / rate, 1 / (_FOLLOWING_S * rate)])
        if previous:
            new, old = np.nonzero(hum.frequencies[:, None] == previous._hum.frequencies)
            self._tuning[:, new], self._state[new] = previous._tuning[:, old], previous._state[old]

    def take(self, samples: np.ndarray, absent: np.ndarray) -> np.ndarray:
        """Take the hum out of `samples`, in place, and return as much of it as stands out."""
        hum = np.zeros(samples.shape)
        _cancel(samples, absent, self._hum.floors, self._nominal, self._steps, self._tuning, self._state, hum)
        return hum


@kernel
def _cancel(
    samples: np.ndarray,
    absent: np.ndarray,
    floors: np.ndarray,
    nominal: np.ndarray,
    steps: np.ndarray,
    tuning: np.ndarray,
    state: np.ndarray,
    hum: np.ndarray,
) -> None:
    step, following, angles, weights = steps[0], steps[1], tuning[0], tuning[1]
    for line in range(len(angles)):
        real, imaginary, power, floor = state[line, 0], state[line, 1], state[line, 2], floors[line]
        last_error, last_y = state[line, 3], state[line, 4]
        for t in range(len(samples)):
            cosine, sine = math.cos(angles[line]), math.sin(angles[line])
            lead, weight = 0.0, 1e-300
            for c in range(samples.shape[1]):
                present = 0.0 if absent[t, c] else 1.0
                error = present * (samples[t, c] - real[c])
                estimate = present * (real[c] + step / 2 * error)
                x, y, scale = real[c] + step * error, imaginary[c], present / floor[c]
                # The phase error, from differences, because slow signals would pull the frequency down.
                rise, turn = error - last_error[c], y - last_y[c]
                last_error[c], last_y[c] = error, y
                lead -= step * rise * turn * scale
                weight += (2 * turn * turn + step * rise * rise) * scale
                real[c], imaginary[c] = cosine * x - sine * y, sine * x + cosine * y
                power[c] += 4 * following * (estimate * estimate - power[c])
                samples[t, c] -= estimate
                hum[t, c] += estimate * min(max(power[c] * scale - 2, 0.0), 1.0)
            weights[line] = max(weight, weights[line] * (1 - following))
            angle = angles[line] + following * lead / weights[line]
            angles[line] = min(max(angle, (1 - _TOLERANCE) * nominal[line]), (1 + _TOLERANCE) * nominal[line])
