"""What the entries of `remove` mean: component ids, classes of artefact and reference channels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from streamica.errors import InputError
from streamica.records import Model, StreamInfo

CLASSES = EYE, MUSCLE, HEART, LINE, CHANNEL_NOISE = "eye", "muscle", "heart", "line", "channel_noise"
_ALL = "all"
CHANNEL = "channel:"  # marks a name as a channel's, where it could be read as something else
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
        ids, classes, references = set[int](), set[str](), set[int]()
        for entry in [remove] if isinstance(remove, str) else remove:
            id_ = component_id(entry)
            if entry in (*CLASSES, _ALL):
                classes.update(CLASSES if entry == _ALL else [str(entry)])
            elif id_ is not None and entry in info.channels:
                other = f"IC{id_}" if str(entry).isdecimal() else id_
                raise InputError(
                    f"{entry!r} is ambiguous, because a channel has that name. Write {other} for the "
                    f"component, or {CHANNEL}{entry} to use the channel as a reference."
                )
            elif id_ is not None:
                ids.add(id_)
            elif isinstance(entry, str) and entry.removeprefix(CHANNEL) in info.channels:
                references.add(info.channels.index(entry.removeprefix(CHANNEL)))
            else:
                raise InputError(
                    f"cannot remove {entry!r}. Give a component id, a channel's name or one of: "
                    f"{', '.join((*CLASSES, _ALL))}."
                )
        return cls(frozenset(ids), frozenset(classes), frozenset(references))

    def rows(self, model: Model, removed: tuple[int, ...]) -> tuple[list[int], list[int]]:
        """The rows of `model` in the classes, and those to go whole, given the ids `removed` so far."""
        labelled = [row for row, label in enumerate(model.labels) if label in self.classes]
        rows = {row for row, id_ in enumerate(model.ids) if id_ in self.ids}
        rows |= {row for row in labelled if model.ids[row] not in model.artefacts.covered}
        for channel in self.references:
            needed = np.where(np.isin(model.ids, removed), _REFERENCE_SHARE / 2, _REFERENCE_SHARE)
            rows.update(np.flatnonzero(variance_shares(model, channel) > needed).tolist())
        return labelled, sorted(rows)


def component_id(entry: object) -> int | None:
    """The id that an entry such as 3, "3" or "IC3" gives, if it gives one."""
    match = isinstance(entry, Integral | str) and re.fullmatch(r"(?:IC)?([0-9]{1,18})", str(entry), re.I)
    return int(match[1]) if match else None


def variance_shares(model: Model, channel: int) -> np.ndarray:
    """The share of a channel's variance that each component explains: their squared correlation."""
    power = model.standardised.mixing[channel] ** 2
    return power / (power.sum() or 1)
