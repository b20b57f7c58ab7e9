"""Reading a WFDB record, as PhysioNet publishes them, through the wfdb package."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamica.errors import InputError, import_extra
from streamica.io.recording import Annotation, Column, Piece, Recording, row_ranges


def open_wfdb(path: Path) -> Recording:
    wfdb = import_extra("wfdb", "wfdb", f"reading {path.name}")
    header, beats = wfdb.read_header(path), path.with_suffix(".atr")
    if header.n_frames is None:  # wfdb then reads only the whole record at once
        raise InputError(f"{path.name} states no length. Add that to its first line, after the rate.")
    # A signal may have several samples in each frame, which wfdb would otherwise average.
    read = partial(wfdb.read_record, path, layout="expanded")
    first = read(stop=1)
    counts = first.signals.samples_per_frame
    columns = tuple(
        Column(signal.name or "", signal.units or "", rate=header.fs * count)
        for signal, count in zip(first.metadata.signals, counts, strict=True)
    )
    return Recording(
        path,
        columns,
        sample_rate=0.0,  # each column has its own
        read=partial(_pieces, read, header.n_frames, sum(counts)),
        expected_rows=header.n_frames * max(counts),
        annotations=_annotations(wfdb.read_annotations(beats)) if beats.exists() else (),
        started=header.base_datetime,
        companions=tuple(path.parent / signal.file_name for signal in getattr(header, "signals", ())),
    )


def _annotations(found: Any) -> tuple[Annotation, ...]:
    return tuple(
        Annotation(int(sample) / found.fs, 0.0, f"{symbol} {note}".strip(" \0"))
        for sample, symbol, note in zip(found.sample, found.symbol, found.aux_note, strict=True)
    )


def _pieces(read: Any, frames: int, frame_values: int, recording: Recording) -> Iterator[Piece]:
    start = 0
    for first, last in row_ranges(frames, frame_values):
        values = list(zip(recording.columns, read(start=first, stop=last).signals.values, strict=True))
        samples = np.column_stack([signal for column, signal in values if not column.role])
        yield Piece(start, samples, {column.name: signal for column, signal in values if column.role})
        start += len(samples)
