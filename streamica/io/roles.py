"""What a file's column is, judged by its name and values: a signal of some type, or one to pass through."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamica.io.clock import fit_counter, unix_unit
from streamica.io.recording import Column
from streamica.roles import BIOSIGNALS, classify
from streamica.units import evident_voltage


def by_name(columns: Sequence[Column]) -> list[Column]:
    """The columns, with the roles and types that their names imply."""
    roles, types = classify(*zip(*((c.name, c.type, c.unit, c.role) for c in columns), strict=True))
    return [
        column if (role, kind) == (column.role, column.type) else replace(column, role=role, type=kind)
        for column, role, kind in zip(columns, roles, types, strict=True)
    ]


def by_values(values: np.ndarray, may_be_time: bool = False) -> str:
    """The role that a column's values give away: "empty", "constant", "counter", "time", "marker" or none."""
    values = values[np.isfinite(values)]
    if len(values) == 0:
        return "empty"
    low, high = values.min(), values.max()
    if low == high:
        return "constant"
    is_whole = bool((values == np.rint(values)).all())
    if low < 0 and values[0] != low and not is_whole:  # a time may be negative, but starts at its least
        return ""
    steps = np.diff(values)
    advances = values[-1] > values[0] and _share(steps >= 0) > 0.97
    if advances and (unit := unix_unit(low)) and unit == unix_unit(high):
        return "time"
    counter = fit_counter(values) if is_whole and _share(steps < 0) < 0.35 else None
    # Steady steps of 4 may be milliseconds, and so may those of a first column that starts again.
    is_count = counter and ((counter.step <= 2 and counter.rows == 1) or (counter.period and not may_be_time))
    if advances and not is_count and (_share(steps > 0) > 0.02 if may_be_time else _is_steady(steps)):
        return "time"
    if counter:
        return "counter"
    if not is_whole or low < 0 or len(values) < 50:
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
    unit = (evident_voltage(float(np.median(unstated))) if unstated else "") or "µV"
    return [replace(c, unit=unit) if _is_biosignal(c) and not c.unit else c for c in columns]


def _is_biosignal(column: Column) -> bool:
    return column.type in BIOSIGNALS and column.is_measured
