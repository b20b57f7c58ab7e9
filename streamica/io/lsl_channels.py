"""Channels as LSL describes them, live or in an XDF file."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from streamica.errors import InputError
from streamica.io.recording import Column
from streamica.io.roles import by_name
from streamica.roles import BIOSIGNALS, known_type

# A position as XDF gives it, in millimetres, and as MNE-LSL does, in metres.
PLACES = {("location/X", "location/Y", "location/Z"): 1e-3, ("loc/R0x", "loc/R0y", "loc/R0z"): 1.0}
KEYS = ("label", "unit", "type", "scaling_factor", *chain(*PLACES))  # paths within a channel's element


def lsl_columns(
    channels: Sequence[Mapping[str, str]], stream_type: str, holds_integers: bool
) -> tuple[list[Column], list[float]]:
    """The columns, and what turns each one's values into its unit. A channel maps `KEYS` to text."""
    usual = known_type(stream_type)
    columns = by_name(
        [Column(c["label"], c["unit"], known_type(c["type"]), position=_position(c)) for c in channels]
    )
    # The stream's type tells what its signals are, and is no reason to pass them through.
    if usual in BIOSIGNALS:
        columns = by_name([c if c.type or c.role else replace(c, type=usual) for c in columns])
    scales = [
        _scale(channel) if holds_integers and not column.is_trigger else 1.0
        for channel, column in zip(channels, columns, strict=True)
    ]
    return columns, scales


def marker_text(cells: Iterable[str | float]) -> str:
    """One sample of a marker stream, which may have several channels, and numbers."""
    return " ".join(
        filter(None, (cell.strip() if isinstance(cell, str) else f"{cell:.15g}" for cell in cells))
    )


def _position(channel: Mapping[str, str]) -> tuple[float, float, float] | None:
    for keys, metres in PLACES.items():
        with suppress(ValueError):
            x, y, z = (metres * float(channel[key]) for key in keys)
            if 0 < math.hypot(x, y, z) < math.inf:
                return x, y, z
    return None


def _scale(channel: Mapping[str, str]) -> float:
    try:
        scale = float(channel["scaling_factor"].replace(",", ".") or 1)
    except ValueError:
        scale = math.nan
    if not 0 < abs(scale) < math.inf:
        raise InputError(
            f"channel {channel['label']!r} has the scaling_factor {channel['scaling_factor']!r}, which is "
            "no usable number. Correct the stream's description."
        )
    return scale
