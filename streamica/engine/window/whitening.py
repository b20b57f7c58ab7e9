"""A recent whitening of the window. Outliers are judged by it, and M's frame follows it."""

import numpy as np

from streamica.engine.conditioning.conditioner import Conditioner
from streamica.engine.window.slabs import Slab, Window
from streamica.ica.whitening import Whitening, whiten_covariance

_GROWTH, _PROOF = 1 / 12, 1.5  # in windows
_ACTIVE = 0.05  # as a share of the whole window's variance
_COLLAPSE = 10.0  # as a ratio of variances


class SlidingWhitening:
    """Whitens the channels in use, to the rank that their precision supports."""

    def __init__(self, window: Window, conditioner: Conditioner) -> None:
        self.latest: Whitening | None = None  # over all channels
        self.variances = np.full(window.channels, np.inf)  # finite for the channels in use
        self._window, self._conditioner = window, conditioner
        self._oldest: Slab | None = None  # with `_taken`, the window as it was last whitened
        self._taken = 0
        self._rank_held_at = 0  # when the latest samples last showed no more directions than were kept

    @property
    def due(self) -> bool:
        """Whether the window has moved on enough to matter."""
        window = self._window
        grown = window.taken - self._taken > _GROWTH * window.count
        return not self.latest or grown or window.slabs[0] is not self._oldest

    def renew(self, used: np.ndarray) -> Whitening:
        centre, covariance = self._window.mean_and_covariance()
        variances = covariance.diagonal()
        sizes = np.abs(self._conditioner.raw_mean) + np.sqrt(np.abs(variances))
        rounding = sizes * np.finfo(np.float32 if self._conditioner.single_precision else np.float64).eps
        moments = centre[used], covariance[used][:, used], rounding[used]
        whitening = whiten_covariance(*moments, len(self.latest.whitener) if self.latest else None)
        # A faint new direction is left out as the trace of glitches, unless it stays active past a window.
        fullest = whiten_covariance(*moments) if len(whitening.remainder) else whitening
        if not self._active(fullest.whitener[len(whitening.whitener) :], used):
            self._rank_held_at = self._window.taken
        elif self._window.taken - self._rank_held_at > _PROOF * self._window.count:
            whitening = fullest
        self.latest = whitening if used.all() else whitening.spread_over(used, centre)
        self.variances = np.where(used & (variances > 0), variances, np.inf)
        self._taken, self._oldest = self._window.taken, self._window.slabs[0]
        return self.latest

    def _active(self, rows: np.ndarray, used: np.ndarray) -> bool:
        """Whether the latest slab's worth of samples has its part in any of these white directions."""
        if not len(rows):
            return False
        latest = self._window.latest(self._window.slab_length)[:, used]
        return bool(((latest - latest[0]) @ rows.T).var(axis=0).max() > _ACTIVE)


def out_of_reach(before: Whitening, now: Whitening) -> bool:
    """Whether the rank has changed, or a direction has all but emptied, as when a transient leaves."""
    shrunk = now.whitener @ before.dewhitener
    collapsed = np.vdot(shrunk, shrunk) > 1.2 * len(shrunk) + _COLLAPSE
    return len(now.whitener) != len(before.whitener) or bool(collapsed)
