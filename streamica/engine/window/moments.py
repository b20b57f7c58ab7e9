"""The fourth-order moments of the window, kept in a reference frame.

In sensor coordinates, float32 moments of ill-conditioned or offset data are noise. The frame is a recent
whitening plus a constant coordinate, through which the solver re-centres exactly.
"""

import numpy as np

from streamica.engine.window.slabs import SlabSums, Window
from streamica.ica.jacobi.moments import add_moments, layout
from streamica.ica.projection import project_into
from streamica.ica.whitening import Whitening

# How far the window may be from white in the frame, as a variance. Rounding error grows with its square.
_AGED = 30.0
_BATCH = 15_000_000  # products: about half a millisecond


class SlidingMoments:
    """M of a window, in the packed form of `ica.moments`."""

    def __init__(self, window: Window) -> None:
        self.frame: Whitening | None = None
        self._window = window
        self._taken = 0  # by the window, when M was last up to date
        self.whitening: Whitening | None = None  # the one that `packed` was last given

    def packed(self, whitening: Whitening) -> tuple[np.ndarray, Whitening]:
        """The mean fourth-order products, and their frame. `whitening` is a recent one of the window."""
        if self.frame is None or (whitening is not self.whitening and _aged(self.frame, whitening)):
            self.frame = whitening
            self._sums = SlabSums(self._window, (layout(len(whitening.whitener) + 1).size,), np.float32)
        self.whitening = whitening
        total = self._total(self.frame)
        total *= np.float32(1 / self._window.count)
        return total, self.frame

    def keep_up(self) -> None:
        """Sum the new samples once they are enough work to be worth it, so that `packed` is never a burst."""
        if (
            self.frame
            and (self._window.taken - self._taken) * layout(len(self.frame.whitener) + 1).size > _BATCH
        ):
            self._total(self.frame)

    def _total(self, frame: Whitening) -> np.ndarray:
        def add(sums: np.ndarray, samples: np.ndarray) -> None:
            signals = np.ones((len(frame.whitener) + 1, len(samples)), np.float32)
            project_into(signals[:-1], samples, frame.mean, frame.whitener)
            add_moments(sums, signals)

        self._taken = self._window.taken
        return self._sums.total(add)


def _aged(frame: Whitening, now: Whitening) -> bool:
    if frame.whitener.shape != now.whitener.shape:
        return True
    if (frame.whitener.any(axis=0) != now.whitener.any(axis=0)).any():
        return True
    grown, shrunk = frame.whitener @ now.dewhitener, now.whitener @ frame.dewhitener
    outside = now.remainder @ (now.dewhitener - frame.dewhitener @ grown)
    if np.vdot(outside, outside) > 1:  # with fewer components than channels, the frame sees only a subspace
        return True
    shift = now.whitener @ (now.mean - frame.mean)
    return bool(max(np.vdot(grown, grown), np.vdot(shrunk, shrunk)) > len(grown) + _AGED or shift @ shift > 4)
