"""A text table's time column, as seconds: numbers in a stated or evident unit, clock times, or dates."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from streamica.io.clock import unix_unit
from streamica.io.recording import Column
from streamica.roles import words

_UNITS = {
    1.0: "s|secs?|seconds?",
    1e-3: "ms|msecs?|milli(s|secs?|seconds?)",
    1e-6: "[uµ\u03bc](s|secs?)|micro(s|secs?|seconds?)",
    1e-9: "ns|nano(s|seconds?)",
    60.0: "mins?|minutes?",
    3600.0: "h|hours?",
    86400.0: "days?",
}
UNIT_NAMES = dict(zip(_UNITS, ("s", "ms", "µs", "ns", "minutes", "hours", "days"), strict=True))
_CLOCK_TIME = re.compile(r"\d+:\d\d(:\d\d)?(\.\d+)?")


def time_unit(column: Column, first: float, step: float, rate: float | None, is_eeg: bool) -> float | None:
    """The seconds in one unit of a numeric time column, or None where that would be a guess."""
    for word in reversed(words(f"{column.name} {column.unit}").split()):
        if stated := next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, word)), None):
            return stated
    if rate and (fitting := next((unit for unit in _UNITS if abs(step * unit * rate - 1) < 0.1), None)):
        return fitting
    if since_1970 := unix_unit(first):
        # A device's own clock passes through this range too, and then implies an absurd rate.
        return since_1970 if step * since_1970 < (0.05 if is_eeg else 2000) else None
    if 30_000 < first < 70_000 and ("date" in words(column.name) or step < 2e-5):
        return 86400.0  # a spreadsheet's serial date
    if is_eeg and step >= 0.05:  # nobody samples EEG below 20 Hz or above 20 kHz, and 1 may be a count
        return None if step == 1 else next((u for u in (1e-3, 1e-6, 1e-9) if step * u < 0.05), None)
    return 1.0 if step < 0.999 else None


class Stamps:
    """Reads one column of dates or clock times, chunk after chunk, as seconds from its first cell."""

    def __init__(self, first: str) -> None:
        self._is_bare = _bare(first) == first
        self._first = first = _bare(first)
        self._last = 0.0
        self._turn_s = 0.0  # after which a clock time starts again
        if _CLOCK_TIME.fullmatch(first):
            self._turn_s = 86400.0 if first.count(":") == 2 else 3600.0
        elif re.fullmatch(r"\d{4}[-/]\d\d[-/]\d\d[\d T:.+Z-]*", first):
            self._formats = ["ISO8601"]
        else:
            with warnings.catch_warnings(action="ignore"):  # pandas remarks on the order that it chose
                guesses = [guess_datetime_format(first, dayfirst=order) or "mixed" for order in (False, True)]
            self._formats = list(dict.fromkeys(guesses))

    def seconds(self, cells: np.ndarray) -> np.ndarray:
        """NaN where a cell is empty or no time."""
        listed = cells.tolist() if self._is_bare else [_bare(str(cell)) for cell in cells.tolist()]
        stamps = np.array([self._first, *listed], object)
        return self._clock_times(stamps) if self._turn_s else self._dates(stamps)

    def _clock_times(self, stamps: np.ndarray) -> np.ndarray:
        seconds = np.array([_sexagesimal(str(stamp).strip()) for stamp in stamps.tolist()])
        seconds = seconds[1:] - seconds[0]
        known = ~np.isnan(seconds)
        unwrapped = np.unwrap(np.r_[self._last, seconds[known]], period=self._turn_s)  # past midnight
        seconds[known], self._last = unwrapped[1:], unwrapped[-1]
        return seconds

    def _dates(self, stamps: np.ndarray) -> np.ndarray:
        """01/02 reads two ways. Only differences matter, and the right way has no leap of a month."""
        readings = {form: _since_first(stamps, form) for form in self._formats}
        faults = {form: (np.isnan(s).sum(), np.nanmax(np.abs(s), initial=0)) for form, s in readings.items()}
        self._formats = [form for form in readings if faults[form] == min(faults.values())]
        return readings[self._formats[0]]


def _bare(stamp: str) -> str:
    stamp = stamp.strip("'[] ").rpartition(" days ")[2]  # as pandas writes a duration
    return re.sub(r"(?<=:\d\d),(?=\d)", ".", stamp) if "," in stamp else stamp


def _since_first(stamps: np.ndarray, form: str) -> np.ndarray:
    def dates(form: str) -> np.ndarray:
        return (
            pd.to_datetime(stamps, format=form, errors="coerce", utc=True, cache=False)
            .tz_localize(None)
            .to_numpy()
        )

    found = dates(form)
    if "%S" in form and np.isnat(found).any():  # many writers drop a fraction of zero
        other = form.replace(".%f", "") if ".%f" in form else form.replace("%S", "%S.%f")
        found = np.where(np.isnat(found), dates(other), found)
    return (found[1:] - found[0]) / np.timedelta64(1, "s")


def _sexagesimal(stamp: str) -> float:
    if not _CLOCK_TIME.fullmatch(stamp):
        return np.nan
    *hours, minutes, seconds = stamp.split(":")
    return (3600 * int(hours[0]) if hours else 0) + 60 * int(minutes) + float(seconds)
