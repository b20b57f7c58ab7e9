"""Writing NPY and WAV, which hold no names, no annotations and no gaps. A gap becomes rows of NaN."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamica.io.extent import measure, without_gaps
from streamica.io.recording import Column, Recording

_WAV_BYTES = 2**32 - 2**20
_PEAK = 0.99


def write_npy(recording: Recording, path: Path) -> list[Column]:
    """Returns the columns that were written."""
    columns, rows = _columns(recording, path), 0
    header = {"descr": "<f8", "fortran_order": False, "shape": (0, len(columns))}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)  # NumPy leaves room for the row count to grow
        for table in _tables(recording, columns):
            file.write(np.ascontiguousarray(table, "<f8").data)
            rows += len(table)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, len(columns))})
    return columns


def write_wav(recording: Recording, path: Path) -> list[Column]:
    """Returns the columns that were written. Samples are floats, so none clips."""
    import soundfile

    columns, extent = _columns(recording, path), measure(recording)
    peaks = [max(-extent.ranges[c.name].low, extent.ranges[c.name].high) for c in columns]
    # A source has no scale of its own, and players clip what is above 1.
    gains = [
        _PEAK / peak if c.type == "source" and peak > 0 else 1 for c, peak in zip(columns, peaks, strict=True)
    ]
    container = "WAV" if 4 * len(columns) * extent.runs[-1][1] < _WAV_BYTES else "RF64"
    rate = round(recording.sample_rate)
    try:
        with soundfile.SoundFile(path, "w", rate, len(columns), "FLOAT", format=container) as sound:
            for table in _tables(recording, columns):
                sound.write(table * gains)
    except soundfile.LibsndfileError as error:
        raise OSError("the system refused; check that the disk has room") from error
    return columns


def _columns(recording: Recording, path: Path) -> list[Column]:
    """With no names, a pass-through column can be recognised only by keeping its place in a like file."""
    is_alike = recording.path.suffix.lower() == path.suffix.lower()
    return list(recording.columns if is_alike else recording.signals)


def _tables(recording: Recording, columns: list[Column]) -> Iterator[np.ndarray]:
    for piece in without_gaps(recording):
        is_all_signals = len(columns) == len(recording.signals)
        yield piece.samples if is_all_signals else np.column_stack(list(recording.values(piece).values()))
