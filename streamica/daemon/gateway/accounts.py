"""What has become of one stream's samples and refits."""

import math
import time

from streamica.daemon.gateway.backlog import Backlog
from streamica.daemon.messages import Progress
from streamica.wire import Fields

_LATE_S = 1.0
_OVERLOAD_MEMORY_S = 10.0


class Accounts:
    """Counts for the status message."""

    def __init__(self, sample_rate: float) -> None:
        self.last_offer = time.monotonic()
        self._sample_rate = sample_rate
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
        self._missing += gap if self._samples else 0  # a stream may begin at any index
        self._samples += samples
        if arrived is not None:
            self._lag_s = max(self._lag_s, time.monotonic() - arrived)

    def learnt(self, progress: Progress) -> None:
        self._refits += progress.solve_s is not None
        self._solve_s = progress.solve_s or self._solve_s
        self._skipped += progress.refits_skipped
        if progress.refits_skipped and self._refits:  # before the first, the solver may still be starting
            self._overloaded_at = time.monotonic()

    def adopted(self, position: int) -> None:
        if self._adopted_at is not None:
            self._refit_interval_s = (position - self._adopted_at) / self._sample_rate
        self._adopted_at = position

    def report(self, position: int, backlog: Backlog) -> Fields:
        """The figures since the start, but for `lag_s`, which is the worst since the last report."""
        now, lag_s, self._lag_s = time.monotonic(), self._lag_s, 0.0
        dropped, self._dropped = backlog.dropped_samples > self._dropped, backlog.dropped_samples
        if dropped or lag_s > _LATE_S or (backlog.lag_s > _OVERLOAD_MEMORY_S and self._refits):
            self._overloaded_at = now
        return {
            "samples": self._samples,
            "missing_samples": self._missing,
            "repeated_samples": self._repeated,
            "dropped_samples": self._dropped,
            "lag_s": lag_s,
            "learning_lag_s": backlog.lag_s,
            "idle_s": self.idle_s,
            "model_age_s": None
            if self._adopted_at is None
            else (position - self._adopted_at) / self._sample_rate,
            "solve_s": self._solve_s,
            "refit_interval_s": self._refit_interval_s,
            "refits": self._refits,
            "refits_skipped": self._skipped,
            "overloaded": now - self._overloaded_at < _OVERLOAD_MEMORY_S,
        }
