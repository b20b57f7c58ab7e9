"""Reading EDF, BDF and their "+" forms, a few data records at a time.

The records are decoded here because edfio holds a whole BDF in memory and keeps the start times of
discontinuous records to itself, and MNE joins such records silently.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from streamica.errors import InputError
from streamica.io.formats.edf.header import calibration, read_header, start_time, value_width
from streamica.io.formats.edf.subject import read_passband, read_subject
from streamica.io.recording import Annotation, Column, Piece, Recording, row_ranges, split_at_gaps
from streamica.io.roles import by_name

_ANNOTATION_LABELS = ("EDF Annotations", "BDF Annotations")
_MOST_CODES = 1024
_ANNOTATION_LIST = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]+))?\x14([^\x00]*)")


@dataclass(frozen=True)
class _Records:
    """Where the data records are, and where each signal is within one."""

    path: Path
    offset: int
    count: int
    width: int  # bytes a value: 2 in EDF, 3 in BDF
    values: int  # in one record
    signals: list[slice]
    annotations: list[slice]

    def read(self) -> Iterator[tuple[range, np.ndarray]]:
        """A few records at a time: their numbers, and their stored integers with a row for each."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for first, last in row_ranges(self.count, self.values):
                stored = _integers(file, (last - first) * self.values, self.width)
                yield range(first, last), stored.reshape(last - first, -1)


def open_edf(path: Path) -> Recording:
    header, signals = read_header(path)
    records = _locate_records(path, header, signals)
    duration = float(header["duration"])
    ordinary = [signal for signal in signals if signal["label"] not in _ANNOTATION_LABELS]
    columns = by_name(
        [_column(s, span, records, duration) for s, span in zip(ordinary, records.signals, strict=True)]
    )
    onsets, annotations = _read_annotations(records, duration)
    omissions = []
    if int(header["records"]) > records.count:
        omissions.append(f"The file is cut short: it holds {records.count} of {header['records']} records.")
    elif extra := path.stat().st_size - records.offset - records.count * records.values * records.width:
        omissions.append(f"The {extra} bytes after the last of the file's records are left out.")
    first = onsets.pop(0, 0.0)
    return Recording(
        path,
        tuple(columns),
        sample_rate=0.0,  # each column has its own
        read=partial(_pieces, records, {i: onset - first for i, onset in onsets.items()}, duration),
        expected_rows=round(records.count * duration * max((c.rate or 0 for c in columns), default=0)),
        annotations=tuple(replace(note, onset=note.onset - first) for note in annotations),
        omissions=omissions,
        started=start_time(header, first),
        subject=read_subject(header["patient"]),
        passband=read_passband(c.edf_header["prefilter"] for c in columns if not c.role),
        edf_header=header,
    )


def _column(signal: dict[str, str], span: slice, records: _Records, duration: float) -> Column:
    label = signal["label"].lower()
    has_flags = label == "status" and records.width == 3
    if has_flags or (label in ("status", "trigger") and _scale_spoils_codes(signal, span, records)):
        signal = signal | {"physical_min": signal["digital_min"], "physical_max": signal["digital_max"]}
    rate = round(int(signal["samples"]) / duration, 9)
    return Column(signal["label"], signal["unit"], rate=rate, edf_header=signal, has_flags=has_flags)


def _scale_spoils_codes(signal: dict[str, str], span: slice, records: _Records) -> bool:
    """Some writers store the codes under the EEG's scale, and others scale the codes. Codes are whole."""
    gain, offset = calibration(signal)
    if (gain, offset) == (1, 0):
        return False
    levels = np.empty(0)
    for _, stored in records.read():
        if len(levels := np.union1d(levels, stored[:, span])) > _MOST_CODES:
            return False  # a voltage, as from a photodiode
    return abs(gain) > 1 or bool((_as_codes(levels * gain + offset, gain) % 1).any())


def _as_codes(values: np.ndarray, gain: float) -> np.ndarray:
    """A code that was scaled comes back within one step, and 6.9998 would be cut to 6."""
    whole = np.rint(values)
    return np.where(np.abs(values - whole) < min(abs(gain) * 0.999, 0.25), whole, values)


