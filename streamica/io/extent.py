"""What a writer must know before it starts: where a recording has rows, and each column's range."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from streamica.errors import InputError
from streamica.io.recording import Column, Piece, Recording, piece_rows

Span = tuple[int, int]  # a first sample index, and the one after the last

_FREE_PADDING_BYTES = 2**28  # longer gaps are filled only if the recording is as long


@dataclass
class Range:
    low: float = np.inf
    high: float = -np.inf
    spread: float = 0.0  # the usual distance from the median, which no spike affects
    is_whole: bool = True
    is_numeric: bool = True

    def extend(self, values: np.ndarray) -> None:
        if values.dtype.kind not in "fiu":
            self.is_numeric = False
        elif len(values := values[np.isfinite(values)]):
            self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
            self.is_whole = self.is_whole and bool((values == np.rint(values)).all())
            some = np.sort(values[:: len(values) // 256 + 1])
            self.spread = max(self.spread, float(some[len(some) * 3 // 4] - some[len(some) // 4]) / 2)


@dataclass(frozen=True)
class Extent:
    runs: list[Span]
    ranges: dict[str, Range]
    missing: list[Span]  # where some signal has no value

    @property
    def gaps(self) -> list[Span]:
        ends = [0, *(end for _, end in self.runs)]
        return [(end, start) for end, (start, _) in zip(ends, self.runs, strict=False) if start > end]


def measure(recording: Recording) -> Extent:
    extent = Extent([], {column.name: Range() for column in recording.columns}, [])
    for piece in recording.pieces():
        extend_spans(extent.runs, piece.start, piece.end)
        for name, values in recording.values(piece).items():
            extent.ranges[name].extend(values)
        holes = ~np.isfinite(piece.samples).all(axis=1)
        for first, last in (
            np.flatnonzero(np.diff(holes, prepend=False, append=False)).reshape(-1, 2).tolist()
        ):
            extend_spans(extent.missing, piece.start + first, piece.start + last)
    return extent


def extend_spans(spans: list[Span], first: int, last: int) -> None:
    if spans and spans[-1][1] == first:
        first = spans.pop()[0]
    spans.append((first, last))


def without_gaps(recording: Recording, value_bytes: int = 8, length: int = 0) -> Iterator[Piece]:
    """Every row from sample 0, and up to `length` at least, for formats that cannot skip time.

    The gaps hold NaN. Only a trigger keeps its last value, since a return to that would be an event.
    """
    most = max(recording.expected_rows, _FREE_PADDING_BYTES // value_bytes // len(recording.columns))
    given = dict.fromkeys((column.name for column in recording.passthrough), 0)
    fillers = dict.fromkeys(given, np.nan)
    step = piece_rows(len(recording.columns))

    def padding(first: int, last: int) -> Iterator[Piece]:
        for start in range(first, last, step):
            end, others = min(start + step, last), {}
            for c in recording.passthrough:
                due = round(end * (c.rate or recording.sample_rate) / recording.sample_rate)
                others[c.name] = np.full(max(0, due - given[c.name]), fillers[c.name])
                given[c.name] += len(others[c.name])
            yield Piece(start, np.full((end - start, len(recording.signals)), np.nan), others)

    end = padded = 0
    for piece in recording.pieces():
        padded += piece.start - end
        if padded > most:
            raise InputError(
                f"the gaps in {recording.path.name} last over {padded / recording.sample_rate:.0f} s, and "
                "this format would have to fill them. Write .csv."
            )
        yield from padding(end, piece.start)
        yield piece
        end = piece.end
        for column in recording.passthrough:
            given[column.name] += len(values := piece.others[column.name])
            if column.is_trigger and len(values):
                fillers[column.name] = values[-1]
    yield from padding(end, length)


def nameless_columns(recording: Recording, path: Path) -> list[Column]:
    """What a format with no names can hold. Only its place in a like file tells a pass-through column."""
    is_alike = recording.path.suffix.lower() == path.suffix.lower()
    return [replace(column, unit="") for column in (recording.columns if is_alike else recording.signals)]
