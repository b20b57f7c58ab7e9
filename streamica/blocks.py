"""The check of each block that a caller hands to a `Separator` or a `Producer`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamica.errors import InputError
from streamica.records import Block, numbered_channels

_LAST_INDEX = 2**62


class BlockChecker:
    """Turns what a caller has into blocks of real (samples, channels), in the order of `channels`.

    A masked array's masked values become NaN. A DataFrame's columns are matched by name. If its names are
    not those of the channels, the first DataFrame is taken in order, and later ones are matched to it.
    """

    def __init__(self, channels: Sequence[str]) -> None:
        self._channels = tuple(channels)
        self._first_labels: tuple[str, ...] = ()

    def block(
        self, samples: ArrayLike, position: int, start: Any = None, timestamps: ArrayLike | None = None
    ) -> Block:
        """The block that begins at `start`, or else at `position`, where the last one ended."""
        if type(samples) is not np.ndarray:
            samples = self._from_frame(samples) if hasattr(samples, "columns") else _unmasked(samples)
        width = len(self._channels)
        if samples.ndim != 2 or samples.shape[1] != width:
            remedy = "Transpose it" if samples.ndim == 2 and len(samples) == width else "Reshape it"
            raise InputError(f"a block must have shape (samples, {width}), not {samples.shape}. {remedy}.")
        if samples.dtype.kind not in "fiu":
            raise InputError(f"a block must hold real numbers, not {samples.dtype}. Convert it to float.")
        times = None if timestamps is None else _checked_times(timestamps, len(samples))
        return Block(position if start is None else _checked_start(start, position), samples, times)

    def _from_frame(self, frame: Any) -> np.ndarray:
        labels = list(frame.columns)
        order = self._order(labels)
        table = np.asarray(frame)
        if table.dtype.kind in "fiu":
            return table if order == list(range(len(labels))) else table[:, order]
        # Nullable and boolean columns, and others that are not wanted, make the whole table one of objects.
        return np.column_stack([np.asarray(frame[labels[i]]) for i in order])

    def _order(self, labels: list[Hashable]) -> list[int]:
        """Where in a DataFrame each channel is."""
        names = tuple(map(str, labels))
        wanted = self._first_labels or self._channels
        for known in (self._channels, wanted):
            if names == known:
                return list(range(len(names)))
            places = {name: place for place, name in enumerate(names)}
            if len(places) == len(names) and len(set(known)) == len(known) and places.keys() >= set(known):
                return [places[name] for name in known]
        missing = [name for name in wanted if name not in names]
        is_unrelated = (
            len(missing) == len(wanted)
            or wanted == numbered_channels(len(wanted))
            or labels == list(range(len(labels)))
        )
        if is_unrelated and not self._first_labels and len(names) == len(wanted):
            self._first_labels = names
            return list(range(len(names)))
        fault = f"lacks {', '.join(map(repr, missing[:8]))}" if missing else "repeats a column's name"
        raise InputError(f"the DataFrame {fault}. Give it one column for each channel, or pass an array.")


def _unmasked(values: ArrayLike) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "fiu":
        return np.where(values.mask, np.nan, values.data)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError("a block's rows differ in length. Give every row a value a channel.") from error


def _checked_start(start: Any, position: int) -> int:
    is_number = isinstance(start, int | float | np.integer | np.floating)
    if not is_number or not abs(start) <= _LAST_INDEX or start % 1:
        raise InputError(f"start must be a whole number of samples, at most 2**62, not {start!r}.")
    if start < position:
        raise InputError(f"start = {start} is before the last block's end, {position}. Samples come once.")
    return int(start)


def _checked_times(timestamps: ArrayLike, count: int) -> np.ndarray:
    times = _unmasked(timestamps)
    if times.dtype.kind not in "fiu":
        raise InputError(f"timestamps are seconds as real numbers, not {times.dtype}. Convert them.")
    if times.shape != (count,):
        raise InputError(f"{count} samples need as many timestamps, not shape {times.shape}.")
    return times.astype(np.float64, copy=False)
