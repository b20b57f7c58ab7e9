"""Which columns of a text table keep time, the sample rate that follows, and the gaps between its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from streamica.errors import InputError
from streamica.io.clock import CONTEXT_ROWS, Clock, Counter, fit_clock, fit_counter, merge_gaps
from streamica.io.formats.text.cells import Chunk
from streamica.io.formats.text.marks import MISSING
from streamica.io.formats.text.times import UNIT_NAMES, Stamps, time_unit
from streamica.io.recording import Column
from streamica.records.channels import listed
from streamica.roles import words


@dataclass(frozen=True)
class TimeColumn:
    index: int
    first_stamp: str | None  # None for a column of numbers
    clock: Clock
    unit_s: float | None


@dataclass(frozen=True)
class Timing:
    rate: float
    note: str
    time: TimeColumn | None
    counter: tuple[int, Counter] | None

    def with_gaps(self, chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, dict[int, int]]]:
        """Each chunk, with the samples lost before each of its rows that follows a gap."""
        stamps = Stamps(self.time.first_stamp) if self.time and self.time.first_stamp else None
        marked = ((chunk, self._marks(chunk, stamps)) for chunk in chunks)
        before = nothing = np.empty((0, 2))
        for (chunk, marks), (_, after) in pairwise(chain(marked, [(None, nothing)])):
            around = np.concatenate([before, marks, after])
            gaps = {row - len(before): lost for row, lost in self._gaps(around).items()}
            assert chunk is not None
            yield chunk, {row: lost for row, lost in gaps.items() if 0 <= row < len(marks)}
            before = marks[-CONTEXT_ROWS:]

    def _marks(self, chunk: Chunk, stamps: Stamps | None) -> np.ndarray:
        """The time and the count of each row."""
        marks = np.zeros((len(chunk.rows), 2))
        if self.time:
            marks[:, 0] = _times(chunk, self.time.index, stamps)
        if self.counter:
            marks[:, 1] = chunk.numbers(self.counter[0])
        return marks

    def _gaps(self, marks: np.ndarray) -> dict[int, int]:
        timed = self.time.clock.gaps(_filled(marks[:, 0])) if self.time else {}
        if not self.counter:
            return timed
        return merge_gaps(timed, self.counter[1].gaps(marks[:, 1]), self.counter[1].period)


def find_timing(head: Chunk, columns: Sequence[Column], given_rate: float | None) -> Timing:
    """From the first chunk. Raises unless the rate is given, stated, or plain from a time column."""
    rates = sorted(head.layout.stated_rates)
    stated = rates[0] if len(rates) == 1 else None
    is_eeg = sum(column.type == "eeg" for column in columns) > 1
    indices = [i for i, column in enumerate(columns) if column.role == "time"]
    time = None
    for index in sorted(indices, key=lambda i: columns[i].is_text):
        found = _time_column(head, index, columns[index], stated, is_eeg)
        time = max(time, found, key=_merit)
        if time and time.unit_s and time.clock.longest_step * time.unit_s < 1:
            break
    counter = None if time and time.clock.is_even else _counter(head, columns)
    measured = time.clock.rate(time.unit_s) if time and time.unit_s else None
    name = repr(columns[time.index].name or time.index + 1) if time else ""
    if given_rate:
        return Timing(given_rate, "The sample rate was given.", time, counter)
    if stated and measured and abs(measured / stated - 1) > 0.1:
        raise InputError(
            f"{head.name} states {stated:g} Hz, but column {name} gives {measured:g} Hz. Pass --sample-rate."
        )
    if stated:
        return Timing(stated, "The sample rate is stated above the data.", time, counter)
    if time and time.unit_s and measured:
        unit = "" if time.first_stamp else f", in {UNIT_NAMES[time.unit_s]}"
        uneven = "" if time.clock.is_even else " Its steps are uneven; the rows are taken as evenly spaced."
        return Timing(measured, f"The sample rate comes from column {name}{unit}.{uneven}", time, counter)
    if time:
        raise InputError(
            f"column {name} of {head.name} advances by {time.clock.step:.4g} a row, in no stated unit. "
            "Pass --sample-rate, or put the unit in its name, as in 'time (ms)'."
        )
    if rates:
        raise InputError(
            f"{head.name} states several sample rates: {rates} Hz. Pass --channels with those of one, and "
            "--sample-rate."
        )
    if indices:
        raise InputError(
            f"column {columns[indices[0]].name!r} of {head.name} does not advance from row to row. "
            "Sort the rows by time, oldest first, or pass --sample-rate."
        )
    raise InputError(f"{head.name} has no time column and states no sample rate. Pass --sample-rate.")


def refuse_mixed_rates(head: Chunk, columns: Sequence[Column]) -> None:
    """Some exports put a time column before each channel, and each may run at its own rate."""
    indices = [i for i, column in enumerate(columns) if column.role == "time"]
    groups: dict[float, list[str]] = {}
    for index, end in pairwise([*indices, len(columns)]):
        names = [column.name for column in columns[index:end] if not column.role]
        is_twin = sum(words(columns[i].name) == words(columns[index].name) for i in indices) > 1
        if is_twin and names and columns[index].name and not columns[index].is_text:
            times = head.parse(index)[0]
            if clock := fit_clock(times[np.isfinite(times)]):
                step = next((step for step in groups if abs(clock.step / step - 1) < 0.01), clock.step)
                groups.setdefault(step, []).extend(names)
    if len(groups) > 1:
        found = "; ".join(f"{listed(names)} at steps of {step:.3g}" for step, names in groups.items())
        raise InputError(
            f"{head.name} mixes sample rates: {found}. Pass --channels with those of one, and --sample-rate."
        )


def _merit(time: TimeColumn | None) -> tuple[bool, bool, float]:
    """A known unit first, then the finest stamps."""
    if time is None:
        return False, False, 0
    return True, time.unit_s is not None, time.clock.step / time.clock.longest_step


def _time_column(
    head: Chunk, index: int, column: Column, rate: float | None, is_eeg: bool
) -> TimeColumn | None:
    cells = head.cells[index][pd.notna(head.cells[index])]
    if len(cells) < 2:
        return None
    first_stamp = str(cells[0]) if column.is_text else None
    if first_stamp and np.isnan(Stamps(first_stamp).seconds(cells[:1])[0]):
        return None
    times = _filled(_times(head, index, Stamps(first_stamp) if first_stamp else None))
    if (clock := fit_clock(times)) is None:
        return None
    unit_s = 1.0 if first_stamp else time_unit(column, times[0], clock.step, rate, is_eeg)
    return TimeColumn(index, first_stamp, clock, unit_s)


def _counter(head: Chunk, columns: Sequence[Column]) -> tuple[int, Counter] | None:
    """Of several, one that wraps is the device's. One that comes first may only number the rows."""
    indices = [i for i, column in enumerate(columns) if column.role == "counter" and not column.is_text]
    found = [(i, counter) for i in indices if (counter := fit_counter(head.numbers(i)))]
    return max(found, key=lambda entry: (entry[1].period > 0, -entry[1].rows, entry[0]), default=None)


def _times(chunk: Chunk, index: int, stamps: Stamps | None) -> np.ndarray:
    if stamps is None:
        return chunk.numbers(index)
    seconds = stamps.seconds(chunk.cells[index])
    empty = np.flatnonzero(np.isnan(seconds)).tolist()
    if unread := [row for row in empty if str(chunk.cells[index][row]).strip() not in MISSING]:
        raise chunk.refusal(unread[0], index, "a time like those above it")
    return seconds


def _filled(times: np.ndarray) -> np.ndarray:
    """Some devices stamp only one row of each packet."""
    known = np.isfinite(times)
    return times if known.all() else pd.Series(times).where(known).ffill().bfill().to_numpy()
