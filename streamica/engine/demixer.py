"""Applies the latest model to samples."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from math import exp, isfinite, log10

import numpy as np

from streamica.artefacts.cleaner import Choice, Cleaner
from streamica.artefacts.removal import CLASSES, Removal
from streamica.records import Event, Model, StreamInfo

_LATELY_S = 60.0


class Demixer:
    """Turns samples into sources, and into the input less what is to be removed."""

    def __init__(self, info: StreamInfo, remove: Iterable[int | str] = (), about_mean: bool = False) -> None:
        """With `about_mean`, components go whole, about the model's mean. Otherwise their drift stays."""
        self.model: Model | None = None
        self.published: Model | None = None  # the same, with `altered_db` as it stood when the model came
        self.removed: tuple[int, ...] = ()  # the ids of the components now being removed
        self._info, self._about_mean = info, about_mean
        self._energies = defaultdict[str, float](float)  # that each class took out, and under "" the input's
        self._announced: set[int] = set()
        self._repairing: set[int] = set()
        self._choice = self._nothing = Choice(frozenset(), *np.zeros((2, 0, len(info.channels))))
        self._cleaner: Cleaner | None = None
        self._begun = False
        self.set_remove(remove)

    @property
    def altered_db(self) -> dict[str, float | None]:
        """For each class asked for, the power lately taken out over the input's. None if none was."""
        energies = self._energies
        return {
            kind: round(10 * log10(energies[kind] / energies[""]), 1) if energies.get(kind) else None
            for kind in CLASSES
            if kind in self._removal.classes
        }

    def set_remove(self, remove: Iterable[int | str]) -> None:
        """Change what is removed. After an `InputError`, nothing has changed."""
        self._removal = Removal.parse(self._info, remove)
        if self.model:
            self._choose(self.model)

    def adopt(self, model: Model) -> list[Event]:
        """Use `model` from the next sample on. Events tell what is now removed or repaired."""
        if self._cleaner and self.model:
            passed_s = max(model.valid_from - self.model.valid_from, 0) / self._info.sample_rate
            for kind in self._energies:
                self._energies[kind] *= exp(-min(passed_s / _LATELY_S, 1))
            self._cleaner.adopt(model)
        self.model, altered_db = model, self.altered_db
        self.published = model if altered_db == model.altered_db else replace(model, altered_db=altered_db)
        self._weights = np.ascontiguousarray(model.unmixing.T, dtype=np.float64)
        self._offset = model.mean @ self._weights
        self._choose(model)
        return self.take_events(model.valid_from)

    def take_events(self, sample: int) -> list[Event]:
        """What has changed since the last call, as events at the index `sample`."""
        events = []
        if self._announced != set(self.removed):
            self._announced = set(self.removed)
            labels = dict(zip(self.model.ids, self.model.labels, strict=False)) if self.model else {}
            listed = ", ".join(
                f"IC {id_} ({labels.get(id_, '')})".removesuffix(" ()") for id_ in self.removed
            )
            message = f"now removing {listed}" if listed else "no component is being removed now"
            events.append(Event("removing", sample, message))
        repairing = set(self._cleaner.repairing.tolist()) if self._cleaner else set()
        if self._repairing != repairing:
            self._repairing = repairing
            names = tuple(self._info.channels[channel] for channel in sorted(repairing))
            message = f"now predicting {', '.join(names) or 'no channel'} from the others"
            events.append(Event("repairing", sample, message, names))
        return events

    def apply(self, samples: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """The sources (None before the first model) and the cleaned samples, as new float64 arrays.

        Sources are NaN where a channel that the model uses is not finite. Unless it is repaired, such a value
        stays as it is in the cleaned samples, and the other channels are still cleaned.
        """
        if self.model is None:
            return None, self.clean(samples)
        samples = np.ascontiguousarray(samples, np.float64)
        finite = isfinite(np.vdot(samples, samples))
        sources = samples.dot(self._weights) if finite else self._demix_with_holes(samples)
        sources -= self._offset
        return sources, self.clean(samples)

    def clean(self, samples: np.ndarray) -> np.ndarray:
        """The cleaned samples alone."""
        cleaned = np.array(samples, dtype=np.float64, order="C")
        if not len(cleaned):
            return cleaned
        if self._cleaner is None and self._choice and self.model:
            first = self._nothing if self._begun else self._choice  # in a running stream it fades in
            self._cleaner = Cleaner(self._info, self.model, first, cleaned[0], self._about_mean)
            self._cleaner.choose(self._choice)
        self._begun = True
        if self._cleaner:
            self._cleaner.subtract(cleaned, self._energies)
            if self._cleaner.idle:
                self._cleaner = None
        return cleaned

    def restart(self) -> None:
        """Forget the samples so far, because the next do not follow them."""
        self._cleaner, self._begun = None, False

    def _demix_with_holes(self, samples: np.ndarray) -> np.ndarray:
        holes = ~np.isfinite(samples)
        sources = np.where(holes, 0, samples) @ self._weights
        sources[holes[:, self._weights.any(axis=1)].any(axis=1)] = np.nan
        return sources

    def _choose(self, model: Model) -> None:
        if not (self._choice or any(vars(self._removal).values())):
            return
        labelled, whole = self._removal.rows(model, self.removed)
        self.removed = tuple(model.ids[row] for row in sorted({*labelled, *whole}))
        self._choice = Choice(self._removal.classes, model.unmixing[whole], model.mixing[:, whole].T)
        if self._cleaner:
            self._cleaner.choose(self._choice)
