"""What a file's column is, judged by its name and values: a signal of some type, or one to pass through."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamica.io.clock import unix_unit
from streamica.io.recording import Column
from streamica.roles import BIOSIGNALS, classify

_MOST_VOLTS = 0.005  # EEG that swings more than this is in microvolts


def by_name(columns: Sequence[Column]) -> list[Column]:
    """The columns, with the roles and types that their names imply."""
    roles, types = classify(*zip(*((c.name, c.type, c.unit, c.role) for c in columns), strict=True))
    return [
        column if (role, kind) == (column.role, column.type) else replace(column, role=role, type=kind)
        for column, role, kind in zip(columns, roles, types, strict=True)
    ]


def lsl_column(label: str, unit: str, kind: str) -> Column:
    """A channel as LSL describes it, in an XDF file or live."""
    kind = kind.lower()
    role = "marker" if kind in ("stim", "trigger", "marker", "markers") else ""
    return Column(label, unit, kind if kind in BIOSIGNALS else "", role)


def by_values(values: np.ndarray, may_be_time: bool = False) -> str:
    """The role that a column's values give away: "empty", "constant", "counter", "time", "marker" or none."""
    values = values[np.isfinite(values)]
    if len(values) == 0:
        return "empty"
    low, high = values.min(), values.max()
    if low == high:
        return "constant"
    if low < 0 and values[0] != low:  # as most signals are; a time may be negative, but starts at its least
        return ""
    steps = np.diff(values)
    is_count = low >= 0 and bool((values == np.rint(values)).all())
    advances = values[-1] > values[0] and _share(steps >= 0) > 0.97
    if advances and (unit := unix_unit(low)) and unit == unix_unit(high):
        return "time"
    if is_count and (_share(steps == 1) > 0.8 or _share(steps == 2) > 0.95):
        return "counter"
    if advances and (_share(steps > 0) > 0.02 if may_be_time else _is_steady(steps)):
        return "time"
    if not is_count or len(values) < 50:
        return ""
    is_stepwise = _share(steps != 0) < 0.02 and len(np.unique(values)) <= 16
    return "marker" if high == 1 or _share(values == 0) > 0.9 or is_stepwise else ""


def is_slower(values: np.ndarray) -> bool:
    """Whether a column comes from a slower sensor, whose rows between readings are held, zero or empty."""
    rows = np.flatnonzero(np.isfinite(values) & (values != 0))
    readings = rows[1:][np.diff(values[rows]) != 0]
    return len(readings) > 10 and _share(np.diff(readings) == 1) < 0.05


def _share(flags: np.ndarray) -> float:
    return np.count_nonzero(flags) / len(flags)


def _is_steady(steps: np.ndarray) -> bool:
    usual = np.median(steps)
    return len(steps) > 8 and _share(np.abs(steps - usual) < 0.3 * usual) > 0.95


def with_eeg_units(columns: list[Column], swings: list[float]) -> list[Column]:
    """Text exports rarely state that they hold microvolts, and MNE would assume volts. The size tells."""
    unstated = [swing for c, swing in zip(columns, swings, strict=True) if _is_biosignal(c) and not c.unit]
    unit = "µV" if unstated and np.median(unstated) > _MOST_VOLTS else "V"
    return [replace(c, unit=unit) if _is_biosignal(c) and not c.unit else c for c in columns]


def _is_biosignal(column: Column) -> bool:
    return column.type in BIOSIGNALS and not column.role
