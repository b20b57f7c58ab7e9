"""Applies what labelling has learnt to raw samples, causally. It learns nothing that outlasts seconds.

Each class is measured in what those before it left: hum, faulty electrodes, muscle, eyes, heart. All but
muscle are measured even if they are to stay, so that hum or a pop cannot pass for a blink. Only what was
asked for is then subtracted, in one place, through the limiter.
"""

from dataclasses import dataclass

import numpy as np

from streamica.artefacts import eye, heart, line
from streamica.artefacts.background import LOAD, precision, reciprocal
from streamica.artefacts.baseline import Baseline
from streamica.artefacts.channel_noise import Electrodes
from streamica.artefacts.first_blinks import FirstBlinks
from streamica.artefacts.muscle import Bursts
from streamica.artefacts.removal import CHANNEL_NOISE, LINE, MUSCLE
from streamica.artefacts.sensors import sensors_of
from streamica.artefacts.subtraction import Gate, Limiter
from streamica.records import Model, StreamInfo

_FADE_S, _FEWEST_FADE_SAMPLES = 0.1, 8
# A quick baseline bends a blink. But a component is subtracted all the time, and must not spread drift.
_MEMORY_S, _COMPONENT_MEMORY_S = 60.0, 12.0
_NEAR = 6.0  # spreads; a first sample this near to the model's mean shows that the mean still holds
_LASTING_S = 2.0  # a shorter repair is not worth telling
TRANSIENTS = eye.BLINK, eye.SACCADE, heart.BEAT


@dataclass(frozen=True, eq=False)
class Choice:
    """What to subtract: these classes, and then the components `samples @ filters.T @ patterns`."""

    classes: frozenset[str]
    filters: np.ndarray
    patterns: np.ndarray

    def __bool__(self) -> bool:
        return bool(self.classes or len(self.filters))

    def same_as(self, other: "Choice") -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))


