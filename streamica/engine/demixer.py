"""Applies the latest model to samples."""

from collections.abc import Iterable
from math import isfinite

import numpy as np

from streamica.artefacts.baseline import History
from streamica.artefacts.blink_filter import BlinkFilter
from streamica.artefacts.cleaning import Artefacts, Cleaner
from streamica.artefacts.removal import EYE, Removal
from streamica.records import Event, Model, StreamInfo

_WORTH_A_FILTER = 0.25


class Demixer:
    """Turns samples into sources, and into the input less the removed components."""

    def __init__(self, info: StreamInfo, remove: Iterable[int | str] = ()) -> None:
        self.model: Model | None = None
        self.removed: tuple[int, ...] = ()  # the ids of the components now being removed
        self._info = info
        self._announced: set[int] = set()
        self._artefacts: Artefacts | None = None
        self._cleaner: Cleaner | None = None
        self._begun = False
        self.set_remove(remove)

    def set_remove(self, remove: Iterable[int | str]) -> None:
        """Change what is removed. After an `InputError`, nothing has changed."""
        self._removal = Removal.parse(self._info, remove)
        self._asked = any(vars(self._removal).values())
        if self.model:
            self._choose(self.model)

    def adopt(self, model: Model) -> list[Event]:
        """Use `model` from the next sample on. An event tells when other components are removed."""
        self.model = model
        self._weights = np.ascontiguousarray(model.unmixing.T, dtype=np.float64)
        self._offset = model.mean @ self._weights
        self._choose(model)
        if self._announced == set(self.removed):
            return []
        self._announced = set(self.removed)
        listed = ", ".join(map(str, self.removed)) or "none"
        return [Event("removing", model.valid_from, f"components now removed: {listed}")]

    def apply(self, samples: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """The sources (None before the first model) and the cleaned samples, as new float64 arrays.

        Sources are NaN where a channel that the model uses is not finite. Such a value stays as it is in
        the cleaned samples, and the other channels are still cleaned.
        """
        cleaned = np.array(samples, dtype=np.float64, order="C")
        begun, self._begun = self._begun, self._begun or len(cleaned) > 0
        if self.model is None:
            return None, cleaned
        finite = isfinite(np.vdot(cleaned, cleaned))
        sources = cleaned.dot(self._weights) if finite else self._demix_with_holes(cleaned)
        sources -= self._offset
        if self._cleaner is None and self._asked and len(cleaned):
            # Started before there is anything to subtract, so that the first artefact has a baseline.
            history = History(self._info.sample_rate, cleaned[0], self.model.mean)
            self._cleaner = Cleaner(history, self._info.sample_rate, None if begun else self._artefacts)
            self._cleaner.change(self._artefacts)
        if self._cleaner:
            self._cleaner.subtract(cleaned, finite)
            if not self._asked and self._cleaner.idle:
                self._cleaner = None
        return sources, cleaned

    def _demix_with_holes(self, samples: np.ndarray) -> np.ndarray:
        holes = ~np.isfinite(samples)
        sources = np.where(holes, 0, samples) @ self._weights
        sources[holes[:, self._weights.any(axis=1)].any(axis=1)] = np.nan
        return sources

    def _choose(self, model: Model) -> None:
        if not (self._asked or self.removed or self._artefacts):
            return
        rows = self._removal.rows(model, self.removed)
        self.removed = tuple(model.ids[row] for row in rows)
        eye = BlinkFilter.of(model) if EYE in self._removal.classes else None
        if not (rows or eye or self._artefacts):
            return
        if eye and int(eye.component) not in self._removal.ids:
            # The blink filter stands in for the blink's component, which holds only part of it.
            rows = [row for row in rows if model.ids[row] != eye.component]
        filters, patterns = model.unmixing[rows].T, model.mixing[:, rows].T
        # The blink filter deals with the share of a blink that the other components leave, if any.
        left = 1 - (eye.pattern @ filters) @ (patterns @ eye.weights) if eye else 0.0
        if eye and left > _WORTH_A_FILTER:
            weights = (eye.weights - filters @ (patterns @ eye.weights)) / (left * eye.rest)
            pattern = (eye.pattern - (eye.pattern @ filters) @ patterns) * eye.rest
            filters, patterns = np.column_stack([filters, weights]), np.vstack([patterns, pattern])
            self._artefacts = Artefacts(filters, patterns, eye.taps, 1 / float(eye.rest))
        else:
            self._artefacts = Artefacts(filters, patterns) if rows else None
        if self._cleaner:
            self._cleaner.change(self._artefacts)
