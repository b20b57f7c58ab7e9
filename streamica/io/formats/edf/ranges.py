"""The scale at which each signal is stored in an EDF or BDF file: fine enough, and never clipping."""

from decimal import ROUND_CEILING, ROUND_FLOOR

from streamica.errors import InputError
from streamica.io.extent import Range
from streamica.io.formats.edf.header import RANGE_FIELDS, calibration, number_field, range_of
from streamica.io.recording import Column


def signal_ranges(column: Column, found: Range, limit: int) -> dict[str, str]:
    """The header's range fields for a column; none for a pass-through column that would be spoilt."""
    if not found.is_numeric or column.is_text or column.role in ("time", "empty"):
        return {}
    low, high = (found.low, found.high) if found.low <= found.high else (0.0, 0.0)
    low, high = (min(low, 0), max(high, 0)) if column.role == "marker" else (low, high)  # for its empty cells
    own_step = 0.0
    are_codes = column.is_trigger and found.is_whole  # MNE would ignore their scale in a BDF
    # The file's own scale leaves untouched samples exactly as they were.
    if column.edf_header and not (are_codes and calibration(column.edf_header) != (1, 0)):
        gain, offset = calibration(column.edf_header)
        bounds = [round(bound) for bound in range_of(column.edf_header)[2:]]
        stored = [round((value - offset) / gain) for value in (low, high)]
        if -limit <= bounds[0] <= min(stored) and max(stored) <= bounds[1] < limit:
            return _fields(column.edf_header["physical_min"], column.edf_header["physical_max"], *bounds)
        own_step = abs(gain)
    if found.is_whole and max(-low, high) < 10**7 and high - low < 2 * limit:
        least, most = int(low), int(max(high, low + 1))
        shift = 0 if -limit <= least and most < limit else least + limit
        return _fields(least, most, least - shift, most - shift)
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
    return _fields(*physical, -limit, limit - 1)


def _fields(*ends: str | int) -> dict[str, str]:
    return dict(zip(RANGE_FIELDS, map(str, ends), strict=True))
