"""A text table's time column, as seconds: numbers in a stated or evident unit, clock times, or dates."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from streamica.io.recording import Column
from streamica.io.roles import words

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
_CLOCK_TIME = re.compile(r"\d+:\d\d(:\d\d)?([.,]\d+)?")


def time_unit(column: Column, first: float, step: float, rate: float | None, is_eeg: bool) -> float | None:
    """The seconds in one unit of a numeric time column, or None where that would be a guess."""
    for word in reversed(words(f"{column.name} {column.unit}").split()):
        if stated := next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, word)), None):
            return stated
    if rate:
        return next((unit for unit in _UNITS if abs(step * unit * rate - 1) < 0.1), None)
    if since_1970 := next((unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if 9e8 < first * unit < 4e9), None):
        return since_1970 if not is_eeg or step * since_1970 < 0.05 else None
    if 30_000 < first < 70_000 and ("date" in words(column.name) or step < 2e-5):
        return 86400.0  # a spreadsheet's serial date
    if is_eeg and step >= 0.05:  # nobody samples EEG below 20 Hz or above 20 kHz, and 1 may be a count
        return None if step == 1 else next((u for u in (1e-3, 1e-6, 1e-9) if step * u < 0.05), None)
    return 1.0 if step < 0.999 else None


class Stamps:
    """Reads one column of dates or clock times, chunk after chunk, as seconds from its first cell."""

    def __init__(self, first: str) -> None:
        self._first = _bare(pd.Series([first]))
        self._last = 0.0
        self._formats: list[str] = []
        first = self._first[0]
        if _CLOCK_TIME.fullmatch(first):
            self._turn = 86400.0 if first.count(":") == 2 else 3600.0
            return
        self._turn = 0.0
        with warnings.catch_warnings(action="ignore"):  # pandas remarks on the order that it chose
            guesses = [guess_datetime_format(first, dayfirst=order) or "mixed" for order in (False, True)]
        self._formats = (
            ["ISO8601"] if re.match(r"\d{4}[-/]\d\d[-/]\d\d", first) else list(dict.fromkeys(guesses))
        )

    def seconds(self, cells: pd.Series) -> np.ndarray:
        """NaN where a cell is empty or no time."""
        cells = _bare(cells) if cells.iloc[:1].astype(str).str.contains(r"[',\[]").any() else cells
        return self._clock_times(cells) if self._turn else self._dates(cells)

    def _clock_times(self, cells: pd.Series) -> np.ndarray:
        seconds = _sexagesimal(cells) - _sexagesimal(self._first)[0]
        known = ~np.isnan(seconds)
        seconds[known] = np.unwrap(np.r_[self._last, seconds[known]], period=self._turn)[1:]  # past midnight
        self._last = seconds[known][-1] if known.any() else self._last
        return seconds

    def _dates(self, cells: pd.Series) -> np.ndarray:
        """01/02 reads two ways. Only differences matter, and the right way has no leap of a month."""
        readings = {form: self._read_as(cells, form) for form in self._formats}
        faults = {form: (np.isnan(s).sum(), np.nanmax(np.abs(s), initial=0)) for form, s in readings.items()}
        self._formats = [form for form in readings if faults[form] == min(faults.values())]
        return readings[self._formats[0]]

    def _read_as(self, cells: pd.Series, form: str) -> np.ndarray:
        origin, dates = (_to_dates(part, form) for part in (self._first, cells))
        return (
            (dates - origin[0]).dt.total_seconds().to_numpy(np.float64)
            if origin.notna()[0]
            else np.full(len(cells), np.nan)
        )


def _bare(cells: pd.Series) -> pd.Series:
    return cells.str.strip("'[] ").str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)


def _to_dates(cells: pd.Series, form: str) -> pd.Series:
    dates = pd.to_datetime(cells, format=form, errors="coerce", utc=True, cache=False)
    if "%S" in form and dates.isna().any():  # many writers drop a fraction of zero
        other = form.replace(".%f", "") if ".%f" in form else form.replace("%S", "%S.%f")
        again = pd.to_datetime(cells, format=other, errors="coerce", utc=True, cache=False)
        return dates.dt.as_unit("ns").fillna(again.dt.as_unit("ns"))
    return dates


def _sexagesimal(cells: pd.Series) -> np.ndarray:
    def seconds(cell: object) -> float:
        if not isinstance(cell, str) or not _CLOCK_TIME.fullmatch(cell := cell.strip()):
            return np.nan
        return sum(float(part) * 60**power for power, part in enumerate(reversed(cell.split(":"))))

    return np.array([seconds(cell) for cell in cells.tolist()])
