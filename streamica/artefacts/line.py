"""Mains hum: lines in the spectrum, each cancelled by a notch that follows its frequency."""

import math

import numpy as np

from streamica.ica.compiled import MaskTable, Matrix, Stack, Vector, kernel
from streamica.records.artefacts import Hum

_MAINS_HZ = (50.0, 60.0)
_TOLERANCE = 0.02  # of the frequency: grids keep to 1 %, and a cheap amplifier's clock adds to that
_WIDTH_HZ = 2.5
_MOST_FRAMES, _MOST_LINES = 15, 12
_STANDS_OUT = 4.0  # times the spectrum beside it
_TONE, _LOWEST_TONE_HZ = 100.0, 45.0  # no rhythm of the brain is so sharp and strong up there
_FLANKS = range(3, 7)  # bins of about 1 Hz
_FOLLOWING_S = 0.5


def find(samples: np.ndarray, rate: float, notched_hz: float | None) -> Hum | None:
    """The hum in `samples`. If they have been through a notch, its lines are taken on trust."""
    power, frames = _spectrum(samples, round(rate))
    hz = np.arange(len(power)) * rate / round(rate)
    beside = np.pad(power, ((_FLANKS[-1], _FLANKS[-1]), (0, 0)), "reflect")
    below, above = (sum(beside[_FLANKS[-1] + side * k :][: len(hz)] for k in _FLANKS) for side in (-1, 1))
    floor = np.maximum(below, above) / len(_FLANKS)  # the higher flank, or a filter's edge would pass
    floor = np.where(floor > 0, floor, floor.max(axis=1, keepdims=True) + 1e-200)
    prominence = (power / floor).max(axis=1) / (1 + 15 / frames)  # few frames scatter more

    def harmonics(mains: float) -> list[int]:
        found = []
        for line in np.arange(mains, rate / 2 - 1, mains):
            near = np.flatnonzero(np.abs(hz - line) <= (0.5 if notched_hz else max(1, _TOLERANCE * line)))
            found += [near[np.argmax(prominence[near])]] if len(near) else []
        return [peak for peak in found if notched_hz or prominence[peak] > _STANDS_OUT]

    peaks = max(map(harmonics, [notched_hz] if notched_hz else _MAINS_HZ), key=lambda p: prominence[p].sum())
    tones = np.flatnonzero((prominence > _TONE) & (hz > _LOWEST_TONE_HZ) & (hz < rate / 2 - 1))
    for tone in tones[np.argsort(-prominence[tones])]:
        if np.all(np.abs(hz[peaks] - hz[tone]) > _WIDTH_HZ):
            peaks.append(tone)
    peaks = peaks[:_MOST_LINES]
    return Hum(hz[peaks], floor[peaks] * math.pi * _WIDTH_HZ / rate) if peaks else None


def _spectrum(samples: np.ndarray, length: int) -> tuple[np.ndarray, int]:
    """The median power (bins, n) of a few frames, which ignores bursts, and how many frames that was."""
    starts = np.unique(np.linspace(0, len(samples) - length, _MOST_FRAMES) // (length // 2) * (length // 2))
    taper = np.hanning(length)[:, None]
    spectra = (np.fft.rfft(samples[start : start + length] * taper, axis=0) for start in starts.astype(int))
    power = np.stack([each.real**2 + each.imag**2 for each in spectra], axis=-1)
    power.sort()
    return power[..., len(starts) // 2] / (math.log(2) * np.sum(taper**2)), len(starts)  # of noise, its mean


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
            new, old = np.nonzero(
                np.abs(hum.frequencies[:, None] - previous._hum.frequencies) < _WIDTH_HZ / 2
            )
            self._tuning[:, new], self._state[new] = previous._tuning[:, old], previous._state[old]

    def take(self, samples: np.ndarray, absent: np.ndarray) -> np.ndarray:
        """Take the hum out of `samples`, in place, and return as much of it as stands out."""
        hum = np.zeros(samples.shape)
        _cancel(samples, absent, self._hum.floors, self._nominal, self._steps, self._tuning, self._state, hum)
        return hum


@kernel
def _cancel(
    samples: Matrix,
    absent: MaskTable,
    floors: Matrix,
    nominal: Vector,
    steps: Vector,
    tuning: Matrix,
    state: Stack,
    hum: Matrix,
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
