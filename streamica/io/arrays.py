"""Reading the formats that hold little but samples: NPY, and WAV and its kin."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from streamica.errors import InputError
from streamica.io import roles
from streamica.io.recording import Column, Piece, Recording


def open_sound(path: Path) -> Recording:
    import soundfile

    sound = soundfile.info(path)
    columns = (Column(""),) * sound.channels
    return Recording(path, columns, sound.samplerate, _sound_pieces, expected_rows=sound.frames)


def _sound_pieces(recording: Recording) -> Iterator[Piece]:
    import soundfile

    with soundfile.SoundFile(recording.path) as sound:
        yield from recording.pieces_of(lambda first, last: sound.read(last - first, always_2d=True), {})


def open_npy(path: Path) -> Recording:
    stored = np.load(path, mmap_mode="r")
    table = _npy_table(path)
    if table.ndim != 2 or table.dtype.kind not in "fiu":
        raise InputError(
            f"{path.name} holds {stored.dtype} of shape {stored.shape}. Save real numbers as (samples, channels)."
        )
    names = stored.dtype.names or ("",) * table.shape[1]
    head = np.array(table[: 2**16 // max(1, table.shape[1])], np.float64)
    found = [roles.by_values(values, may_be_time=i == 0) for i, values in enumerate(head.T)]
    columns = [
        Column(name, role="" if role in roles.IDLE else role) for name, role in zip(names, found, strict=True)
    ]
    notes = ("The array is wider than long, so each of its rows is a channel.",) if _is_wide(stored) else ()
    return Recording(path, tuple(columns), 0.0, _npy_pieces, expected_rows=len(table), notes=notes)


def _is_wide(stored: np.ndarray) -> bool:
    return stored.ndim == 2 and 0 < stored.shape[0] < stored.shape[1]


def _npy_table(path: Path) -> np.ndarray:
    stored = np.load(path, mmap_mode="r")
    if stored.dtype.names:
        return structured_to_unstructured(stored)
    return stored.T if _is_wide(stored) else stored


def _npy_pieces(recording: Recording) -> Iterator[Piece]:
    # Mapped afresh for each piece, or every page that was read would stay in this process's memory.
    def rows(first: int, last: int) -> np.ndarray:
        return np.array(_npy_table(recording.path)[first:last], np.float64, order="C")

    return recording.pieces_of(rows, {})
