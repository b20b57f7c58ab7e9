"""Per-sample loops behind conditioning and screening. Arrays are (samples, channels)."""

import math

import numpy as np

from streamica.ica.compiled import kernel

_JUMP = 60.0  # times a channel's RMS step
_STEP_CLIP = 5.0  # the most that one step adds to that RMS, so that a glitch does not hide the next
_STEPS_TO_KNOW = 16
_LARGEST = 1e30  # anything beyond is a device's mark for a missing value
_QUIET = 0.3


@kernel
def survey(samples: np.ndarray, last: np.ndarray, run: np.ndarray, hold: np.ndarray) -> np.ndarray:
    """Per channel: longest run with no new value, the steps' energy, values at a rail.

    Makes every missing value in `samples` NaN. `last` (the latest finite value), `run` and `hold` (how long
    values usually last) carry over between calls.
    """
    length, width = samples.shape
    found = np.zeros((3, width))
    longest, energy, pinned = found[0], found[1], found[2]
    for t in range(length):
        for c in range(width):
            value = samples[t, c]
            finite = abs(value) < _LARGEST
            samples[t, c] = value = value if finite else np.nan
            fresh = finite and value != last[c]
            step = value - last[c]
            energy[c] += step * step if abs(step) < np.inf else 0.0
            hold[c] += (min(run[c] + 1, 8 * hold[c]) - hold[c]) / 16 if fresh else 0.0
            run[c] = 0.0 if fresh else run[c] + 1.0
            longest[c] = max(longest[c], run[c])
            last[c] = value if finite else last[c]
    for c in range(width):
        if longest[c]:
            pinned[c] = _values_at_a_rail(samples[:, c], samples[:, (c + width // 2) % width])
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
    previous, accepted, offset, power, steps = state[0], state[1], state[2], state[3], state[4]
    kept = np.empty((length, width))
    count = missing = jumps = 0
    memory = float(limits[2])
    for t in range(length):
        holes = leaps = moves = breaks = 0
        for c in range(width):
            value = samples[t, c]
            finite = abs(value) < _LARGEST
            square = (value - previous[c]) ** 2
            moved = live[c] & finite & (square > 0)
            scale = power[c] if steps[c] >= _STEPS_TO_KNOW else np.inf
            holes += live[c] & (not finite)
            moves += moved
            leaps += moved & (square > _JUMP**2 * scale)
            breaks += live[c] & (not (value - accepted[c]) ** 2 <= _JUMP**2 * scale)
            seen, usual, before = min(steps[c] + moved, memory), power[c], previous[c]
            update = (min(square, _STEP_CLIP**2 * scale) - usual) / seen
            steps[c], power[c] = seen, usual + (update if moved else 0.0)
            previous[c] = value if finite else before
        counters[0] = limits[0] if leaps else max(counters[0] - 1, 0)
        counters[1] = 0 if moves else counters[1] + 1
        if holes or counters[1] > limits[1]:
            missing += 1
        elif counters[0]:
            jumps += 1
        else:
            # All channels rejoin together: a step in every source leaves the mixing as it is.
            for c in range(width if breaks and rejoin else 0):
                if live[c]:
                    offset[c] += samples[t, c] - accepted[c]
            for c in range(width):
                accepted[c] = samples[t, c] if live[c] else accepted[c]
                kept[count, c] = accepted[c] - offset[c]
            count += 1
    return kept[:count], missing, jumps


@kernel
def filter_in_place(samples: np.ndarray, sections: np.ndarray, state: np.ndarray) -> None:
    """Run biquads, rows of (b0, b1, b2, a1, a2), down each channel. `state` is (sections, 2, channels)."""
    for section in range(len(sections)):
        b0, b1, b2 = sections[section, 0], sections[section, 1], sections[section, 2]
        a1, a2 = sections[section, 3], sections[section, 4]
        first, second = state[section, 0], state[section, 1]
        for t in range(samples.shape[0]):
            for c in range(samples.shape[1]):
                value = samples[t, c]
                out = b0 * value + first[c]
                first[c] = b1 * value - a1 * out + second[c]
                second[c] = b2 * value - a2 * out
                samples[t, c] = out


@kernel
def column_means(samples: np.ndarray) -> np.ndarray:
    """`samples.mean(axis=0)`, several times as fast for narrow arrays."""
    means, share = np.zeros(samples.shape[1]), 1 / len(samples)
    for t in range(len(samples)):
        for c in range(samples.shape[1]):
            means[c] += share * samples[t, c]
    return means


@kernel
def radii_and_strides(white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's squared length, and its squared distance from the sample before."""
    radii, strides = np.empty(len(white)), np.empty(len(white))
    for t in range(len(white)):
        before = t - 1 if t else min(1, len(white) - 1)
        radius = stride = 0.0
        for c in range(white.shape[1]):
            radius += white[t, c] ** 2
            stride += (white[t, c] - white[before, c]) ** 2
        radii[t], strides[t] = radius, stride
    return radii, strides


@kernel
def misfit(outputs: np.ndarray, covariance: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Signs that `outputs` are no longer separate.

    Returns their mean squared correlation, the correlations, how far each one's E|y| is from a Gaussian's,
    and their covariance with the quiet ones made loud.
    """
    length, count = outputs.shape
    spread, gaps, lifted = np.empty(count), np.zeros(count), np.empty((count, count))
    for t in range(length):
        for p in range(count):
            gaps[p] += abs(outputs[t, p])
    loudest = 1e-12
    for p in range(count):
        loudest = max(loudest, covariance[p, p])
    for p in range(count):
        size = gaps[p] / length / math.sqrt(covariance[p, p] + 1e-12)
        gaps[p] = min(max(size - math.sqrt(2 / math.pi), -0.15), 0.15)
        # A silent source's output is all crosstalk, which must not count as correlation.
        spread[p] = math.sqrt(max(covariance[p, p], _QUIET * min(loudest, 1.0)))
    dependence, correlation = 0.0, np.empty((count, count))
    for p in range(count):
        for q in range(count):
            correlation[p, q] = 1.0 if p == q else covariance[p, q] / (spread[p] * spread[q])
            dependence += correlation[p, q] ** 2 if q < p else 0.0
            lifted[p, q] = correlation[p, q] * max(spread[p], 1.0) * max(spread[q], 1.0)
    return dependence / max(1, count * (count - 1) // 2), correlation, gaps, lifted
