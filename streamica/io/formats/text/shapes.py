"""Tables that do not have one row for each sample: rows for channels, rows for sensors, repeated rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from streamica.errors import InputError
from streamica.io.formats.text.cells import Chunk
from streamica.io.recording import Column
from streamica.records.channels import listed

RESHAPE = "Save it with a row a sample, a column a channel."
_MOST_SENSORS = 64
_TAG_COLUMNS = 3  # a number that names a sensor stands in one of the first
_LEAST_TURNS = 20
_ROWS = _LEAST_TURNS * _MOST_SENSORS  # that are looked at
_REPEATS = "Rows that repeat the row before, with its count or time, are read once."


def refuse_other_shapes(head: Chunk, has_chosen: bool) -> None:
    """Tables with a row for each channel, or for each reading of each sensor, are not rows of samples."""
    if len(head.cells) > max(len(head.rows), _MOST_SENSORS):
        raise InputError(f"{head.name} has more columns than rows. {RESHAPE}")
    table = [cells[:_ROWS] for cells in head.cells]
    for index, (column, cells) in enumerate(zip(head.layout.columns, table, strict=True)):
        is_name = column.is_text and not column.role
        if column.role == "time" or (not is_name and (has_chosen or index >= _TAG_COLUMNS)):
            continue
        tags, names = pd.factorize(cells)
        if not 1 < len(names) <= min(len(tags) / _LEAST_TURNS, _MOST_SENSORS) or tags.min() < 0:
            continue
        readings = [
            values.astype(float)
            for i, (other, values) in enumerate(zip(head.layout.columns, table, strict=True))
            if i != index and not other.role and values.dtype.kind in "fiu"
        ]
        if (is_name and _alternate(tags)) or _switch_sensors(tags, readings, is_name):
            raise InputError(
                f"the rows of {head.name} take turns among {listed(names.tolist(), 4)} in column "
                f"{column.name or index + 1!r}. {RESHAPE}"
            )


def _alternate(tags: np.ndarray) -> bool:
    turn = tags.max() + 1
    return bool(np.mean(tags[turn:] == tags[:-turn]) > 0.95 and np.mean(tags[1:] != tags[:-1]) > 0.95)


def _switch_sensors(tags: np.ndarray, readings: list[np.ndarray], is_name: bool) -> bool:
    """Whether most readings jump where the tag changes, far more than from one row of a tag to its next."""
    switches = np.flatnonzero(np.diff(tags))
    # A number may be a coarse signal, a trigger or a count, so only short turns among a few make it a tag.
    if len(switches) < (_LEAST_TURNS if is_name else len(tags) / 10) or not (is_name or tags.max() < 8):
        return False
    table = np.nan_to_num(np.array(readings).reshape(len(readings), len(tags)))
    usual_tags = np.flatnonzero(np.bincount(tags) >= _LEAST_TURNS)
    steps = [np.median(np.abs(np.diff(table[:, tags == tag])), axis=1) for tag in usual_tags]
    jumps = np.median(np.abs(table[:, switches + 1] - table[:, switches]), axis=1)
    least = np.min(steps, axis=0) if is_name else np.maximum(np.min(steps, axis=0), _resolution(table))
    return len(usual_tags) > 1 and 2 * int(np.count_nonzero(jumps > 4 * least)) > len(table)


def _resolution(table: np.ndarray) -> np.ndarray:
    steps = np.abs(np.diff(table))
    return steps.min(axis=1, where=steps > 0, initial=np.inf)


@dataclass(frozen=True)
class Repeats:
    """Some programs write a row again when the device has no new one."""

    keys: list[int]  # the counts and times that tell one sample from the next
    values: list[int]  # the columns that are neither

    @classmethod
    def of(cls, head: Chunk, columns: Sequence[Column]) -> Self:
        marks = [i for i, column in enumerate(columns) if column.role in ("counter", "time")]
        values = [i for i in range(len(columns)) if i not in marks]

        def is_key(index: int) -> bool:
            standing, repeats = _unchanged(head.cells[index]), len(cls([index], values)._rows(head.cells))
            return bool(standing.sum() - repeats < 0.01 * (len(standing) - repeats))

        return cls(list(filter(is_key, marks)), values)

    def dropped(self, chunks: Iterable[Chunk], omissions: list[str]) -> Iterator[Chunk]:
        """The chunks without their repeats, which are noted in `omissions`."""
        last: list[np.ndarray] = []
        for chunk in chunks:
            repeats = self._rows(chunk.cells)
            if last and len(
                self._rows([np.append(a, b[:1]) for a, b in zip(last, chunk.cells, strict=True)])
            ):
                repeats = np.append(0, repeats)
            last = [cells[-1:] for cells in chunk.cells]
            if len(repeats):
                omissions += [_REPEATS] * (_REPEATS not in omissions)
                kept = np.delete(np.arange(len(chunk.rows)), repeats)
                chunk = replace(chunk, rows=chunk.rows[kept], cells=[cells[kept] for cells in chunk.cells])
            if len(chunk.rows):
                yield chunk

    def _rows(self, cells: list[np.ndarray]) -> np.ndarray:
        """Those with the same values as the row before, and the same count or time."""
        rows = np.flatnonzero(np.any([_unchanged(cells[key]) for key in self.keys], axis=0)) + 1
        for index in self.values if len(rows) else ():
            before, after = cells[index][rows - 1], cells[index][rows]
            rows = rows[(before == after) | (pd.isna(before) & pd.isna(after))]
        return rows


def _unchanged(cells: np.ndarray) -> np.ndarray:
    return cells[1:] == cells[:-1]
