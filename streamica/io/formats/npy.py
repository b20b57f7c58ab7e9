"""NPY: one array, with no sample rate and no gaps."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from streamica.errors import InputError
from streamica.io import roles
from streamica.io.extent import nameless_columns, without_gaps
from streamica.io.recording import Column, Recording
from streamica.settings import MAX_CHANNELS


def open_npy(path: Path) -> Recording:
    stored = np.load(path, mmap_mode="r")
    is_table = stored.ndim == 1 if stored.dtype.names else stored.ndim == 2 and stored.dtype.kind in "fiu"
    if not is_table or stored.size == 0:
        raise InputError(
            f"{path.name} holds {stored.dtype} of shape {stored.shape}. Save real (samples, channels)."
        )
    is_wide = stored.ndim == 2 and stored.shape[0] < stored.shape[1]
    table = stored.T if is_wide else stored
    names = stored.dtype.names or ("",) * table.shape[1]
    if len(names) > 4 * MAX_CHANNELS:
        raise InputError(f"{path.name} has {len(names)} channels. Save at most {MAX_CHANNELS}.")
    rows = partial(_rows, path, table)
    found = [roles.by_values(values.astype(float)) for values in rows(0, min(len(table), 1000)).T]
    # So short a look shows a time or a count, but not that a quiet channel is no signal.
    columns = [
        Column(n, role=r if r in ("time", "counter") else "") for n, r in zip(names, found, strict=True)
    ]
    notes = ("The array is wider than long, so each of its rows is a channel.",) * is_wide
    return Recording(
        path, tuple(columns), 0.0, lambda opened: opened.pieces_of(rows, {}), len(table), notes=notes
    )


def _rows(path: Path, table: np.memmap, first: int, last: int) -> np.ndarray:
    """Read rather than mapped, or every page that was seen would stay in this process's memory."""

    def values(start: int, count: int) -> np.ndarray:
        return np.fromfile(path, table.dtype, count, offset=table.offset + start * table.itemsize)

    if table.dtype.names:
        return structured_to_unstructured(values(first, last - first), np.dtype(np.float64))
    length, width = table.shape
    if table.flags.c_contiguous:
        return values(first * width, (last - first) * width).reshape(-1, width)
    return np.array([values(column * length + first, last - first) for column in range(width)]).T


def write_npy(recording: Recording, path: Path) -> list[Column]:
    columns, rows = nameless_columns(recording, path), 0
    header = {"descr": "<f8", "fortran_order": False, "shape": (0, len(columns))}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)  # NumPy leaves room for the row count to grow
        for piece in without_gaps(recording):
            table = recording.table(piece, columns)
            file.write(np.ascontiguousarray(table, "<f8").data)
            rows += len(table)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, len(columns))})
    return columns
