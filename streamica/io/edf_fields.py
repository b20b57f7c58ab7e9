"""Fitting a recording into the short ASCII fields of an EDF header, with ranges that never clip."""

from collections.abc import Mapping
from datetime import datetime
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context

from streamica.errors import InputError
from streamica.io.ascii_names import to_ascii
from streamica.io.edf import FILE_FIELDS, RANGE_FIELDS, SIGNAL_FIELDS, calibration
from streamica.io.extent import Range
from streamica.io.recording import Column, Recording

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")


def signal_ranges(column: Column, found: Range, limit: int) -> dict[str, str]:
    """The header's range fields for a column; none for a pass-through column that would be spoilt."""
    if not found.is_numeric or column.is_text or column.role in ("time", "empty"):
        return {}
    low, high = (found.low, found.high) if found.low <= found.high else (0.0, 0.0)
    low, high = (min(low, 0), max(high, 0)) if column.role == "marker" else (low, high)  # for its empty cells
    own_step = 0.0
    if column.edf_header:  # the file's own scale leaves untouched samples exactly as they were
        gain, offset = calibration(column.edf_header)
        bounds = [int(column.edf_header[key]) for key in RANGE_FIELDS[2:]]
        stored = [round((value - offset) / gain) for value in (low, high)]
        if -limit <= bounds[0] <= min(stored) and max(stored) <= bounds[1] < limit:
            return {key: column.edf_header[key] for key in RANGE_FIELDS}
        own_step = abs(gain)
    if found.is_whole and max(-low, high) < 10**7 and high - low < 2 * limit - 1:
        shift = 0 if -limit <= low and high < limit - 1 else int(low) + limit
        ends = (int(low), int(high) + 1, int(low) - shift, int(high) + 1 - shift)
        return dict(zip(RANGE_FIELDS, map(str, ends), strict=True))
    physical = (
        number_field(low, ROUND_FLOOR),
        number_field(high if high > low else high + max(1, abs(high)), ROUND_CEILING),
    )
    step = (float(physical[1]) - float(physical[0])) / (2 * limit - 1)
    is_coarse = step > max(found.spread / 8, 2 * own_step) and found.spread > 0
    if column.role and (is_coarse or found.is_whole):
        return {}
    if is_coarse:
        finer = ".bdf, .fif, .csv or .npy" if limit < 2**23 else ".fif, .csv or .npy"
        raise InputError(
            f"channel {column.name!r} spans {low:.4g} to {high:.4g}, so this format's steps of {step:.3g} "
            f"would blur its usual swing of {found.spread:.3g}. Write {finer}."
        )
    return dict(zip(RANGE_FIELDS, (*physical, str(-limit), str(limit - 1)), strict=True))


def number_field(value: float, rounding: str = ROUND_HALF_EVEN) -> str:
    """The closest number in 8 characters, on the side that `rounding` says."""
    numbers = (
        Context(digits, rounding).create_decimal(repr(value)).normalize() for digits in range(8, 0, -1)
    )
    spellings = (text for number in numbers for text in (f"{number:f}", f"{number:E}"))
    return next(text for text in spellings if len(text) <= 8)


def is_plus(recording: Recording) -> bool:
    return "DF+" in recording.edf_header.get("variant", "")


def header_bytes(
    recording: Recording, signals: list[dict[str, str]], variant: str, records: int, rows: int, width: int
) -> bytes:
    started = recording.started if recording.started and 1985 <= recording.started.year < 2085 else None
    fields = {"patient": "", "recording": "", **recording.edf_header}
    if variant and not is_plus(recording):
        date = f"{started.day:02}-{_MONTHS[started.month - 1]}-{started.year}" if started else "X"
        fields["patient"] = f"X X X X {fields['patient']}"
        fields["recording"] = f"Startdate {date} X X X {fields['recording']}"
    fields["date"], fields["time"] = (started or datetime(1985, 1, 1)).strftime("%d.%m.%y %H.%M.%S").split()
    fields |= {"header_bytes": str(256 * (len(signals) + 1)), "signals": str(len(signals))}
    fields |= {"records": str(records), "duration": number_field(rows / recording.sample_rate)}
    fields["variant"] = variant or ("24BIT" if width == 3 else "")
    version = b"\xffBIOSEMI" if width == 3 else b"0       "
    return version + _encoded_fields([fields], FILE_FIELDS)[8:] + _encoded_fields(signals, SIGNAL_FIELDS)


def _encoded_fields(entries: list[dict[str, str]], widths: Mapping[str, int]) -> bytes:
    return "".join(
        to_ascii(e.get(key, ""))[:width].ljust(width) for key, width in widths.items() for e in entries
    ).encode()
