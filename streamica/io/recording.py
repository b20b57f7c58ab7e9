"""A recording of any format: its columns, its annotations, and its rows read piece by piece."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from streamica.records import Block, StreamInfo
from streamica.roles import PASSTHROUGH, SIGNAL, classify

_PIECE_VALUES = 250_000  # 2 MB stays in cache; a power of two would slow every transposition
SKIP = "BAD_ACQ_SKIP"  # MNE's annotation for rows that only pad a gap
MARKERS_OUTSIDE = "Markers from before or after the samples are left out: {}."


@dataclass(frozen=True)
class Column:
    """One channel or column of a file. `role` is empty for a signal, or says why it passes through."""

    name: str
    unit: str = ""
    type: str = ""  # "eeg", "eog", ... where known
    role: str = ""
    is_text: bool = False
    rate: float | None = None  # only where the format gives each channel its own
    position: tuple[float, float, float] | None = None  # metres, in MNE's head frame
    edf_header: Mapping[str, str] = field(default_factory=dict)
    has_flags: bool = False  # BioSemi keeps the amplifier's state in the bits above a trigger's code

    @property
    def is_trigger(self) -> bool:
        """Whether the values are event codes, which have no unit."""
        return self.role == "marker" or (bool(self.role) and self.name.lower() == "status")

    @property
    def is_measured(self) -> bool:
        """Whether this is a signal, separated or not."""
        return self.role in ("", "not selected", "bad")


@dataclass(frozen=True)
class Annotation:
    """A note on a stretch of the recording, in seconds from its first sample."""

    onset: float
    duration: float
    text: str
    channels: tuple[str, ...] = ()  # if it concerns only these


@dataclass(frozen=True, eq=False)
class Piece:
    """Rows with no gap among them. `others` holds the pass-through columns by name."""

    start: int
    samples: np.ndarray
    others: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def end(self) -> int:
        return self.start + len(self.samples)

    def cut(self, first: int, last: int, start: int) -> "Piece":
        """Rows `first` to `last`, placed at `start`. A column at another rate is cut in proportion."""
        rows = len(self.samples)
        others = {
            name: values[first * len(values) // rows : last * len(values) // rows]
            for name, values in self.others.items()
        }
        return Piece(start, self.samples[first:last], others)


@dataclass(frozen=True, eq=False)
class Recording:
    """An opened file. It holds no handle, and can be read any number of times."""

    path: Path
    columns: tuple[Column, ...]
    sample_rate: float
    read: Callable[["Recording"], Iterator[Piece]]  # is given the recording, for the columns' final roles
    expected_rows: int  # exact but for text, whose length is only known once it is read
    annotations: tuple[Annotation, ...] = ()
    notes: tuple[str, ...] = ()  # what was decided, for `inspect`
    # What the file holds and the recording does not. Reading the rows may find more.
    omissions: list[str] = field(default_factory=list)
    has_roles: bool = False  # the reader has weighed the columns' names against their values
    started: datetime | None = None  # at the first row
    first_sample: int = 0  # FIF numbers events from the start of the acquisition, which may be earlier
    subject: Mapping[str, Any] = field(default_factory=dict)  # as MNE's "subject_info"
    passband: tuple[float, float] = (0.0, 0.0)  # of the filters already applied, in Hz; 0 for no edge
    companions: tuple[Path, ...] = ()  # other files that hold part of it
    edf_header: Mapping[str, str] = field(default_factory=dict)
    mne_info: Any = None  # where MNE read the file; it holds what a FIF must keep, such as sensor positions

    @cached_property
    def signals(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if not column.role)

    @cached_property
    def passthrough(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.role)

    @cached_property
    def info(self) -> StreamInfo:
        """The channels to separate."""
        return info_of(self.signals, self.sample_rate)

    def pieces(self) -> Iterator[Piece]:
        return self.read(self)

    def blocks(self, size: int) -> Iterator[Block]:
        """Float64 blocks of `size` samples, or fewer before a gap and at the end. Missing values are NaN."""
        return reblock(self.pieces(), size)

    def rescaled(self, factors: Mapping[str, float], columns: Sequence[Column]) -> "Recording":
        """With the named columns multiplied by `factors`, after which `columns` describes them all."""
        gains = np.array([factors.get(column.name, 1.0) for column in self.signals])

        def scaled(piece: Piece) -> Piece:
            others = {name: v * factors[name] if name in factors else v for name, v in piece.others.items()}
            return Piece(piece.start, piece.samples * gains, others)

        return replace(
            self,
            columns=tuple(columns),
            read=lambda _: map(scaled, self.pieces()) if factors else self.pieces(),
        )

    def values(self, piece: Piece) -> dict[str, np.ndarray]:
        """Every column of a piece, by name and in the file's order."""
        signals = iter(piece.samples.T.copy())
        return {c.name: piece.others[c.name] if c.role else next(signals) for c in self.columns}

    def table(self, piece: Piece, columns: Sequence[Column]) -> np.ndarray:
        """Those numeric columns of a piece, side by side. They include every signal."""
        if len(columns) == len(self.signals):
            return piece.samples
        values = self.values(piece)
        return np.column_stack([values[column.name] for column in columns])

    def piece_of(self, start: int, table: np.ndarray) -> Piece:
        """The piece for `table`, which has every one of the file's columns."""
        if not self.passthrough:
            return Piece(start, np.ascontiguousarray(table, dtype=np.float64))
        others = {column.name: table[:, i] for i, column in enumerate(self.columns) if column.role}
        chosen = [i for i, column in enumerate(self.columns) if not column.role]
        return Piece(start, np.ascontiguousarray(table[:, chosen], dtype=np.float64), others)

    def pieces_of(self, rows: Callable[[int, int], np.ndarray], gaps: Mapping[int, int]) -> Iterator[Piece]:
        """The pieces of a table that `rows(first, last)` reads, with `gaps` as for `split_at_gaps`."""
        start = 0
        for first, last in row_ranges(self.expected_rows, len(self.columns)):
            within = {row - first: lost for row, lost in gaps.items() if first <= row < last}
            yield from split_at_gaps(self.piece_of(start, rows(first, last)), within)
            start += last - first + sum(within.values())


