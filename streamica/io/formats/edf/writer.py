"""Writing EDF and BDF a few data records at a time, with annotations and gaps."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamica.io.extent import Extent, Span, measure, padding
from streamica.io.formats.ascii_names import ascii_names
from streamica.io.formats.edf.header import RANGE_FIELDS, calibration, header_bytes, is_plus, number_field
from streamica.io.formats.edf.ranges import signal_ranges
from streamica.io.recording import SKIP, Annotation, Column, Piece, Recording
from streamica.io.roles import with_eeg_units

_MISSING = "BAD_missing"
_MOST_SHORT_RECORDS = 200_000  # other programs read a great many tiny records slowly


def write_edf(recording: Recording, path: Path) -> list[Column]:
    kind, width = ("BDF", 3) if path.suffix.lower() == ".bdf" else ("EDF", 2)
    extent = measure(recording)
    rows = _record_rows(recording, extent)
    stretches, pads = _whole_records(extent.runs, rows)
    ranges = {
        c.name: signal_ranges(c, extent.ranges[c.name], 2 ** (8 * width - 1)) for c in recording.columns
    }
    columns = [column for column in recording.columns if ranges[column.name]]
    if not recording.edf_header:
        columns = with_eeg_units(columns, [extent.ranges[column.name].spread for column in columns])
    signals = [
        {
            **column.edf_header,
            **ranges[column.name],
            "label": label,
            "unit": column.unit.replace("microvolts", "uV"),
            "samples": str(round(rows * (column.rate or recording.sample_rate) / recording.sample_rate)),
        }
        for column, label in zip(columns, ascii_names((column.name for column in columns), 16), strict=True)
    ]
    lists = _AnnotationLists(recording, extent.missing, pads, stretches, rows, width)
    variant = f"{kind}+{'D' if stretches[0][0] or len(stretches) > 1 else 'C'}" if lists.size else ""
    with path.open("wb") as file:
        file.write(
            header_bytes(recording, [*signals, *lists.signal(kind)], variant, lists.records, rows, width)
        )
        texts = iter(lists)
        for records in _records(recording, _padded(recording, pads), columns, signals):
            stored = _little_endian(records, width)
            notes = np.frombuffer(b"".join(next(texts) for _ in stored), np.uint8)
            file.write(np.hstack([stored, notes.reshape(len(stored), -1)]).data)
    return columns


def _record_rows(recording: Recording, extent: Extent) -> int:
    """Samples in a record: up to a second, exact in the header and, if possible, leaving none over."""
    rate = recording.sample_rate
    for column in recording.passthrough:
        if column.rate:  # only the original length suits every rate
            return round(int(column.edf_header["samples"]) * rate / column.rate)
    common = math.gcd(*(end - start for start, end in extent.runs))
    total = sum(end - start for start, end in extent.runs)

    def fault(rows: int) -> tuple[float, bool, float]:
        error = abs(float(number_field(rows / rate)) * rate / rows - 1)
        fits = common % rows == 0 and (total // rows <= _MOST_SHORT_RECORDS or rows >= rate / 4)
        return max(error, 1e-9), not fits, abs(math.log(rows / rate))

    return min(range(1, min(max(math.ceil(rate), 2000), 20_000) + 1), key=fault)


def _whole_records(runs: list[Span], rows: int) -> tuple[list[Span], list[Span]]:
    """The stretches of whole records that cover the runs, and the rows in them that are only padding."""
    stretches: list[Span] = []
    pads: list[Span] = []
    for start, end in runs:
        if stretches and start <= stretches[-1][1]:
            pads[-1] = (pads[-1][0], start)
            start = stretches.pop()[0]
        stretches.append((start, end + (start - end) % rows))
        pads.append((end, stretches[-1][1]))
    return stretches, [(first, last) for first, last in pads if last > first]


class _AnnotationLists:
    """Each record's annotation bytes: its start time, and an even share of the annotations."""

    def __init__(
        self,
        recording: Recording,
        missing: list[Span],
        pads: list[Span],
        stretches: list[Span],
        rows: int,
        width: int,
    ) -> None:
        rate = recording.sample_rate
        self._offset = recording.started.microsecond / 1e6 if recording.started else 0.0
        self._starts = [range(start, end, rows) for start, end in stretches]
        self._sample_s = float(number_field(rows / rate)) / rows
        self._width = width
        self.records = sum(map(len, self._starts))
        marks = [(span, _MISSING) for span in missing] + [(span, SKIP) for span in pads]
        notes = [Annotation(first / rate, (last - first) / rate, text) for (first, last), text in marks]
        notes = sorted([*recording.annotations, *notes], key=lambda note: note.onset)
        self._shares: dict[int, bytes] = {}
        for i, note in enumerate(notes):
            record = i * self.records // len(notes)
            self._shares[record] = self._shares.get(record, b"") + self._encoded(note)
        is_plain = not (notes or self._offset or stretches[0][0] or len(stretches) > 1 or is_plus(recording))
        longest = (
            len(f"+{stretches[-1][1] / rate + 1:.7f}") + 3 + max(map(len, self._shares.values()), default=0)
        )
        self.size = 0 if is_plain else longest + -longest % width

    def signal(self, kind: str) -> list[dict[str, str]]:
        limit = 2 ** (8 * self._width - 1)
        ranges = dict(zip(RANGE_FIELDS, ("-1", "1", str(-limit), str(limit - 1)), strict=True))
        signal = {"label": f"{kind} Annotations", "samples": str(self.size // self._width), **ranges}
        return [signal] if self.size else []

    def __iter__(self) -> Iterator[bytes]:
        for record, start in enumerate(start for starts in self._starts for start in starts):
            text = self._encoded(Annotation(start * self._sample_s, 0, "")) + self._shares.get(record, b"")
            yield text.ljust(self.size, b"\0") if self.size else b""

    def _encoded(self, note: Annotation) -> bytes:
        onset, duration = (
            f"{s:+.7f}".rstrip("0").rstrip(".") for s in (note.onset + self._offset, note.duration)
        )
        text = note.text.translate({0: " ", 0x14: " ", 0x15: " "})
        return (onset + (f"\x15{duration[1:]}" if note.duration else "") + f"\x14{text}\x14\0").encode()


def _padded(recording: Recording, pads: list[Span]) -> Iterator[Piece]:
    ends = dict(pads)
    for piece in recording.pieces():
        yield piece
        yield from padding(recording, piece.end, ends.get(piece.end, 0))


def _records(
    recording: Recording, pieces: Iterator[Piece], columns: list[Column], signals: list[dict[str, str]]
) -> Iterator[np.ndarray]:
    """Whole records as (records, values) of int32. Where a value is missing, the last one is held."""
    sizes = [int(signal["samples"]) for signal in signals]
    scales = [calibration(signal) for signal in signals]
    last = [min(max(0, int(s["digital_min"])), int(s["digital_max"])) for s in signals]
    waiting = [np.empty(0, "<i4")] * len(columns)
    for piece in pieces:
        values = recording.values(piece)
        for i, (column, (gain, offset)) in enumerate(zip(columns, scales, strict=True)):
            known_values = (
                np.nan_to_num(values[column.name]) if column.role == "marker" else values[column.name]
            )
            stored = np.rint((known_values - offset) / gain)
            if not (known := np.isfinite(stored)).all():
                stored = np.r_[last[i], stored][np.maximum.accumulate(known * np.arange(1, len(known) + 1))]
            last[i] = stored[-1] if len(stored) else last[i]
            waiting[i] = np.concatenate([waiting[i], stored.astype("<i4")])
        if count := min(len(stored) // size for stored, size in zip(waiting, sizes, strict=True)):
            parts = [np.split(stored, [count * size]) for stored, size in zip(waiting, sizes, strict=True)]
            waiting = [rest for _, rest in parts]
            yield np.hstack([whole.reshape(count, -1) for whole, _ in parts])


def _little_endian(records: np.ndarray, width: int) -> np.ndarray:
    if width == 2:
        return records.astype("<i2").view(np.uint8)
    return records.view(np.uint8).reshape(-1, 4)[:, :3].reshape(len(records), -1)
