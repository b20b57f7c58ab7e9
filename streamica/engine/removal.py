"""What the entries of `remove` mean: component ids, classes of artefact and reference channels."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from numbers import Integral

import numpy as np

from streamica.errors import InputError, import_extra
from streamica.records import Model, StreamInfo

EYE = "eye"
ICLABEL_CLASSES = ("muscle", "heart", "line", "channel_noise")
_REFERENCE_SHARE = 0.25  # of the reference's variance, so a correlation of 0.5


@dataclass(frozen=True)
class Removal:
    """The entries of `remove`, sorted by kind."""

    ids: frozenset[int]
    classes: frozenset[str]
    references: frozenset[int]  # channel indices

    @classmethod
    def parse(cls, info: StreamInfo, remove: Iterable[int | str]) -> "Removal":
        """Raises `InputError` for an entry that means nothing for this stream."""
        ids, classes, references = set(), set(), set()
        for entry in [remove] if isinstance(remove, str) else remove:
            if entry == EYE or entry in ICLABEL_CLASSES:
                classes.add(str(entry))
            elif isinstance(entry, str) and entry in info.channels:
                references.add(info.channels.index(entry))
            elif isinstance(entry, Integral | str) and str(entry).isdecimal():
                ids.add(int(entry))
            else:
                raise InputError(
                    f"cannot remove {entry!r}. Give a component id, a channel's name or one of: "
                    f"{', '.join((EYE, *ICLABEL_CLASSES))}."
                )
        if classes - {EYE} and find_spec("mne_icalabel") is None:
            import_extra("mne_icalabel", "iclabel", f"removing {min(classes - {EYE})}")
        return cls(frozenset(ids), frozenset(classes), frozenset(references))

    def rows(self, model: Model) -> list[int]:
        """The rows of `model` that are to go."""
        rows = {row for row, id_ in enumerate(model.ids) if id_ in self.ids}
        rows |= {row for row, label in enumerate(model.labels) if label in self.classes}
        for channel in self.references:
            power = model.mixing[channel] ** 2
            rows.update(np.flatnonzero(power > _REFERENCE_SHARE * power.sum()).tolist())
        return sorted(rows)
