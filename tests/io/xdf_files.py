"""XDF files for tests. No library writes them."""

import struct

import numpy as np


def _chunk(tag, content):
    return b"\x04" + struct.pack("<IH", len(content) + 2, tag) + content


def xdf_stream(number, kind, rate, form, stamps, rows, labels=None, **each_channel):
    entries = "".join(f"<{key}>{value}</{key}>" for key, value in each_channel.items())
    channels = "".join(
        f"<channel><label>{label}</label>{entries}</channel>" for label in labels or [""] * len(rows[0])
    )
    header = (
        f"<info><name>{kind}{number}</name><type>{kind}</type><channel_count>{len(rows[0])}</channel_count>"
        f"<nominal_srate>{rate}</nominal_srate><channel_format>{form}</channel_format>"
        f"<desc><channels>{channels}</channels></desc></info>"
    )
    if form == "string":
        values = [b"".join(bytes([1, len(text)]) + text.encode() for text in row) for row in rows]
    else:
        values = [row.tobytes() for row in np.asarray(rows, form)]
    samples = b"".join(struct.pack("<Bd", 8, stamp) + row for stamp, row in zip(stamps, values, strict=True))
    return (
        _chunk(2, struct.pack("<I", number) + header.encode())
        + _chunk(4, struct.pack("<Idd", number, stamps[0], 0))
        + _chunk(3, struct.pack("<IBI", number, 4, len(stamps)) + samples)
    )


def xdf_file(*streams):
    return b"XDF:" + _chunk(1, b"<info><version>1.0</version></info>") + b"".join(streams)
