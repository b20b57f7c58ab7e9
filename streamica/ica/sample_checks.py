"""Per-sample loops behind conditioning. Arrays are (samples, channels)."""

import numpy as np

from streamica.ica.compiled import kernel

_JUMP = 60.0  # times a channel's RMS step
_STEP_CLIP = 5.0  # the most that one step adds to that RMS, so that a glitch does not hide the next
_STRETCH = 16  # samples that are judged by the same RMS; it is known after as many steps
_LARGEST = 1e30  # anything beyond is a device's mark for a missing value
_TILE = 128  # samples, which stay in cache while each channel is read in turn
_MOVE, _HOLE, _LEAP = 1, 2, 4


@kernel
def survey(samples: np.ndarray, last: np.ndarray, run: np.ndarray, hold: np.ndarray) -> np.ndarray:
    """Per channel: longest run with no new value, the steps' energy, values at a rail.

    Makes every missing value in `samples` NaN. `last` (the latest finite value), `run` and `hold` (how long
    values usually last) carry over between calls.
    """
    length, width = samples.shape
    found = np.zeros((3, width))
    for first in range(0, length, _TILE):
        tile = samples[first : first + _TILE]
        for c in range(width):
            before, repeats, usual, longest, energy = last[c], run[c], hold[c], found[0, c], found[1, c]
            for t in range(len(tile)):
                value = tile[t, c]
                if not abs(value) < _LARGEST:
                    tile[t, c] = np.nan
                elif value != before:
                    energy += 0.0 if np.isnan(before) else (value - before) ** 2
                    if repeats or usual > 1.001:
                        usual += (min(repeats + 1, 8 * usual) - usual) / 16
                    before, repeats = value, 0.0
                    continue
                repeats += 1
                longest = max(longest, repeats)
            last[c], run[c], hold[c], found[0, c], found[1, c] = before, repeats, usual, longest, energy
    for c in range(width):
        if found[0, c]:
            found[2, c] = _values_at_a_rail(samples[:, c], samples[:, (c + width // 2) % width])
    return found


@kernel
def _values_at_a_rail(values: np.ndarray, witness: np.ndarray) -> int:
    low, high, pinned, repeats, others = np.inf, -np.inf, 0, 0, 0
    for value in values:
        low, high = min(low, value), max(high, value)
    seen = np.nan
    for t in range(len(values)):
        # Sources that rest at a bound hold the other channels still as well.
        if (values[t] <= low or values[t] >= high) and witness[t] != seen:
            pinned, seen = pinned + 1, witness[t]
    for t in range(len(values) if pinned > len(values) / 10 else 0):
        if low < values[t] < high:
            others += 1
            for before in range(max(0, t - 8), t):
                repeats += 1 if values[t] == values[before] else 0
    # A coarse or periodic channel repeats its other values too.
    return pinned if repeats < others / 2 else 0


@kernel
def gate(
    samples: np.ndarray,
    live: np.ndarray,
    state: np.ndarray,
    counters: np.ndarray,
    limits: np.ndarray,
    rejoin: bool,
) -> tuple[np.ndarray, int, int]:
    """Keep the samples that a filter can take, less an offset. With `rejoin`, it absorbs any step that lasts.

    Returns them, and how many were left out as missing and as jumps. `state` has rows for
    the previous value, the last value kept, the offset, the mean squared step and the steps seen.
    `counters` holds the samples still to skip and those since any channel moved. `limits` holds the
    samples to skip after a jump, the length of a stall, and the memory of the mean squared step.
    """
    length, width = samples.shape
    accepted, offset, power, steps = state[1], state[2], state[3], state[4]
    marks, kept = np.zeros(length, np.uint8), np.empty((length, width))
    for first in range(0, length, _TILE):
        _mark_steps(
            samples[first : first + _TILE], live, state, float(limits[2]), marks[first : first + _TILE]
        )
    count = missing = jumps = 0
    skip, still, joined = counters[0], counters[1], False
    for t in range(length):
        skip = limits[0] if marks[t] & _LEAP else max(skip - 1, 0)
        still = 0 if marks[t] & _MOVE else still + 1
        if marks[t] & _HOLE or still > limits[1]:
            missing, joined = missing + 1, False
        elif skip:
            jumps, joined = jumps + 1, False
        else:
            broken = False
            for c in range(width if rejoin and not joined else 0):
                known = live[c] and steps[c] >= _STRETCH
                broken |= known and (samples[t, c] - accepted[c]) ** 2 > _JUMP**2 * power[c]
            # All channels rejoin together: a step in every source leaves the mixing as it is.
            for c in range(width if broken else 0):
                offset[c] += samples[t, c] - accepted[c] if live[c] else 0.0
            for c in range(width):
                accepted[c] = samples[t, c] if live[c] else accepted[c]
                kept[count, c] = accepted[c] - offset[c]
            count, joined = count + 1, True
    counters[0], counters[1] = skip, still
    return kept[:count], missing, jumps


@kernel
def _mark_steps(
    samples: np.ndarray, live: np.ndarray, state: np.ndarray, memory: float, marks: np.ndarray
) -> None:
    """Mark where a live channel moves, leaps or has a hole, and follow each one's mean squared step."""
    for c in range(samples.shape[1]):
        previous, power, steps = state[0, c] if live[c] else np.nan, state[3, c], state[4, c]
        for first in range(0, len(samples) if live[c] else 0, _STRETCH):
            scale, moves, total = power if steps >= _STRETCH else np.inf, 0, 0.0
            # Unsigned indices spare the test for negative ones.
            for t in range(np.uint64(first), np.uint64(min(first + _STRETCH, len(samples)))):
                if np.isnan(samples[t, c]):
                    marks[t] |= _HOLE
                    continue
                square, previous = (samples[t, c] - previous) ** 2, samples[t, c]
                if square > 0:
                    marks[t] |= _MOVE | _LEAP if square > _JUMP**2 * scale else _MOVE
                    moves, total = moves + 1, total + min(square, _STEP_CLIP**2 * scale)
            if moves:
                steps = min(steps + moves, memory)
                power += (total - moves * power) / steps
        state[0, c], state[3, c], state[4, c] = previous, power, steps


@kernel
def filtered(samples: np.ndarray, sections: np.ndarray, state: np.ndarray) -> np.ndarray:
    """Run biquads, rows of (b0, b1, b2, a1, a2), down each channel. `state` is (sections, 2, channels)."""
    result = np.empty(samples.shape) if len(sections) else samples
    for section in range(len(sections)):
        b0, b1, b2 = sections[section, 0], sections[section, 1], sections[section, 2]
        a1, a2 = sections[section, 3], sections[section, 4]
        first, second = state[section, 0], state[section, 1]
        for t in range(samples.shape[0]):
            for c in range(samples.shape[1]):
                value = result[t, c] if section else samples[t, c]
                out = b0 * value + first[c]
                first[c] = b1 * value - a1 * out + second[c]
                second[c] = b2 * value - a2 * out
                result[t, c] = out
    return result


@kernel
def follow_level(level: np.ndarray, mean: np.ndarray, variances: np.ndarray, share: float) -> None:
    """Move `level` a `share` of the way to `mean`, and further if that has drifted beyond the signal."""
    excess = 0.0
    for c in range(len(level)):
        excess = max(excess, (mean[c] - level[c]) ** 2 / variances[c])
    for c in range(len(level)):
        level[c] += min(1.0, share * (1 + excess)) * (mean[c] - level[c])
