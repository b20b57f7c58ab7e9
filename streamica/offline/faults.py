"""What is wrong with a recording, by kind. It is judged from the samples alone, whatever model is applied."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamica.engine.conditioning.channels import ChannelWatch
from streamica.engine.events import EventLog
from streamica.io.extent import Span, extend_spans
from streamica.io.recording import Piece, Recording
from streamica.records import Block, Model, StreamInfo
from streamica.records.channels import LOST

GAPS, DEAD, STALLS, MISSING, SPIKES = "Gaps", "Dead channels", "Stalls", "Missing values", "Spikes"
_SPIKE_STEPS = 20  # times a step that one in ten exceeds. A sharp QRS complex at 125 Hz stays well below
_MOST_LISTED = 4


@dataclass(frozen=True)
class Fault:
    kind: str
    text: str
    rows: dict[str, list[Span]]  # where, under the name of a channel, or under "" for the whole recording

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


def spike_rows(samples: np.ndarray) -> np.ndarray:
    """The rows in which some channel leaps far out and straight back."""
    with np.errstate(invalid="ignore"):
        steps = np.diff(samples, axis=0)
    if len(steps) < 2 * _SPIKE_STEPS:
        return np.zeros(0, int)
    usual = np.quantile(np.nan_to_num(np.abs(steps[:: len(steps) // 256 + 1]), posinf=0), 0.9, axis=0)
    is_far = np.abs(steps) > np.where(usual > 0, _SPIKE_STEPS * usual, np.inf)
    rows, channels = np.nonzero(is_far[:-1] & is_far[1:])
    there, back = steps[rows, channels], steps[rows + 1, channels]
    return np.unique(rows[np.isfinite(there) & (there * back < 0)]) + 1


class FaultScan:
    """Looks at a recording while it is read for something else, so that it costs no pass of its own."""

    def __init__(self, recording: Recording) -> None:
        self._found: _Findings | None = None
        self._source = recording
        self.recording = replace(recording, read=self._read)

    def _read(self, _: Recording) -> Iterator[Piece]:
        findings = None if self._found else _Findings(self._source.info)
        for piece in self._source.pieces():
            if findings:
                findings.add(piece)
            yield piece
        self._found = self._found or findings

    def faults(self, model: Model) -> list[Fault]:
        """Once `recording` has been read to its end."""
        assert self._found
        return list(self._found.faults(model))


class _Findings:
    """Gaps are exact. The rest is placed to about a second, which bounds its size."""

    def __init__(self, info: StreamInfo) -> None:
        self._info, self._end = info, 0
        self._step = int(np.clip(round(info.sample_rate), 64, 4096))
        self._events = EventLog(info)
        self._watch = ChannelWatch(info, (), 1, self._events)
        self._spans = defaultdict[str, dict[str, list[Span]]](dict)
        self._causes = defaultdict[str, set[str]](set)  # of each channel's death
        self._spikes = 0
        self._missing = np.zeros(len(info.channels), int)

    def _mark(self, kind: str, first: int, last: int, channel: str = "") -> None:
        extend_spans(self._spans[kind].setdefault(channel, []), first, last)

    def add(self, piece: Piece) -> None:
        if piece.start > self._end:
            self._mark(GAPS, self._end, piece.start)
            for name, spans in self._spans[DEAD].items():
                if spans[-1][1] == self._end:  # as far as is known, it stays dead
                    self._mark(DEAD, self._end, piece.start, name)
        self._end = piece.end
        spikes = piece.start + spike_rows(piece.samples)
        self._spikes += len(spikes)
        for row in spikes[np.unique(spikes // self._step, return_index=True)[1]].tolist():
            self._mark(SPIKES, row, row + 1)
        holes = ~np.isfinite(piece.samples)
        has_holes = holes.any()
        if has_holes:
            self._missing += holes.sum(axis=0)
        for part in Block(piece.start, piece.samples).split(self._step):
            samples = np.ascontiguousarray(part.samples, np.float64)
            if has_holes and len(rows := np.flatnonzero(~np.isfinite(samples).all(axis=1))):
                self._mark(MISSING, part.start + int(rows[0]), part.start + int(rows[-1]) + 1)
            self._watch.inspect(samples, None)
            if (
                len(samples) >= self._watch.stall
                and (samples[0] == samples[-1]).all()
                and not np.ptp(samples, 0).any()
            ):
                self._mark(STALLS, part.start, part.end)
            for name, status in zip(self._info.channels, self._watch.statuses, strict=True):
                if status in LOST:
                    self._mark(DEAD, part.start, part.end, name)
                    self._causes[name].add("a copy" if status == "copy" else status)
        self._events.take()

    def faults(self, model: Model) -> Iterator[Fault]:
        if gaps := self._spans[GAPS]:
            lost = self._seconds(sum(last - first for first, last in gaps[""]))
            longest = sorted(gaps[""], key=lambda span: span[0] - span[1])
            each = [f"{self._seconds(last - first)} s at {self._seconds(first)} s" for first, last in longest]
            total = f"{len(each):,}, of {lost} s in all. The longest are " * (len(each) > _MOST_LISTED)
            yield Fault(GAPS, f"{total or 'no samples for '}{', '.join(each[:_MOST_LISTED])}.", gaps)
        if dead := self._spans[DEAD]:
            used = {
                name for name, column in zip(model.channels, model.unmixing.T, strict=True) if column.any()
            }
            each = [
                f"{name} ({' or '.join(sorted(self._causes[name]))}, {self._stretches(spans)})"
                for name, spans in dead.items()
            ]
            text = f"{_listed(each, 2 * _MOST_LISTED)}."
            if names := [name for name in dead if name in used]:
                text += f" The model uses {_listed(names)}, so the sources are wrong there."
                text += " To leave a channel out, name it in --bads."
            yield Fault(DEAD, text, dead)
        if stalls := self._spans[STALLS]:
            yield Fault(STALLS, f"every channel is flat, {self._stretches(stalls[''])}.", stalls)
        if missing := self._spans[MISSING]:
            worst = np.argsort(-self._missing, kind="stable")[: np.count_nonzero(self._missing)]
            each = [f"{self._missing[i]:,} in {self._info.channels[i]}" for i in worst]
            yield Fault(MISSING, f"{_listed(each)}.", missing)
        if spikes := self._spans[SPIKES]:
            first = self._seconds(spikes[""][0][0])
            yield Fault(SPIKES, f"{self._spikes:,} of one sample each, the first at {first} s.", spikes)

    def _seconds(self, samples: int) -> str:
        seconds = samples / self._info.sample_rate
        return f"{seconds:,.0f}" if seconds >= 100 else f"{seconds:.3g}"

    def _stretches(self, spans: list[Span]) -> str:
        if spans == [(0, self._end)]:
            return "throughout"
        return _listed([f"{self._seconds(first)} to {self._seconds(last)} s" for first, last in spans])


def _listed(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)
