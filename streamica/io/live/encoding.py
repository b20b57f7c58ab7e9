"""Blocks as bytes for other programs: CSV, JSON or bare values."""

import numpy as np
from pydantic_core import to_json

from streamica.io.events import DURATION_HEADING, TEXT_HEADING
from streamica.io.formats.text.writer import TIME_HEADING, note_cells, text_cell
from streamica.records import Block, Marker, StreamInfo

BARE_TYPES = {name: np.dtype(name).newbyteorder("<") for name in ("float32", "float64", "int16", "int32")}
FORMATS = ("csv", "json", *BARE_TYPES)


def header(form: str, info: StreamInfo, with_time: bool, with_markers: bool = False) -> bytes:
    """What goes before the first block."""
    names = (TIME_HEADING,) * with_time + info.channels + (TEXT_HEADING, DURATION_HEADING) * with_markers
    return (",".join(map(text_cell, names)) + "\n").encode() if form == "csv" else b""


def encode(form: str, info: StreamInfo, block: Block, with_time: bool, with_markers: bool = False) -> bytes:
    """Text keeps every digit. Integers are rounded and clipped, and a missing value is zero in them.

    JSON always has the block's markers, and CSV has columns for them if `with_markers`.
    """
    samples = block.samples
    if form == "json":
        fields = {"stream": info.name, "channels": info.channels, "sample_rate": info.sample_rate}
        fields |= {"start": block.start, "samples": samples.tolist()}
        if block.markers:
            fields["markers"] = block.markers
        return to_json(fields, inf_nan_mode="null") + b"\n"
    if form == "csv":
        if with_time:
            samples = np.column_stack([np.arange(block.start, block.end) / info.sample_rate, samples])
        rows = to_json(samples.tolist())[2:-2].split(b"],[")
        ends = _marker_cells(block) if with_markers else [b""] * len(rows)
        return b"".join(row + end + b"\n" for row, end in zip(rows, ends, strict=True))
    if BARE_TYPES[form].kind == "i":
        limits = np.iinfo(form)
        samples = np.nan_to_num(samples).round().clip(limits.min, limits.max)
    return samples.astype(BARE_TYPES[form]).tobytes()


def _marker_cells(block: Block) -> list[bytes]:
    by_row: dict[int, list[Marker]] = {}
    for marker in block.markers:
        by_row.setdefault(block.row_of(marker), []).append(marker)
    ends = [b",,"] * len(block.samples)
    for row, markers in by_row.items():
        ends[row] = ",".join(["", *note_cells(markers)]).encode()
    return ends
