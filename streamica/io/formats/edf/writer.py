"""Writing EDF and BDF a few data records at a time.

Gaps are filled and annotated, because MNE joins the records of an EDF+D silently and pyedflib refuses them.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamica.io.extent import Extent, measure, without_gaps
from streamica.io.formats.ascii_names import ascii_names
from streamica.io.formats.edf.header import RANGE_FIELDS, calibration, header_bytes, number_field
from streamica.io.formats.edf.ranges import signal_ranges
from streamica.io.formats.edf.subject import prefilter_field
from streamica.io.recording import SKIP, Annotation, Column, Piece, Recording
from streamica.io.roles import with_eeg_units
from streamica.units import parse, si_factor, symbol

_MISSING = "BAD_missing"
_FREE_TEXT = ("transducer", "prefilter", "reserved")
_MOST_SHORT_RECORDS = 200_000  # other programs read a great many tiny records slowly
_RATE_TOLERANCE = 1e-6  # about what the header's eight characters give an awkward rate
_MOST_RECORD_BYTES = 61_440  # by the specification


def write_edf(recording: Recording, path: Path) -> list[Column]:
    kind, width = ("BDF", 3) if path.suffix.lower() == ".bdf" else ("EDF", 2)
    recording = _in_usual_voltages(recording)
    extent = measure(recording)
    ranges = {
        c.name: signal_ranges(c, extent.ranges[c.name], 2 ** (8 * width - 1)) for c in recording.columns
    }
    columns = [column for column in recording.columns if ranges[column.name]]
    if not recording.edf_header:
        columns = with_eeg_units(columns, [extent.ranges[column.name].spread for column in columns])
    shares = np.array([(column.rate or recording.sample_rate) / recording.sample_rate for column in columns])
    lists = _laid_out(recording, extent, shares, width)
    signals = [
        {
            "prefilter": prefilter_field(recording.passband) if column.is_measured else "",
            "unit": "" if column.is_trigger else symbol(column.unit),
            **ranges[column.name],
            "label": label,
            "samples": str(round(lists.rows * share)),
        }
        for column, share, label in zip(
            columns, shares, ascii_names((c.name for c in columns), 16), strict=True
        )
    ]
    for signal, column in zip(signals, columns, strict=True):
        signal |= {key: column.edf_header[key] for key in _FREE_TEXT if column.edf_header}
    variant = f"{kind}+C" if lists.size else ""
    with path.open("wb") as file:
        file.write(
            header_bytes(
                recording, [*signals, *lists.signal(kind)], variant, lists.records, lists.rows, width
            )
        )
        texts = iter(lists)
        pieces = without_gaps(recording, width, lists.records * lists.rows)
        for records in _records(recording, pieces, columns, signals):
            stored = _little_endian(records, width)
            notes = np.frombuffer(b"".join(next(texts) for _ in stored), np.uint8)
            file.write(np.hstack([stored, notes.reshape(len(stored), -1)]).data)
    return columns


def _in_usual_voltages(recording: Recording) -> Recording:
    """MNE takes every unit but uV and mV for volts, so nanovolts and the like become microvolts."""
    factors = {
        c.name: si_factor(c.unit) / 1e-6
        for c in recording.columns
        if parse(c.unit).base == "V" and parse(c.unit).prefix not in ("", "m", "u")
        if not (c.edf_header or c.is_trigger or c.is_text)
    }
    columns = [replace(c, unit="uV") if c.name in factors else c for c in recording.columns]
    return recording.rescaled(factors, columns)


def _laid_out(recording: Recording, extent: Extent, shares: np.ndarray, width: int) -> "_AnnotationLists":
    """The best records that are small enough. `shares` are the columns' rates over that of the signals."""
    rate, length = recording.sample_rate, extent.runs[-1][1]
    rates = set(shares.tolist())
    own = [
        round(int(c.edf_header.get("samples", 1)) * rate / c.rate) or 1
        for c in recording.passthrough
        if c.rate
    ]

    def fault(rows: int) -> tuple[float, ...]:
        duration = float(number_field(rows / rate))
        error = max(abs(round(rows * share) / duration / (rate * share) - 1) for share in rates)
        is_large = rows * shares.sum() * width > _MOST_RECORD_BYTES
        fits = length % rows == 0 and (length // rows <= _MOST_SHORT_RECORDS or rows >= rate / 4)
        # Readers divide just so, and MNE will not join files whose rates differ in the last digit.
        inexact = 0.0 if rows / duration == rate else max(error, 1e-9)
        return max(error, _RATE_TOLERANCE), is_large, inexact, not fits, abs(math.log(rows / rate))

    faults = {rows: fault(rows) for rows in {*own, *range(1, min(max(math.ceil(rate), 2000), 20_000) + 1)}}
    ranked = sorted(faults, key=faults.__getitem__)
    for rows in (rows for rows in ranked if faults[rows][:2] == (faults[ranked[0]][0], False)):
        lists = _AnnotationLists(recording, extent, rows, width)
        if rows * shares.sum() * width + lists.size <= _MOST_RECORD_BYTES:
            return lists
    return _AnnotationLists(recording, extent, ranked[0], width)  # the right rate matters more


class _AnnotationLists:
    """The annotation bytes of records of `rows` samples: a start time, and an even share of the notes."""

    def __init__(self, recording: Recording, extent: Extent, rows: int, width: int) -> None:
        rate, length = recording.sample_rate, extent.runs[-1][1]
        self.rows, self.records = rows, math.ceil(length / rows)
        self._offset = recording.started.microsecond / 1e6 if recording.started else 0.0
        self._duration = float(number_field(rows / rate))
        self._width = width
        pads = extent.gaps + [(length, self.records * rows)] * bool(length % rows)
        marks = [(span, _MISSING) for span in extent.missing] + [(span, SKIP) for span in pads]
        notes = [Annotation(first / rate, (last - first) / rate, text) for (first, last), text in marks]
        notes = sorted([*recording.annotations, *notes], key=lambda note: note.onset)
        self._shares: dict[int, bytes] = {}
        for i, note in enumerate(notes):
            record = i * self.records // len(notes)
            self._shares[record] = self._shares.get(record, b"") + self._encoded(note)
        is_plain = not (notes or self._offset or "DF+" in recording.edf_header.get("variant", ""))
        longest = len(f"+{self.records * self._duration + 1:.7f}") + 3
        longest += max(map(len, self._shares.values()), default=0)
        self.size = 0 if is_plain else longest + -longest % width

    def signal(self, kind: str) -> list[dict[str, str]]:
        limit = 2 ** (8 * self._width - 1)
        ranges = dict(zip(RANGE_FIELDS, ("-1", "1", str(-limit), str(limit - 1)), strict=True))
        signal = {"label": f"{kind} Annotations", "samples": str(self.size // self._width), **ranges}
        return [signal] if self.size else []

    def __iter__(self) -> Iterator[bytes]:
        for record in range(self.records):
            text = self._encoded(Annotation(record * self._duration, 0, "")) + self._shares.get(record, b"")
            yield text.ljust(self.size, b"\0") if self.size else b""

    def _encoded(self, note: Annotation) -> bytes:
        onset, duration = (
            f"{s:+.7f}".rstrip("0").rstrip(".") for s in (note.onset + self._offset, note.duration)
        )
        text = note.text.translate({0: " ", 0x14: " ", 0x15: " "})
        return (onset + (f"\x15{duration[1:]}" if note.duration else "") + f"\x14{text}\x14\0").encode()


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
