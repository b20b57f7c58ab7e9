"""Tells the user of oddities in a stream that separation copes with, but that they may not know of."""

import numpy as np

from streamica.engine.events import EventLog
from streamica.ica.whitening import Whitening
from streamica.records import Model

_FAR_APART = 1e3  # between channels' amplitudes
_EXTREME = 1e9  # an amplitude this far from 1, either way
_LARGE_OFFSET = 100.0  # times a channel's amplitude
_OTHER_UNITS = 30.0  # halfway to a thousand
_CANCELLED = 0.01


class Oddities:
    """Reports each oddity once, and the rank whenever it changes."""

    def __init__(self, events: EventLog, given: Model | None) -> None:
        """The `given` model is one that the stream starts from."""
        self._events, self._given = events, given
        self._made: set[str] = set()
        self._rank_lost = 0

    def consider(self, whitening: Whitening, level: np.ndarray) -> None:
        """`level` is the raw signal's mean."""
        self._compare_sizes(whitening)
        amplitudes = np.linalg.norm(whitening.dewhitener, axis=1)
        used = np.flatnonzero(amplitudes)
        least, most = amplitudes[used].min(), amplitudes.max()
        if len(whitening.remainder) != self._rank_lost:
            self._rank_lost = len(whitening.remainder)
            count = len(whitening.whitener)
            self._events.tell(
                "rank", f"the {count + self._rank_lost} channels in use hold {count} components"
            )
        if len(used) > 2 and np.linalg.norm(whitening.dewhitener.sum(axis=0)) < _CANCELLED * least:
            self._once("average_reference", "the channels sum to zero, which costs one component")
        if most > _FAR_APART * least or most > _EXTREME or least < 1 / _EXTREME:
            self._once(
                "units", f"amplitudes run from {least:.3g} to {most:.3g}; each channel is scaled for learning"
            )
        if (offset := used[np.abs(level[used]) > _LARGE_OFFSET * amplitudes[used]]).size:
            self._once("offset", "a large DC offset is left out of learning: {}", offset)

    def _compare_sizes(self, whitening: Whitening) -> None:
        """Once, since the change detector takes any loudness for the sources' own."""
        if model := self._given:
            self._given = None
            ratio = np.linalg.norm(model.standardised.unmixing @ whitening.dewhitener, axis=1)
            if ratio.min() > _OTHER_UNITS or ratio.max() < 1 / _OTHER_UNITS:
                message = f"the values are {np.median(ratio):.2g} times the model's. State the units of both"
                self._events.tell("units", message)

    def _once(self, kind: str, message: str, channels: np.ndarray | None = None) -> None:
        if kind not in self._made:
            self._made.add(kind)
            self._events.tell(kind, message, channels)