def info_of(columns: Sequence[Column], sample_rate: float, name: str = "default") -> StreamInfo:
    """A stream of these columns, with types that make the engine separate just those that have no role."""
    names, units = tuple(c.name for c in columns), tuple("" if c.is_trigger else c.unit for c in columns)
    types = tuple("stim" if c.is_trigger else c.type for c in columns)
    # Some were chosen, or their values belie their names. What passes through depends on how many are EEG.
    for _ in range(2):
        types = tuple(
            kind if bool(role) == bool(column.role) else PASSTHROUGH if column.role else SIGNAL
            for column, kind, role in zip(columns, types, classify(names, types, units)[0], strict=True)
        )
    places = tuple(c.position or () for c in columns)
    return StreamInfo(
        names,
        sample_rate,
        name,
        units if any(units) else (),
        types if any(types) else (),
        places if any(places) else (),
    )


def columns_of(info: StreamInfo) -> tuple[Column, ...]:
    blank = ("",) * len(info.channels)
    columns = map(Column, info.channels, info.units or blank, info.types or blank)
    return tuple(
        replace(column, position=(place[0], place[1], place[2])) if place else column
        for column, place in zip_longest(columns, info.positions)
    )


def piece_rows(columns: int) -> int:
    """How many rows of this width to handle at a time."""
    return max(1, _PIECE_VALUES // columns)


def row_ranges(rows: int, columns: int) -> Iterator[tuple[int, int]]:
    """The first and last row of each piece in which to read a table."""
    step = piece_rows(columns)
    return ((first, min(first + step, rows)) for first in range(0, rows, step))


def split_at_gaps(piece: Piece, gaps: Mapping[int, int]) -> Iterator[Piece]:
    """Open up `gaps`, which maps rows of the piece, in order, to the samples lost before each."""
    first, start = 0, piece.start
    for row, lost in [*gaps.items(), (len(piece.samples), 0)]:
        if row > first:
            yield piece.cut(first, row, start)
        first, start = row, start + row - first + lost


def reblock(parts: Iterable[Piece | Block], size: int) -> Iterator[Block]:
    """The same samples in blocks of `size`, or fewer before a gap and at the end."""
    held: list[np.ndarray] = []
    start = end = 0
    for part in parts:
        if held and part.start != end:
            yield Block(start, np.concatenate(held))
            held = []
        first, end = 0, part.end
        if held:
            first = start + size - part.start
            held.append(part.samples[:first])
            if end < start + size:
                continue
            yield Block(start, np.concatenate(held))
        while first + size <= len(part.samples):
            yield Block(part.start + first, part.samples[first : first + size])
            first += size
        start = part.start + first
        held = [part.samples[first:]] if start < end else []
    if held:
        yield Block(start, np.concatenate(held))
