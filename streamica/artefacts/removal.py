"""What the entries of `remove` mean: component ids, classes of artefact and reference channels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from streamica.artefacts import iclabel
from streamica.errors import InputError
from streamica.records import Model, StreamInfo

EYE = "eye"
_CHANNEL = "channel:"  # marks a name as a channel's, where it could be read as something else
_REFERENCE_SHARE = 0.25  # of the reference's variance, so a correlation of 0.5; half of it to stay removed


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
            id_ = component_id(entry)
            if entry in (EYE, *iclabel.CLASSES):
                classes.add(str(entry))
            elif id_ is not None and entry in info.channels:
                other = f"IC{id_}" if str(entry).isdecimal() else id_
                raise InputError(
                    f"{entry!r} is ambiguous, because a channel has that name. Write {other} for the "
                    f"component, or {_CHANNEL}{entry} to use the channel as a reference."
                )
            elif id_ is not None:
                ids.add(id_)
            elif isinstance(entry, str) and entry.removeprefix(_CHANNEL) in info.channels:
                references.add(info.channels.index(entry.removeprefix(_CHANNEL)))
            else:
                raise InputError(
                    f"cannot remove {entry!r}. Give a component id, a channel's name or one of: "
                    f"{', '.join((EYE, *iclabel.CLASSES))}."
                )
        if classes - {EYE}:
            iclabel.check(info, f"removing {min(classes - {EYE})}")
        return cls(frozenset(ids), frozenset(classes), frozenset(references))

    def rows(self, model: Model, removed: tuple[int, ...]) -> list[int]:
        """The rows of `model` that are to go, when the ids in `removed` have been going so far."""
        rows = {row for row, id_ in enumerate(model.ids) if id_ in self.ids}
        rows |= {row for row, label in enumerate(model.labels) if label in self.classes}
        for channel in self.references:
            needed = np.where(np.isin(model.ids, removed), _REFERENCE_SHARE / 2, _REFERENCE_SHARE)
            rows.update(np.flatnonzero(variance_shares(model, channel) > needed).tolist())
        return sorted(rows)


def component_id(entry: object) -> int | None:
    """The id that an entry such as 3, "3" or "IC3" gives, if it gives one."""
    match = isinstance(entry, Integral | str) and re.fullmatch(r"(?:IC)?([0-9]{1,18})", str(entry), re.I)
    return int(match[1]) if match else None


def variance_shares(model: Model, channel: int) -> np.ndarray:
    """The share of a channel's variance that each component explains: their squared correlation."""
    power = model.mixing[channel] ** 2
    return power / (power.sum() or 1)
