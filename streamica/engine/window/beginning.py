"""A glitch that fills a window's first samples has nothing to be judged by. So they are judged again."""

import numpy as np

from streamica.engine.window.slabs import Window
from streamica.ica.outliers import glitches_among
from streamica.ica.projection import project
from streamica.ica.whitening import Whitening

# In lengths of the first samples. A glitch must be under half of the window to stand out from it.
_FIRST_LOOK, _LAST_LOOK = 4, 64


class Beginning:
    """Of a window that has just been given its first samples."""

    def __init__(self, window: Window) -> None:
        self._window, self._length = window, window.count
        self._next_look = _FIRST_LOOK * window.count  # or 0, once there is no other

    def glitch_end(self, whitening: Whitening) -> int:
        """How many samples pass before a glitch among the first is over; 0 if none has shown."""
        window = self._window
        if not 0 < self._next_look <= window.count:
            return 0
        young = not window.full and window.count < _LAST_LOOK * self._length
        self._next_look = window.count * 3 // 2 * young
        head = project(window.samples_of(window.slabs[0])[: self._length], whitening.mean, whitening.whitener)
        if np.linalg.eigvalsh(head @ head.T)[-1] < 2 * head.shape[1]:  # so they rule no direction
            return 0
        marked = glitches_among(window.between(0, window.taken)[0], whitening, window.whitened(whitening)[0])
        first = int(marked.argmax())
        return first + int(marked[first:].argmin()) if marked[: self._length].any() else 0