def _locate_records(path: Path, header: dict[str, str], signals: list[dict[str, str]]) -> _Records:
    ends = np.cumsum([int(signal["samples"]) for signal in signals]).tolist()
    spans = [slice(first, last) for first, last in zip([0, *ends], ends, strict=False)]
    is_text = [signal["label"] in _ANNOTATION_LABELS for signal in signals]
    if all(is_text):
        raise InputError(f"{path.name} holds annotations but no signals. Give the recording itself.")
    width, offset = value_width(path, header), 256 * (len(signals) + 1)
    count = max(0, path.stat().st_size - offset) // (width * ends[-1])
    if int(header["records"]) > 0:  # it is -1, or 0, until the recording is closed
        count = min(count, int(header["records"]))
    ordinary = [span for span, text in zip(spans, is_text, strict=True) if not text]
    texts = [span for span, text in zip(spans, is_text, strict=True) if text]
    return _Records(path, offset, count, width, ends[-1], ordinary, texts)


def _read_annotations(records: _Records, duration: float) -> tuple[dict[int, float], list[Annotation]]:
    """The start time of each record that does not follow on from the last, and every annotation."""
    onsets: dict[int, float] = {}
    annotations = []
    expected, half_sample_s = np.inf, duration / 2 / max(span.stop - span.start for span in records.signals)
    with records.path.open("rb", buffering=0) as file:
        for record in range(records.count):
            for span in records.annotations:
                file.seek(records.offset + (record * records.values + span.start) * records.width)
                lists = _ANNOTATION_LIST.findall(file.read((span.stop - span.start) * records.width))
                if lists and span is records.annotations[0]:
                    onset = float(lists[0][0])
                    if abs(onset - expected) > half_sample_s:
                        onsets[record] = onset
                    expected = onset + duration
                annotations += [
                    Annotation(float(start), float(length or 0), text.decode(errors="replace"))
                    for start, length, texts in lists
                    for text in texts.split(b"\x14")
                    if text
                ]
    return onsets, annotations


def _pieces(
    records: _Records, onsets: dict[int, float], duration: float, recording: Recording
) -> Iterator[Piece]:
    spans = dict(zip((column.name for column in recording.columns), records.signals, strict=True))
    scales = {column.name: calibration(column.edf_header) for column in recording.columns}
    chosen = [spans[column.name] for column in recording.signals]
    per_record = chosen[0].stop - chosen[0].start
    gains, offsets = np.tile(np.array([scales[column.name] for column in recording.signals]).T, per_record)
    wanted = np.concatenate([np.arange(span.start, span.stop) for span in chosen])
    is_run = wanted[-1] - wanted[0] + 1 == len(wanted)  # then no copy is needed to pick them
    start = 0
    for numbers, stored in records.read():
        picked = stored[:, wanted[0] : wanted[-1] + 1] if is_run else stored.take(wanted, axis=1)
        by_row = picked.reshape(len(stored), len(chosen), per_record).swapaxes(1, 2)
        samples = by_row.astype(np.float64, order="C").reshape(len(stored), -1)
        samples *= gains
        samples += offsets
        samples = samples.reshape(-1, len(chosen))
        others = {
            c.name: stored[:, spans[c.name]].ravel() * scales[c.name][0] + scales[c.name][1]
            for c in recording.passthrough
        }
        for column in recording.passthrough:
            if column.is_trigger:
                others[column.name] = _as_codes(others[column.name], scales[column.name][0])
        gaps: dict[int, int] = {}
        for record in filter(onsets.__contains__, numbers):
            row = (record - numbers.start) * per_record
            due = round(onsets[record] / duration * per_record)
            gaps[row] = max(0, due - start - row - sum(gaps.values()))
        yield from split_at_gaps(Piece(start, samples, others), gaps)
        start += len(samples) + sum(gaps.values())


def _integers(file: BinaryIO, count: int, width: int) -> np.ndarray:
    if width == 2:
        return np.frombuffer(file.read(2 * count), "<i2")
    # Each 24-bit value is read with the byte before it, which the shift drops while keeping the sign.
    return np.ndarray(count, "<i4", b"\0" + file.read(3 * count), strides=3) >> 8
