"""Channels by name, and what can be the matter with one."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from streamica.errors import InputError

# From "bad" to "copy", the channel is left out of learning. Counters and triggers pass through.
ChannelStatus = Literal["ok", "passthrough", "bad", "flat", "missing", "railed", "copy", "noisy", "popping"]
LOST = ("flat", "missing", "railed", "copy")


def places(wanted: Sequence[str], channels: Sequence[str]) -> list[int | None]:
    """Where each name is among `channels`. Case, padding dots and "EEG " count only to tell two apart."""
    if tuple(wanted) == tuple(channels):
        return list(range(len(channels)))
    exact = {name: place for place, name in enumerate(channels)}
    taken = set(wanted)
    loose: dict[str, int | None] = {}
    for place, name in enumerate(channels):
        if name not in taken:
            loose[_plain(name)] = None if _plain(name) in loose else place
    return [exact[name] if name in exact else loose.pop(_plain(name), None) for name in wanted]


def named(wanted: Sequence[str], channels: Sequence[str]) -> np.ndarray:
    """The mask of these channels. Raises `InputError` for a name that is not there."""
    mask = np.zeros(len(channels), bool)
    for name in wanted:
        if (place := places([name], channels)[0]) is None:
            raise InputError(f"there is no channel {name!r}. The channels are {listed(channels)}.")
        mask[place] = True
    return mask


def faults(channels: Sequence[str], statuses: Sequence[ChannelStatus]) -> dict[str, ChannelStatus]:
    """The status of each channel that is not as it should be. Old models have no statuses."""
    pairs = zip(channels, statuses, strict=False)
    return {name: status for name, status in pairs if status not in ("ok", "passthrough")}


def listed(names: Sequence[str], most: int = 40) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def _plain(name: str) -> str:
    return name.casefold().removeprefix("eeg ").strip(". ")
