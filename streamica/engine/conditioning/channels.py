"""Which channels are carrying a signal."""

from collections.abc import Sequence

import numpy as np

from streamica.engine.conditioning.sample_checks import survey
from streamica.engine.events import EventLog
from streamica.errors import InputError
from streamica.ica.matching import unexplained_without_each
from streamica.ica.whitening import Whitening
from streamica.records import StreamInfo
from streamica.records.channels import ChannelStatus, named
from streamica.roles import signal_mask

_ENOUGH = 32  # samples, to call a channel railed or a copy
_RAILED_SHARE = 0.2
_FAULTS = {"missing": "not finite", "flat": "flat or railed", "railed": "railed", "copy": "a copy"}


def first_statuses(info: StreamInfo, bads: Sequence[str]) -> tuple[ChannelStatus, ...]:
    """As far as they are known before any sample. Raises `InputError` if `bads` do not suit the stream."""
    statuses = np.where(signal_mask(info), np.where(named(bads, info.channels), "bad", "ok"), "passthrough")
    if "ok" not in statuses:
        raise InputError("bads names every signal channel, which leaves nothing to separate. Name fewer.")
    return tuple(statuses.tolist())


class ChannelWatch:
    """Finds flat, missing, railed and duplicated channels, and sees them come back.

    A channel is `live` when it shows no fault, and `trusted` once it has been live for `settle` samples.
    """

    def __init__(self, info: StreamInfo, bads: Sequence[str], settle: int, events: EventLog) -> None:
        width, self._info = len(info.channels), info
        self.statuses = first_statuses(info, bads)
        self._watch_only(self.statuses)
        self.live, self.trusted = self._watched.copy(), self._watched.copy()
        self.stall = max(_ENOUGH, round(info.sample_rate / 4))  # this many equal values are no signal
        self._settle = settle
        self._events = events
        self._last = np.full(width, np.nan)
        self._run = np.zeros(width)
        self._wait = np.zeros(width)
        self._hold = np.ones(width)  # how long a value usually lasts: slow sensors repeat theirs
        self._usual = True

    def set_bads(self, bads: Sequence[str]) -> None:
        """Leave these channels out from the next samples on, and no others."""
        self._watch_only(first_statuses(self._info, bads))
        self._usual = False

    def inspect(self, samples: np.ndarray, whitening: Whitening | None) -> None:
        """Update `live`, `trusted` and `statuses`."""
        found, length = survey(samples, self._last, self._run, self._hold), len(samples)
        found[:, self._others] = self._all_well
        runs, energies, pins = found.tolist()  # faster than arrays at the usual verdict, that all is well
        copies = length >= _ENOUGH and len(set(energies)) < len(energies)
        if self._usual and not copies and max(runs) < 8 and max(pins) < _RAILED_SHARE * length:
            return
        longest, energy, pinned = found
        flat = longest >= np.maximum(self.stall, 20 * self._hold)
        railed = (pinned > _RAILED_SHARE * length) & ~flat
        railed &= (length >= _ENOUGH) & (self._hold < 1.5)
        if flat[self._watched].all():  # the device has stalled, which is no channel's fault
            return
        copied = self._copies(samples, energy * ~flat, whitening) if copies else np.zeros_like(flat)
        was_trusted, self.live = self.trusted, self._watched & ~(flat | railed | copied)
        self._wait = np.where(self.live, self._wait - length, self._settle)
        self.trusted = self._wait <= 0
        self._usual = bool((self.trusted == self._watched).all())
        absent = flat & ~np.isfinite(samples[-1])
        # A channel that has come back keeps its status until it has settled.
        statuses = np.where(self._watched & ~self.trusted, self.statuses, self._first_statuses).astype(object)
        for fault, channels in zip(_FAULTS, (absent, flat & ~absent, railed, copied), strict=True):
            statuses[channels] = fault
            if (lost := np.flatnonzero(channels & was_trusted)).size:
                self._events.tell("channel_lost", f"left out, being {_FAULTS[fault]}: {{}}", lost)
        self.statuses = tuple(statuses.tolist())
        if (back := np.flatnonzero(self.trusted & ~was_trusted)).size:
            self._events.tell("channel_back", "carrying a signal again: {}", back)

    def _watch_only(self, statuses: tuple[ChannelStatus, ...]) -> None:
        """Bad channels, counters and triggers are never live."""
        self._first_statuses, self._watched = statuses, np.equal(statuses, "ok")
        self._others = np.flatnonzero(~self._watched)
        # What the survey would say of them if all were well, with no two alike.
        self._all_well = np.outer([0, -1, 0], 1 + self._others)

    def _copies(self, samples: np.ndarray, energy: np.ndarray, whitening: Whitening | None) -> np.ndarray:
        """Of each set of equal channels, all but the one that still agrees with the rest."""
        blame = np.arange(len(energy)) + len(energy) * ~self.trusted
        steps = np.nan_to_num(np.diff(samples, axis=0))
        if whitening and self._usual:
            rows = whitening.all_rows
            white = steps @ rows.T
            blame = -unexplained_without_each(white.T @ white, rows)
        copied, originals = np.zeros(len(energy), bool), dict[float, int]()
        for channel in np.argsort(blame, kind="stable"):
            original = originals.setdefault(energy[channel], channel)
            copied[channel] = original != channel and np.array_equal(steps[:, original], steps[:, channel])
        return copied & (energy > 0)
