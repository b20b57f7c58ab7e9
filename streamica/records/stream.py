"""A stream: its description, its samples and what happens in them."""

import math
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamica.errors import InputError
from streamica.settings import MAX_CHANNELS, MAX_SAMPLE_RATE

MOST_MARKER_SIZE = 2**16  # of all the markers in one message, by `Marker.size`


@dataclass(frozen=True)
class StreamInfo:
    """What a stream holds. `units` and `types` ("eeg", "eog", ...) are empty or have one entry a channel."""

    channels: tuple[str, ...]
    sample_rate: float
    name: str = "default"
    units: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    # Likewise. Each is x, y and z in metres, toward the right ear, the nose and the top; or empty if unknown.
    positions: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        count = len(self.channels)
        if not 1 <= count <= MAX_CHANNELS:
            raise InputError(f"a stream has 1 to {MAX_CHANNELS} channels, not {count}. Select channels.")
        if not 0 < self.sample_rate <= MAX_SAMPLE_RATE:
            raise InputError(f"the sample rate must be above 0 and at most 10 MHz, not {self.sample_rate}.")
        if any(len(labels) not in (0, count) for labels in (self.units, self.types, self.positions)):
            raise InputError(
                f"units, types and positions need one entry for each of the {count} channels, or none."
            )
        if any(len(place) not in (0, 3) or not all(map(math.isfinite, place)) for place in self.positions):
            raise InputError("a channel's position is x, y and z in metres, or empty.")


def numbered_channels(count: int) -> tuple[str, ...]:
    """Names for channels that have none. Past the limit, one too many is enough to be refused."""
    return tuple(f"ch{number + 1}" for number in range(min(count, MAX_CHANNELS + 1)))


@dataclass(frozen=True)
class Marker:
    """A note of the user's at a sample index, such as a stimulus or a response."""

    sample: int
    text: str
    duration: float = 0.0  # in seconds
    channels: tuple[str, ...] = ()  # if it concerns only these

    def __post_init__(self) -> None:
        if not 0 <= self.sample <= 2**62:
            raise InputError(f"a marker's sample is between 0 and 2^62, not {self.sample}.")
        if not 0 <= self.duration < math.inf:
            raise InputError(f"a marker lasts 0 seconds or more, not {self.duration}.")
        if self.size > MOST_MARKER_SIZE:
            raise InputError(f"the marker {reprlib.repr(self.text)} is too long. Keep to 65,000 characters.")

    @property
    def size(self) -> int:
        """Its characters, with an allowance for each object that keeps their number in a message low."""
        return 256 + len(self.text) + sum(16 + len(name) for name in self.channels)


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive samples from index `start`. A start past the previous block's end is a gap.

    A marker travels with its sample. One that came late, or has no sample, travels with the nearest row.
    """

    start: int
    samples: np.ndarray
    timestamps: np.ndarray | None = None  # seconds on the source's clock, one a sample
    markers: tuple[Marker, ...] = ()

    @property
    def end(self) -> int:
        return self.start + len(self.samples)

    def part(self, first: int, last: int | None = None) -> "Block":
        """Rows `first` to `last` of this block."""
        times = None if self.timestamps is None else self.timestamps[first:last]
        samples = self.samples[first:last]
        markers = self.markers and tuple(
            marker for marker in self.markers if first <= self.row_of(marker) < first + len(samples)
        )
        return Block(self.start + first, samples, times, markers)

    def row_of(self, marker: Marker) -> int:
        return max(min(marker.sample, self.end - 1) - self.start, 0)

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
