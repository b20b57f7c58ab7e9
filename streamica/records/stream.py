"""A stream: its description, its samples and what happens in them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamica.errors import InputError
from streamica.settings import MAX_CHANNELS, MAX_SAMPLE_RATE


@dataclass(frozen=True)
class StreamInfo:
    """What a stream holds. `units` and `types` ("eeg", "eog", ...) are empty or have one entry a channel."""

    channels: tuple[str, ...]
    sample_rate: float
    name: str = "default"
    units: tuple[str, ...] = ()
    types: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        count = len(self.channels)
        if not 1 <= count <= MAX_CHANNELS:
            raise InputError(f"a stream has 1 to {MAX_CHANNELS} channels, not {count}. Select channels.")
        if not 0 < self.sample_rate <= MAX_SAMPLE_RATE:
            raise InputError(f"the sample rate must be above 0 and at most 10 MHz, not {self.sample_rate}.")
        if any(len(labels) not in (0, count) for labels in (self.units, self.types)):
            raise InputError(f"units and types need one entry for each of the {count} channels, or none.")


def numbered_channels(count: int) -> tuple[str, ...]:
    """Names for channels that have none. Past the limit, one too many is enough to be refused."""
    return tuple(f"ch{number + 1}" for number in range(min(count, MAX_CHANNELS + 1)))


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive samples from index `start`. A start past the previous block's end is a gap."""

    start: int
    samples: np.ndarray
    timestamps: np.ndarray | None = None  # seconds on the source's clock, one a sample

    @property
    def end(self) -> int:
        return self.start + len(self.samples)

    def part(self, first: int, last: int | None = None) -> "Block":
        """Rows `first` to `last` of this block."""
        times = None if self.timestamps is None else self.timestamps[first:last]
        return Block(self.start + first, self.samples[first:last], times)

    def since(self, index: int) -> "Block":
        """Without the samples before `index`."""
        return self.part(min(max(index - self.start, 0), len(self.samples)))

    def split(self, step: int) -> Iterator["Block"]:
        """This block in pieces, cut wherever the sample index is a multiple of `step`."""
        first = 0
        while first < len(self.samples):
            last = first + step - (self.start + first) % step
            yield self.part(first, last)
            first = last


@dataclass(frozen=True)
class Event:
    """Something that happened at a sample index. `channels` names the sensors concerned, if any."""

    kind: str
    sample: int
    message: str
    channels: tuple[str, ...] = ()
