"""The sample rate and the gaps that timestamps or a counter imply, in spite of jitter and rounding."""

import math
from dataclasses import dataclass, replace

import numpy as np

CONTEXT_ROWS = 4096  # the most rows over which the least delay is sought
_LONGEST_BURST = 600  # rows
_LONGEST_PACKET = 32  # rows that may share one count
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
        delay, reach = self._delays(times), self._reach
        gaps, last = {}, 0
        for row in (np.flatnonzero(np.diff(times) > self.longest_step) + 1).tolist():
            before, after = delay[max(last, row - reach) : row].min(), delay[row : row + reach].min()
            for start in range(row + reach, len(times), reach):  # as long as it is still catching up
                if (
                    after < before
                    or (later := delay[start : start + reach].min()) > after - self.longest_step
                ):
                    break
                after = later
            if after - before > self.longest_step - self.step:
                gaps[row], last = round((after - before) / self.step), row
        return gaps

    def smoothed(self, times: np.ndarray) -> np.ndarray:
        """The stamps without their jitter: a straight line through each unbroken run."""
        lines, is_prompt = times.copy(), self.prompt(times)
        for rows in np.split(np.arange(len(times)), self.breaks(times)):
            if len(known := rows[is_prompt[rows]]) > 2:
                line = np.polynomial.Polynomial.fit(known, times[known] - times[known[0]], 1)
                lines[rows] = times[known[0]] + line(rows)
        return lines

    def breaks(self, times: np.ndarray) -> np.ndarray:
        """The rows that follow a gap, or a step back."""
        back = np.flatnonzero(np.diff(times) < -self.longest_step) + 1
        return np.union1d(np.fromiter(self.gaps(times), int), back)

    def prompt(self, times: np.ndarray) -> np.ndarray:
        """Which rows were not held up by a stall, as the burst that ends one was."""
        delay = self._delays(times)
        later = delay[np.minimum(np.arange(len(times)) + self._reach, len(times) - 1)]
        is_prompt = delay - later <= self.longest_step
        return is_prompt if is_prompt.mean() > 0.25 else np.ones(len(times), bool)

    @property
    def _reach(self) -> int:
        return 8 if self.is_even else min(CONTEXT_ROWS, math.ceil(64 * self.longest_step / self.step))

    def _delays(self, times: np.ndarray) -> np.ndarray:
        return times - self.step * np.arange(len(times))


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
        breaks = np.flatnonzero(steps > 1.5 * usual) + 1
        return _fit_runs(times, np.ones(len(times), bool), breaks, Clock(usual, 0, 1.5 * usual, is_even=True))
    # Stamps that repeat or step back were given to whole packets, and wander by about one packet.
    fewest_steps = 10 if len(forward) < len(steps) else 4
    longest = max(fewest_steps * usual, 3 * float(np.quantile(forward, 0.99, method="lower")))
    waits = forward[forward > longest]
    if len(waits) >= max(3, len(steps) / _LONGEST_BURST):
        wait = float(np.median(waits))
        # Rows stamped as they arrive, a burst at a time, spend nearly all their time between the bursts.
        longest = 3 * wait if wait * len(waits) > 10 * forward[forward <= longest].sum() else longest
    is_prompt = np.ones(len(times), bool)
    for _ in range(2):  # a burst shortens the mean step, and shows once that is roughly known
        ordinary = steps[(np.abs(steps) <= longest) & is_prompt[:-1]]
        if ordinary.sum() <= 0:
            return None
        rough = Clock(float(ordinary.mean()), 0, longest, is_even=False)
        is_prompt = rough.prompt(times)
    return _fit_runs(times, is_prompt, rough.breaks(times), rough)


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


def _fit_runs(times: np.ndarray, is_used: np.ndarray, breaks: np.ndarray, rough: Clock) -> Clock:
    """One slope through every unbroken run, each with its own offset."""
    used = np.flatnonzero(is_used)
    runs = [run for run in np.split(used, used.searchsorted(breaks)) if len(run)]
    times = times - times[0]
    rows = np.concatenate([run - run.mean() for run in runs])
    centred = np.concatenate([times[run] - times[run].mean() for run in runs])
    step = float(rows @ centred / (rows @ rows))
    return replace(rough, step=step, uncertainty=float(np.ptp(centred - step * rows) / np.ptp(step * rows)))


@dataclass(frozen=True)
class Counter:
    """A counter that goes up by `step` after every so many `rows` and, unless `period` is 0, wraps around."""

    step: int
    period: int
    rows: int = 1

    def gaps(self, counts: np.ndarray) -> dict[int, int]:
        """The samples lost before each row that follows a gap."""
        steps = np.diff(counts) % self.period if self.period else np.diff(counts)
        rows = np.flatnonzero(steps >= 2 * self.step)
        return {int(row) + 1: (int(steps[row] // self.step) - 1) * self.rows for row in rows}


def fit_counter(counts: np.ndarray) -> Counter | None:
    """The counter behind `counts`, or None if they do not count samples or packets."""
    counts = counts[np.isfinite(counts)]
    changes = np.flatnonzero(steps := np.diff(counts))
    steps = steps[changes]
    step, share = _commonest(steps)
    if step < 1 or step % 1 or share <= 0.8:
        return None
    rows, share = _commonest(np.diff(changes, prepend=-1))
    if share <= 0.8:  # some rows are repeated
        rows = 1 if 5 * len(changes) > len(counts) else math.inf
    if rows > _LONGEST_PACKET:
        return None
    if not (steps < 0).any():
        return Counter(int(step), 0, int(rows))
    # One that restarts at varying counts numbers the samples of a trial, and says nothing of loss.
    period, share = _commonest(step - steps[steps < 0])
    span = np.ptp(counts) + np.gcd.reduce(steps.astype(np.int64))  # is more where rows were lost at the wrap
    return Counter(int(step), int(max(period, span)), int(rows)) if share >= 0.5 else None


def _commonest(values: np.ndarray) -> tuple[float, float]:
    """The commonest value and its share."""
    distinct, counts = np.unique(values, return_counts=True)
    return (float(distinct[counts.argmax()]), counts.max() / len(values)) if len(values) else (0.0, 0.0)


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
