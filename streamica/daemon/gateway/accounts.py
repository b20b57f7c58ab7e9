"""What has become of one stream's samples and refits."""

import math
import time

from streamica.daemon.messages import Progress
from streamica.engine.events import EventLog
from streamica.records import Event, StreamInfo
from streamica.wire import Fields

_LATE_S = 1.0
_OVERLOAD_MEMORY_S = 10.0


class Accounts:
    """Counts for the status message, and events that say why samples were not learnt from."""

    def __init__(self, info: StreamInfo) -> None:
        self.last_offer = time.monotonic()
        self._sample_rate = info.sample_rate
        self._reports = EventLog(info)
        self._samples = self._missing = self._repeated = self._refits = self._skipped = self._dropped = 0
        self._lag_s = 0.0
        self._solve_s: float | None = None
        self._refit_interval_s: float | None = None
        self._adopted_at: int | None = None
        self._overloaded_at = -math.inf

    @property
    def idle_s(self) -> float:
        return time.monotonic() - self.last_offer

    def offered(self, now: float, repeated: int) -> None:
        self.last_offer = now
        self._repeated += repeated

    def taken(self, samples: int, gap: int, arrived: float | None) -> None:
        if gap and self._samples:  # a stream may begin at any index
            self._missing += gap
            self._reports.count("gap", gap)
        self._samples += samples
        if arrived is not None:
            self._lag_s = max(self._lag_s, time.monotonic() - arrived)

    def dropped(self, samples: int) -> None:
        self._dropped += samples
        self._reports.count("dropped", samples)
        self._overloaded_at = time.monotonic()

    def learnt(self, progress: Progress) -> None:
        self._refits += progress.solve_s is not None
        self._solve_s = progress.solve_s or self._solve_s
        self._skipped += progress.refits_skipped
        if progress.refits_skipped and self._refits:  # before the first, the solver may still be starting
            self._overloaded_at = time.monotonic()

    def adopted(self, position: int) -> None:
        self._refit_interval_s = self._model_age_s(position)
        self._adopted_at = position

    def take_events(self, position: int) -> list[Event]:
        self._reports.sample = position
        return self._reports.take()

    def report(self, position: int, learning_lag_s: float) -> Fields:
        """The figures since the start, but for `lag_s`, which is the worst since the last report."""
        now, lag_s, self._lag_s = time.monotonic(), self._lag_s, 0.0
        if lag_s > _LATE_S or (learning_lag_s > _OVERLOAD_MEMORY_S and self._refits):
            self._overloaded_at = now
        return {
            "samples": self._samples,
            "missing_samples": self._missing,
            "repeated_samples": self._repeated,
            "dropped_samples": self._dropped,
            "lag_s": lag_s,
            "learning_lag_s": learning_lag_s,
            "idle_s": self.idle_s,
            "model_age_s": self._model_age_s(position),
            "solve_s": self._solve_s,
            "refit_interval_s": self._refit_interval_s,
            "refits": self._refits,
            "refits_skipped": self._skipped,
            "overloaded": now - self._overloaded_at < _OVERLOAD_MEMORY_S,
        }

    def _model_age_s(self, position: int) -> float | None:
        return None if self._adopted_at is None else (position - self._adopted_at) / self._sample_rate
