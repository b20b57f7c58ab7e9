"""A recent whitening of the window. Outliers are judged by it, and M's frame follows it."""

import numpy as np

from streamica.engine.conditioning.conditioner import Conditioner
from streamica.engine.window.slabs import Window
from streamica.ica.rank import EXCERPT, keep_sources
from streamica.ica.whitening import Whitening, whiten_covariance
from streamica.settings import Settings

_GROWTH, _PROOF = 1 / 6, 1.5  # in windows
_ACTIVE = 0.05  # as a share of the whole window's variance
_COLLAPSE = 10.0  # as a ratio of variances


class SlidingWhitening:
    """Whitens the channels in use, and keeps the directions that hold sources."""

    def __init__(self, window: Window, conditioner: Conditioner, settings: Settings) -> None:
        self.latest: Whitening | None = None  # over all channels
        self.variances = np.full(window.channels, np.inf)  # finite for the channels in use
        self._window, self._conditioner = window, conditioner
        self._wanted, self._as_published = settings.n_components, settings.as_published
        self._resolved: int | None = None  # how many directions were more than floating-point error
        self._taken = 0  # by the window, when it was last whitened
        self._rank_held_at = 0  # when the latest samples last showed no more directions than were kept

    def is_due(self, slab_has_left: bool) -> bool:
        """Whether the window has moved on enough to matter."""
        window, latest = self._window, self.latest
        if not latest or window.taken - self._taken > _GROWTH * window.count:
            return True
        if not slab_has_left:
            return False
        misfit = latest.whitener @ window.mean_and_covariance()[1] @ latest.whitener.T - np.eye(
            len(latest.whitener)
        )
        return bool(np.vdot(misfit, misfit) > 1 / 4)  # as when a direction has lost half of its variance

    def renew(self, used: np.ndarray, recount: bool) -> Whitening:
        """Directions that are kept now are found to be noise only on a `recount`."""
        centre, covariance = self._window.mean_and_covariance()
        variances = covariance.diagonal()
        sizes = np.abs(self._conditioner.raw_mean) + np.sqrt(np.abs(variances))
        rounding = sizes * np.finfo(np.float32 if self._conditioner.single_precision else np.float64).eps
        moments = centre[used], covariance[used][:, used], rounding[used]
        whitening = whiten_covariance(*moments, self._resolved if self.latest else None)
        # A faint new direction is left out as the trace of glitches, unless it stays active past a window.
        fullest = whiten_covariance(*moments) if len(whitening.remainder) else whitening
        if not self._active(fullest.whitener[len(whitening.whitener) :], used):
            self._rank_held_at = self._window.taken
        elif self._window.taken - self._rank_held_at > _PROOF * self._window.count:
            whitening = fullest
        held = len(self.latest.whitener) if self.latest else None
        whitening, self._resolved = self._sources(whitening, used, held, recount), len(whitening.whitener)
        self.latest = whitening if used.all() else whitening.spread_over(used, centre)
        self.variances = np.where(used & (variances > 0), variances, np.inf)
        self._taken = self._window.taken
        return self.latest

    def _sources(self, whitening: Whitening, used: np.ndarray, held: int | None, recount: bool) -> Whitening:
        if self._as_published:
            return whitening.strongest(self._wanted)
        if held == len(whitening.whitener) and not recount:
            return whitening
        window, conditioner = self._window, self._conditioner
        return keep_sources(
            whitening,
            window.count,
            lambda: window.latest(EXCERPT)[:, used],
            lambda: conditioner.latest_raw()[-EXCERPT:, used],
            self._wanted,
            None if self._wanted or held == self._resolved else held,
            recount,
        )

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
