"""Which channels are carrying a signal."""

import numpy as np

from streamica.engine.events import EventLog
from streamica.ica.matching import unexplained_without_each
from streamica.ica.sample_checks import survey
from streamica.ica.whitening import Whitening
from streamica.records import StreamInfo
from streamica.roles import signal_mask

_ENOUGH = 32  # samples, to call a channel railed or a copy
_RAILED_SHARE = 0.2


class ChannelWatch:
    """Finds flat, missing, railed and duplicated channels, and sees them come back.

    A channel is `live` when it shows no fault, and `trusted` once it has been live for `settle` samples.
    """

    def __init__(self, info: StreamInfo, settle: int, events: EventLog) -> None:
        width = len(info.channels)
        self.signals = signal_mask(info)  # the others, such as counters and triggers, are never live
        self.live, self.trusted = self.signals.copy(), self.signals.copy()
        self.stall = max(_ENOUGH, round(info.sample_rate / 4))  # this many equal values are no signal
        self._settle = settle
        self._events = events
        self._last = np.full(width, np.nan)
        self._run = np.zeros(width)
        self._wait = np.zeros(width)
        self._hold = np.ones(width)  # how long a value usually lasts: slow sensors repeat theirs
        self._usual = True
        self._others = np.flatnonzero(~self.signals)
        self._all_well = np.outer(
            [0, -1, 0], 1 + self._others
        )  # what the survey would say, with no two alike

    def inspect(self, samples: np.ndarray, whitening: Whitening | None) -> None:
        """Update `live` and `trusted`."""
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
        if flat[self.signals].all():  # the device has stalled, which is no channel's fault
            return
        copied = self._copies(samples, energy * ~flat, whitening) if copies else np.zeros_like(flat)
        was_trusted, self.live = self.trusted, self.signals & ~(flat | railed | copied)
        self._wait = np.where(self.live, self._wait - length, self._settle)
        self.trusted = self._wait <= 0
        self._usual = bool((self.trusted == self.signals).all())
        absent = flat & ~np.isfinite(samples[-1])
        faults = {"not finite": absent, "flat or railed": flat & ~absent, "railed": railed, "a copy": copied}
        for fault, channels in faults.items():
            if (lost := np.flatnonzero(channels & was_trusted)).size:
                self._events.tell("channel_lost", f"left out, being {fault}: {{}}", lost)
        if (back := np.flatnonzero(self.trusted & ~was_trusted)).size:
            self._events.tell("channel_back", "carrying a signal again: {}", back)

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
