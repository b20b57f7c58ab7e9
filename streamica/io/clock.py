"""The sample rate and the gaps that timestamps or a counter imply, in spite of jitter and rounding."""

import math
from dataclasses import dataclass

import numpy as np

CONTEXT_ROWS = 4096  # the most rows on either side that decide whether a jump is a gap
_LONGEST_BURST = 600  # rows
_HOST_DRIFT = 0.0025  # between a device's clock and that of the computer which stamps its samples
_USUAL_RATES = np.array([2**a * 5**b * c for a in range(17) for b in range(7) for c in (1, 3) if a + b > 2])


@dataclass(frozen=True)
class Clock:
    """How one column of timestamps behaves, in the column's own unit."""

    step: float  # from one sample to the next
    uncertainty: float  # of `step`, as a fraction of it
    longest_step: float  # that jitter explains
    is_even: bool

    def rate(self, unit_s: float) -> float:
        """The roundest sample rate that the timestamps allow."""
        measured = 1 / (self.step * unit_s)
        tolerance = min(self.uncertainty, 0.01) + 1e-9
        usual = float(_USUAL_RATES[np.abs(_USUAL_RATES - measured).argmin()])
        if abs(usual / measured - 1) <= (tolerance if self.is_even else max(tolerance, _HOST_DRIFT)):
            return usual
        roundings = (float(f"{measured:.{digits}e}") for digits in range(11))
        return next(rate for rate in roundings if abs(rate / measured - 1) <= tolerance)

    def gaps(self, times: np.ndarray) -> dict[int, int]:
        """The samples lost before each row that follows a gap.

        A stamp can be late but never early, so a gap is a lasting rise in the least delay.
        A link that stalls and then catches up has lost nothing.
        """
        delay = times - self.step * np.arange(len(times))
        reach = 8 if self.is_even else min(CONTEXT_ROWS, math.ceil(64 * self.longest_step / self.step))
        gaps, last = {}, 0
        for row in (np.flatnonzero(np.diff(times) > self.longest_step) + 1).tolist():
            rise = delay[row : row + reach].min() - delay[max(last, row - reach) : row].min()
            if rise > self.longest_step - self.step:
                gaps[row], last = round(rise / self.step), row
        return gaps


def unix_unit(stamp: float) -> float | None:
    """The unit, in seconds, in which `stamp` is a likely time since 1970, if there is one."""
    return next((unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if 9e8 < stamp * unit < 4e9), None)


def fit_clock(times: np.ndarray) -> Clock | None:
    """The clock behind finite `times`, or None if they do not advance."""
    steps = np.diff(times)
    forward = steps[steps > 0]
    if len(forward) == 0 or np.sum(steps < 0) > len(forward):
        return None
    usual = float(np.quantile(forward, 0.5, method="lower"))
    if _is_even(steps, usual):
        return _fit_runs(times, np.flatnonzero(steps > 1.5 * usual) + 1, 1.5 * usual, is_even=True)
    # Stamps that repeat or step back were given to whole packets, and wander by about one packet.
    fewest_steps = 10 if len(forward) < len(steps) else 4
    longest = max(fewest_steps * usual, 3 * float(np.quantile(forward, 0.99, method="lower")))
    waits = forward[forward > longest]
    if len(waits) >= max(3, len(steps) / _LONGEST_BURST):
        wait = float(np.median(waits))
        # Rows stamped as they arrive, a burst at a time, spend nearly all their time between the bursts.
        longest = 3 * wait if wait * len(waits) > 10 * forward[forward <= longest].sum() else longest
    rough = float(steps[np.abs(steps) <= longest].mean())
    if rough <= 0:
        return None
    gaps = Clock(rough, 0, longest, is_even=False).gaps(times)
    breaks = np.union1d(np.fromiter(gaps, int), np.flatnonzero(steps < -longest) + 1)
    return _fit_runs(times, breaks, longest, is_even=False)


def _is_even(steps: np.ndarray, usual: float) -> bool:
    """Whether the stamps keep so close to a grid that one lost sample shows."""
    multiples = np.rint(steps / usual)
    # Stamps cut to whole seconds or milliseconds skip one now and then, with nothing lost.
    is_resolution = _is_power_of_ten(usual) or _is_power_of_ten(usual * 86400)  # spreadsheets count days
    if multiples.min() < 1 or (is_resolution and np.sum(multiples == 2) > max(4, len(steps) / 100)):
        return False
    jitter = float(np.ptp(steps[multiples == 1]))
    return jitter < 0.1 * usual or _is_power_of_ten(jitter)  # as rounding to some decimals leaves it


def _is_power_of_ten(value: float) -> bool:
    return abs(math.remainder(math.log10(value), 1)) < 1e-3


def _fit_runs(times: np.ndarray, breaks: np.ndarray, longest_step: float, is_even: bool) -> Clock:
    """One slope through every unbroken run, each with its own offset."""
    runs = np.split(times - times[0], breaks)
    rows = np.concatenate([np.arange(len(run)) - (len(run) - 1) / 2 for run in runs])
    centred = np.concatenate([run - run.mean() for run in runs])
    step = float(rows @ centred / (rows @ rows))
    return Clock(step, float(np.ptp(centred - step * rows) / np.ptp(step * rows)), longest_step, is_even)


@dataclass(frozen=True)
class Counter:
    """A sample counter that goes up by `step` and, unless `period` is 0, wraps around."""

    step: int
    period: int

    def gaps(self, counts: np.ndarray) -> dict[int, int]:
        """The samples lost before each row that follows a gap."""
        steps = np.diff(counts) % self.period if self.period else np.diff(counts)
        rows = np.flatnonzero(steps >= 2 * self.step)
        return {int(row) + 1: int(steps[row] // self.step) - 1 for row in rows}


def fit_counter(counts: np.ndarray) -> Counter | None:
    """The counter behind `counts`, or None if they are not one count a sample."""
    steps = np.diff(counts)
    step = next((step for step in (1, 2) if len(steps) and np.mean(steps == step) > 0.8), 0)
    if not step:
        return None
    tops = counts[:-1][steps < 0]
    if len(tops) == 0:
        return Counter(step, 0)
    # One that restarts at varying counts numbers the samples of a trial, and says nothing of loss.
    wraps = np.mean(tops == counts.max()) >= 0.5
    return Counter(step, int(counts.max() - counts.min()) + step) if wraps else None


def merge_gaps(timed: dict[int, int], counted: dict[int, int], period: int) -> dict[int, int]:
    """A counter is exact but blind to whole turns, which the timestamps supply."""
    merged = dict(counted)
    for row, lost in timed.items():
        exact = counted.get(row, 0)
        if row in counted:
            merged[row] = exact + period * max(0, round((lost - exact) / period)) if period else exact
        elif not any(abs(row - other) < 32 for other in counted):  # stamps can lag by a packet
            merged[row] = lost
    return dict(sorted(merged.items()))
