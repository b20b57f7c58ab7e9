"""Applies the latest model to samples."""

from collections.abc import Iterable

import numpy as np

from streamica.engine.removal import Removal
from streamica.records import Event, Model, StreamInfo


class Demixer:
    """Turns samples into sources, and into the input less the removed components."""

    def __init__(self, info: StreamInfo, remove: Iterable[int | str] = ()) -> None:
        self._info = info
        self.model: Model | None = None
        self.set_remove(remove)

    @property
    def removed(self) -> tuple[int, ...]:
        """The ids of the components now being removed."""
        return tuple(self.model.ids[row] for row in self._rows) if self.model else ()

    def set_remove(self, remove: Iterable[int | str]) -> None:
        """Change what is removed. After an `InputError`, nothing has changed."""
        self._removal = Removal.parse(self._info, remove)
        self._rows = self._removal.rows(self.model) if self.model else []

    def adopt(self, model: Model) -> list[Event]:
        """Use `model` from the next sample on. An event tells when other components are removed."""
        before = self.removed
        self.model, self._rows = model, self._removal.rows(model)
        if set(before) == set(self.removed):
            return []
        listed = ", ".join(map(str, self.removed)) or "none"
        return [Event("removing", model.valid_from, f"components now removed: {listed}")]

    def apply(self, samples: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """The sources (None before the first model) and the cleaned samples, as new float64 arrays."""
        cleaned = np.array(samples, dtype=np.float64)
        if self.model is None:
            return None, cleaned
        centred = cleaned - self.model.mean
        missing = ~np.isfinite(centred)
        centred[missing] = 0
        sources = centred @ self.model.unmixing.T
        if self._rows:
            cleaned -= sources[:, self._rows] @ self.model.mixing[:, self._rows].T
        if missing.any():
            sources[missing[:, self.model.unmixing.any(axis=0)].any(axis=1)] = np.nan
        return sources, cleaned
