"""The sliding window: samples in slabs, and sums that are kept slab by slab.

Sums are never updated by subtraction, which would leave a large artefact's rounding error behind for good.
The oldest slab's sums are dropped, and the others are added up again.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamica.engine.schedule import SLABS
from streamica.ica.projection import add_second_order, from_second_order, project_into
from streamica.ica.whitening import Whitening


@dataclass(eq=False)
class Slab:
    """Consecutive samples that enter the window one by one and leave it together."""

    slot: int
    first: int  # how many samples the window had taken before this slab's first
    count: int = 0


class Window:
    """The latest `capacity` samples, less up to one slab, each with its index in the stream."""

    def __init__(self, channels: int, capacity: int) -> None:
        self.channels = channels
        self.slabs: list[Slab] = []  # oldest first
        self.held: set[Slab] = set()  # these stay, and younger ones leave in their place
        self.slab_length = capacity // SLABS
        self.count = 0
        self.taken = 0
        self._samples = np.empty((SLABS, self.slab_length, channels))
        self._indices = np.empty((SLABS, self.slab_length), np.int64)
        self._origin = np.zeros(channels)
        self._second_order = SlabSums(self, (channels + 1, channels), np.float64)

    @property
    def full(self) -> bool:
        return len(self.slabs) == SLABS

    def append(self, samples: np.ndarray, indices: np.ndarray) -> None:
        if not self.slabs and len(samples):
            self._origin = np.median(samples[:9], axis=0)
        while len(samples):
            if not self.slabs or self.slabs[-1].count == self.slab_length:
                self._begin_slab()
            slab = self.slabs[-1]
            count = min(len(samples), self.slab_length - slab.count)
            self._samples[slab.slot, slab.count : slab.count + count] = samples[:count]
            self._indices[slab.slot, slab.count : slab.count + count] = indices[:count]
            samples, indices = samples[count:], indices[count:]
            slab.count += count
            self.count += count
            self.taken += count

    def forget_before(self, taken: int) -> None:
        """Drop the slabs that began before the window had taken this many samples."""
        while self.slabs and self.slabs[0].first < taken:
            self._drop(self.slabs[0])

    def samples_of(self, slab: Slab) -> np.ndarray:
        return self._samples[slab.slot, : slab.count]

    def between(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """What is left of the samples taken from `first` to `last`, and their indices. They may be views."""
        spans = [
            (slab.slot, slice(max(0, first - slab.first), min(slab.count, last - slab.first)))
            for slab in self.slabs
            if first - slab.count < slab.first < last
        ]
        if len(spans) == 1:
            return self._samples[spans[0]], self._indices[spans[0]]
        return (
            np.concatenate([self._samples[span] for span in spans]),
            np.concatenate([self._indices[span] for span in spans]),
        )

    def latest(self, count: int) -> np.ndarray:
        """A copy of the last `count` samples, or of all."""
        return self.between(self.taken - count, self.taken)[0].copy()

    def whitened(self, whitening: Whitening) -> tuple[np.ndarray, np.ndarray]:
        """All samples as float32 signals, (k, count), and their indices."""
        signals, first = np.empty((len(whitening.whitener), self.count), np.float32), 0
        for slab in self.slabs:
            project_into(signals[:, first:], self.samples_of(slab), whitening.mean, whitening.whitener)
            first += slab.count
        return signals, np.concatenate([self._indices[slab.slot, : slab.count] for slab in self.slabs])

    def mean_and_covariance(self) -> tuple[np.ndarray, np.ndarray]:
        mean, covariance, far = self._about_origin()
        if far:
            self._origin = np.median(self.samples_of(self.slabs[len(self.slabs) // 2]), axis=0)
            self._second_order.reset()
            mean, covariance, _ = self._about_origin()
        return mean, covariance

    def covariance_of(self, slab: Slab) -> np.ndarray:
        """As of the last `mean_and_covariance`, like `means`."""
        return from_second_order(self._second_order.by_slot[slab.slot], slab.count, self._origin)[1]

    def means(self) -> np.ndarray:
        """(n, slabs): each whole slab's, about a common origin."""
        slots = [slab.slot for slab in self.slabs[:-1] or self.slabs]
        return self._second_order.by_slot[slots, -1].T / self.slabs[0].count

    def _about_origin(self) -> tuple[np.ndarray, np.ndarray, bool]:
        sums = self._second_order.total(
            lambda sums, slab, done: add_second_order(sums, self.samples_of(slab)[done:], self._origin)
        )
        return from_second_order(sums, self.count, self._origin)

    def _begin_slab(self) -> None:
        if self.full:
            self._drop(next(slab for slab in self.slabs if slab not in self.held))
        self.slabs.append(Slab(min(set(range(SLABS)) - {slab.slot for slab in self.slabs}), self.taken))

    def _drop(self, slab: Slab) -> None:
        self.slabs.remove(slab)
        self.held.discard(slab)
        self.count -= slab.count


Adder = Callable[[np.ndarray, Slab, int], None]


class SlabSums:
    """One array of sums for each slab of a window, brought up to date when it is asked for.

    `add(sums, slab, done)` is called to add a slab's samples but for the first `done`.
    """

    def __init__(self, window: Window, shape: tuple[int, ...], dtype: type) -> None:
        self.by_slot: np.ndarray = np.zeros((SLABS + 1, *shape), dtype)
        self.closed = self.by_slot[SLABS]  # the total of all slabs but the newest
        self._window = window
        self.reset()

    @property
    def closed_is_current(self) -> bool:
        slabs = self._window.slabs
        return self._state == (len(slabs), slabs[-1])

    def reset(self) -> None:
        """Have every slab summed afresh."""
        self._summed: dict[Slab, int] = {}
        self._state: tuple[int, Slab] | None = None

    def renew(self, slab: Slab) -> None:
        """Have one slab summed afresh."""
        self._summed.pop(slab, None)
        self._state = None

    def total(self, add: Adder) -> np.ndarray:
        """The window's sums."""
        slabs = self._window.slabs
        if not self.closed_is_current:
            self._summed = {slab: self._summed.get(slab, 0) for slab in slabs}
            self._state = len(slabs), slabs[-1]
            self.closed[...] = 0
            for slab in slabs[:-1]:
                self.closed += self._catch_up(slab, add)
        return self.closed + self._catch_up(slabs[-1], add)

    def _catch_up(self, slab: Slab, add: Adder) -> np.ndarray:
        sums, done = self.by_slot[slab.slot], self._summed[slab]
        if done < slab.count:
            if not done:
                sums[...] = 0
            add(sums, slab, done)
            self._summed[slab] = slab.count
        return sums
