"""Blocks as bytes for other programs: CSV, JSON or bare values."""

import numpy as np
from pydantic_core import to_json

from streamica.io.formats.text.writer import TIME_HEADING, text_cell
from streamica.records import Block, StreamInfo

BARE_TYPES = {name: np.dtype(name).newbyteorder("<") for name in ("float32", "float64", "int16", "int32")}
FORMATS = ("csv", "json", *BARE_TYPES)


def header(form: str, info: StreamInfo, with_time: bool) -> bytes:
    """What goes before the first block."""
    names = (TIME_HEADING,) * with_time + info.channels
    return (",".join(map(text_cell, names)) + "\n").encode() if form == "csv" else b""


def encode(form: str, info: StreamInfo, block: Block, with_time: bool) -> bytes:
    """Text keeps every digit. Integers are rounded and clipped, and a missing value is zero in them."""
    samples = block.samples
    if form == "json":
        fields = {"stream": info.name, "channels": info.channels, "sample_rate": info.sample_rate}
        fields |= {"start": block.start, "samples": samples.tolist()}
        return to_json(fields, inf_nan_mode="null") + b"\n"
    if form == "csv":
        if with_time:
            samples = np.column_stack([np.arange(block.start, block.end) / info.sample_rate, samples])
        return to_json(samples.tolist())[2:-2].replace(b"],[", b"\n") + b"\n"
    if BARE_TYPES[form].kind == "i":
        limits = np.iinfo(form)
        samples = np.nan_to_num(samples).round().clip(limits.min, limits.max)
    return samples.astype(BARE_TYPES[form]).tobytes()
