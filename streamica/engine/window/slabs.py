"""The sliding window: samples in slabs, and sums that are kept slab by slab.

Sums are never updated by subtraction, which would leave a large artefact's rounding error behind for good.
The oldest slab's sums are dropped, and the others are added up again.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamica.ica.projection import add_second_order, from_second_order, project_into
from streamica.ica.whitening import Whitening

SLABS = 16


@dataclass(eq=False)
class Slab:
    """Consecutive samples that enter the window one by one and leave it together."""

    slot: int
    first: int  # how many samples the window had taken before this slab's first
    count: int = 0


class Window:
    """The latest `capacity` samples, less up to one slab."""

    def __init__(self, channels: int, capacity: int) -> None:
        self.channels = channels
        self.slabs: deque[Slab] = deque()
        self.slab_length = capacity // SLABS
        self.count = 0
        self.taken = 0
        self._samples = np.empty((SLABS, self.slab_length, channels))
        self._origin = np.zeros(channels)
        self._second_order = SlabSums(self, (channels + 1, channels), np.float64)

    @property
    def full(self) -> bool:
        return len(self.slabs) == SLABS

    def append(self, samples: np.ndarray) -> None:
        if not self.slabs and len(samples):
            self._origin = np.median(samples[:9], axis=0)
        while len(samples):
            if not self.slabs or self.slabs[-1].count == self.slab_length:
                slot = (self.slabs[-1].slot + 1) % SLABS if self.slabs else 0
                if self.full:
                    self.count -= self.slabs.popleft().count
                self.slabs.append(Slab(slot, self.taken))
            slab = self.slabs[-1]
            count = min(len(samples), self.slab_length - slab.count)
            self._samples[slab.slot, slab.count : slab.count + count] = samples[:count]
            samples = samples[count:]
            slab.count += count
            self.count += count
            self.taken += count

    def forget_before(self, taken: int) -> None:
        """Drop the slabs that began before the window had taken this many samples."""
        while self.slabs and self.slabs[0].first < taken:
            self.count -= self.slabs.popleft().count

    def samples_of(self, slab: Slab) -> np.ndarray:
        return self._samples[slab.slot, : slab.count]

    def latest(self, count: int) -> np.ndarray:
        """A copy of the last `count` samples, or of all."""
        slabs = [slab for slab in self.slabs if slab.first + slab.count > self.taken - count]
        return np.concatenate([self.samples_of(slab) for slab in slabs])[-count:]

    def whitened(self, whitening: Whitening) -> np.ndarray:
        """All samples as float32 signals, (k, count)."""
        signals = np.empty((len(whitening.whitener), self.count), np.float32)
        for slab in self.slabs:
            first = slab.first - self.slabs[0].first
            project_into(signals[:, first:], self.samples_of(slab), whitening.mean, whitening.whitener)
        return signals

    def mean_and_covariance(self) -> tuple[np.ndarray, np.ndarray]:
        mean, covariance, far = self._about_origin()
        if far:
            self._origin = np.median(self.samples_of(self.slabs[len(self.slabs) // 2]), axis=0)
            self._second_order.reset()
            mean, covariance, _ = self._about_origin()
        return mean, covariance

    def _about_origin(self) -> tuple[np.ndarray, np.ndarray, bool]:
        sums = self._second_order.total(lambda sums, samples: add_second_order(sums, samples, self._origin))
        return from_second_order(sums, self.count, self._origin)


class SlabSums:
    """One array of sums for each slab of a window, brought up to date when the total is asked for."""

    def __init__(self, window: Window, shape: tuple[int, ...], dtype: type) -> None:
        self._window = window
        self._sums: np.ndarray = np.zeros((SLABS, *shape), dtype)
        self.reset()

    def reset(self) -> None:
        """Have every slab summed afresh."""
        self._summed: dict[Slab, int] = {}
        self._closed: np.ndarray | None = None  # the total of all slabs but the newest
        self._ends: tuple[Slab, Slab] | None = None

    def renew(self, slab: Slab) -> None:
        """Have one slab summed afresh."""
        self._summed.pop(slab, None)
        self._closed = None

    def total(self, add: Callable[[np.ndarray, np.ndarray], None]) -> np.ndarray:
        """The window's sums. `add(sums, samples)` is called for the samples that are not yet in them."""
        slabs = self._window.slabs
        if self._closed is None or self._ends != (slabs[0], slabs[-1]):
            self._summed = {slab: self._summed.get(slab, 0) for slab in slabs}
            self._ends, self._closed = (slabs[0], slabs[-1]), np.zeros_like(self._sums[0])
            for slab in list(slabs)[:-1]:
                self._closed += self._catch_up(slab, add)
        return self._closed + self._catch_up(slabs[-1], add)

    def _catch_up(self, slab: Slab, add: Callable[[np.ndarray, np.ndarray], None]) -> np.ndarray:
        sums, done = self._sums[slab.slot], self._summed[slab]
        if done < slab.count:
            if not done:
                sums[...] = 0
            add(sums, self._window.samples_of(slab)[done:])
            self._summed[slab] = slab.count
        return sums
