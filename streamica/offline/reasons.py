"""Why a component is removed, and the option that would remove or keep it, in words for the report."""

import csv
import io
import shlex
from collections.abc import Sequence

import numpy as np

from streamica.artefacts.removal import (
    CHANNEL_NOISE,
    CLASSES,
    EYE,
    HEART,
    LINE,
    MUSCLE,
    Removal,
    variance_shares,
)
from streamica.offline.derived import removed_rows, source_name
from streamica.records import Model, StreamInfo

Entry = int | str
_EVIDENCE = {
    EYE: "It is the main carrier of the blinks or of eye movements",
    HEART: "It is the main carrier of the heartbeat",
    LINE: "Much of it is mains hum",
    MUSCLE: "Much of it is bursts in the band of muscle",
    CHANNEL_NOISE: "It lies almost wholly in one channel, and is far above that channel's background",
}


class Reasons:
    def __init__(self, info: StreamInfo, model: Model, remove: Sequence[Entry]) -> None:
        self._info, self._model, self._remove = info, model, list(remove)
        singles: list[Entry] = []
        for entry in remove:  # "all" is spelt out, since a component is kept by dropping one class
            singles += sorted(Removal.parse(info, [entry]).classes, key=CLASSES.index) or (entry,)
        self._rows = {entry: removed_rows(info, model, [entry]) for entry in singles}

    def why(self, row: int) -> str:
        """Empty for a component that stays."""
        return " ".join(self._because(entry, row) for entry, rows in self._rows.items() if row in rows)

    def option(self, row: int) -> str:
        """The whole option that removes this component as well, or keeps it. Empty if nothing else goes."""
        others = [entry for entry, rows in self._rows.items() if row not in rows]
        if len(others) < len(self._rows):
            return _option(others)
        if self._model.labels and (label := self._model.labels[row]):
            return _option([*self._remove, label])  # by its id, any brain activity in it would go too
        id_ = self._model.ids[row]
        return _option([*self._remove, source_name(id_) if str(id_) in self._info.channels else id_])

    def _because(self, entry: Entry, row: int) -> str:
        model, removal = self._model, Removal.parse(self._info, [entry])
        if removal.ids:
            return "You named it, so it goes whole."
        if removal.classes and model.ids[row] in model.artefacts.covered:
            return f"{_EVIDENCE[str(entry)]}. Only the artefact goes, not the whole component."
        eog = [channel for channel, kind in enumerate(self._info.types) if kind == "eog"]
        shares = {channel: variance_shares(model, channel)[row] for channel in removal.references or eog}
        if not shares:
            return f"It is labelled {entry}, and goes whole."
        channel = list(shares)[np.argmax(list(shares.values()))]
        return f"It explains {100 * shares[channel]:.0f} % of {model.channels[channel]}, so it goes whole."


def _option(entries: Sequence[Entry]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(entries)
    return f"--remove {shlex.quote(text.getvalue())}" if entries else ""