class Cleaner:
    """Subtracts the current choice, and cross-fades to the next."""

    def __init__(
        self, info: StreamInfo, model: Model, choice: Choice, first: np.ndarray, about_mean: bool
    ) -> None:
        """Start at the sample `first`, with no fade."""
        rate, channels = info.sample_rate, len(info.channels)
        self._mean, self._last = model.mean if about_mean else None, first.copy()
        self._rate, self._sensors = rate, sensors_of(info)
        self._canceller: line.Canceller | None = None
        self._electrodes, self._bursts = Electrodes(rate, channels), Bursts(rate, channels)
        self._gates = {kind: Gate(rate, kind.gating) for kind in TRANSIENTS}
        self._first_blinks = FirstBlinks(rate)
        self._limiter = Limiter(rate, channels, primed=about_mean)
        self._resting: Baseline | None = None
        self._fade = max(round(_FADE_S * rate), _FEWEST_FADE_SAMPLES)
        self._choice, self._position = choice, 0
        self._fading: list[tuple[Choice, int]] = []  # earlier choices, and where each was given up
        self._state = model.artefacts
        self.adopt(model, renew=True)
        first, used = np.where(np.isfinite(first), first, model.mean), self._range > 0
        holds = bool(np.all((np.abs(first - model.mean) <= _NEAR * self._range)[used]))
        self._baseline = Baseline(rate, _MEMORY_S, np.where(holds & used, model.mean, first), holds)

    @property
    def idle(self) -> bool:
        """Nothing is being subtracted, not even in a fade."""
        return not (self._choice or self._fading)

    @property
    def repairing(self) -> np.ndarray:
        """The channels that have for some time been replaced by their prediction."""
        return np.flatnonzero(self._repairs(self._electrodes.out_for > _LASTING_S * self._rate))

    def adopt(self, model: Model, renew: bool = False) -> None:
        state, quiet = model.artefacts, model.artefacts.background
        renew |= state.looked_at is None or state.looked_at != self._state.looked_at
        self._state = state
        self._range = np.linalg.norm(model.standardised.mixing, axis=1)
        if quiet:
            self._range = np.maximum(self._range, quiet.spread) * (quiet.spread > 0)
        self._range *= model.unmixing.any(axis=0)
        if not renew:
            return
        self._canceller = line.Canceller(state.hum, self._rate, self._canceller) if state.hum else None
        transients = {kind: known for kind in TRANSIENTS if (known := getattr(state, kind.name))}
        spread = quiet.spread if quiet else self._range
        self._weights = reciprocal(spread)
        for kind, known in transients.items():
            self._gates[kind].adopt(known, self._weights)
        self._watching = [(kind.label, self._gates[kind]) for kind in transients]
        if quiet and not state.blink and self._first_blinks.expect(quiet, self._sensors):
            self._watching.insert(0, (eye.BLINK.label, self._first_blinks))
        self._repairable = self._sensors.scalp & (spread > 0) & bool(quiet)
        if quiet:
            # A blink is no fault of the electrodes that show it.
            peaks = [known.patterns / 3 for known in transients.values()]
            inverse = precision(quiet.broad + sum(peak.T @ peak for peak in peaks), LOAD * spread**2)
            self._bursts.adopt(quiet, self._sensors.head)
        else:
            inverse = np.diag(self._weights**2)
        self._electrodes.adopt(inverse, spread, self._repairable)

    def choose(self, choice: Choice) -> None:
        if not choice.same_as(self._choice):
            if not self._fading or self._fading[-1][1] < self._position:  # else it never met a sample
                self._fading.append((self._choice, self._position))
            self._choice = choice

    def subtract(self, samples: np.ndarray, energies: dict[str, float]) -> None:
        """Clean float64 `samples` in place. Add to `energies`: each class's, and under "" the input's."""
        centred, absent, levels = self._baseline.follow(samples, self._range)
        parts, predicted = self._measure(centred, absent, energies)
        sound = np.where(absent, predicted, centred - parts[CHANNEL_NOISE])
        if self._mean is not None:
            # A device that repeats a sample, as in a file's padding, has no dead channel.
            stalled = np.all(samples == np.vstack([self._last, samples[:-1]]), axis=1, keepdims=True)
            absent &= ~(stalled & np.isfinite(samples) & (self._range > 0))
            self._last = samples[-1].copy()
            sound = centred = np.where(absent, levels, samples) - self._mean
        elif self._resting or len(self._choice.filters):
            self._resting = self._resting or Baseline(self._rate, _COMPONENT_MEMORY_S, levels[0], False)
            sound = self._resting.follow(levels + sound, self._range)[0]
        total = _chosen(self._choice, parts, sound)
        for choice, ended in reversed(self._fading):
            share = np.minimum((self._position - ended + 1 + np.arange(len(samples))) / self._fade, 1)
            total += (1 - share[:, None]) * (_chosen(choice, parts, sound) - total)
        self._position += len(samples)
        self._fading = [each for each in self._fading if self._position - each[1] < self._fade]

        if absent.any() and (repairs := self._repairs(absent)).any():
            samples[repairs] = (levels + predicted - total)[repairs]
            energies[CHANNEL_NOISE] += np.sum(predicted[repairs] ** 2)
        self._limiter.limit(centred, total, absent, self._weights)
        samples -= total

    def _repairs(self, out: np.ndarray) -> np.ndarray:
        """Which of the channels that are `out` are to be predicted. At least half must be left for that."""
        out = out & self._repairable & (CHANNEL_NOISE in self._choice.classes)
        return out & (out.sum(axis=-1, keepdims=True) <= self._repairable.sum() / 2)

    def _measure(
        self, centred: np.ndarray, absent: np.ndarray, energies: dict[str, float]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each class's part of the samples, and the broad band with its faults and absences predicted."""
        parts, dehummed = {}, centred.copy()
        if self._canceller:
            parts[LINE] = self._canceller.take(dehummed, absent)
        predicted, parts[CHANNEL_NOISE] = self._electrodes.take(dehummed, absent)
        left = predicted.copy()
        if self._state.background and MUSCLE in self._choice.classes:
            # A muscle under one electrode looks like a fault of it, and must go even if faults are to stay.
            staying = parts[CHANNEL_NOISE] * (CHANNEL_NOISE not in self._choice.classes)
            parts[MUSCLE] = self._bursts.take(left + staying)
            left -= parts[MUSCLE] * (staying == 0)
        own = {label: np.vdot(part, part) for label, part in parts.items()}
        energies[""] += np.vdot(predicted, predicted) + own[CHANNEL_NOISE] + own.get(LINE, 0)
        for label, gate in self._watching:
            found, taken = gate.take(left)
            left -= taken
            parts[label] = parts.get(label, 0) + found
            own[label] = own.get(label, 0) + np.vdot(taken, taken)
        for label in self._choice.classes & own.keys():
            energies[label] += own[label]
        return parts, predicted


def _chosen(choice: Choice, parts: dict[str, np.ndarray], sound: np.ndarray) -> np.ndarray:
    """The chosen parts, plus the chosen components of what those leave of the `sound` samples."""
    total = np.zeros(sound.shape)
    for kind, part in parts.items():
        if kind in choice.classes and kind != CHANNEL_NOISE:
            total += part
    if len(choice.filters):
        total += (sound - total) @ choice.filters.T @ choice.patterns
    if CHANNEL_NOISE in choice.classes:
        total += parts[CHANNEL_NOISE]
    return total
