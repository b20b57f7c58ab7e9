"""Finds the values that are missing, stuck or at a rail. Arrays are (samples, channels)."""

import numpy as np

from streamica.ica.compiled import Indices, Mask, Matrix, Vector, kernel, kernel_part

_LARGEST = 1e30  # anything beyond is a device's mark for a missing value
_TILE = 128  # samples, which stay in cache while each channel is read in turn


@kernel
def survey(samples: Matrix, last: Vector, run: Vector, hold: Vector) -> np.ndarray:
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


@kernel_part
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
def usable(
    samples: Matrix, live: Mask, last: Vector, still: Indices, stall: int
) -> tuple[np.ndarray, np.ndarray]:
    """The samples in which every live channel has a value, and their positions. Others hold their last.

    Samples are left out too once no channel has moved for `stall`. `last` and `still[0]` carry over.
    """
    length, width = samples.shape
    kept, positions, count = np.empty((length, width)), np.empty(length, np.int64), 0
    for t in range(length):
        holes = moves = 0
        for c in range(width):
            value = samples[t, c] if live[c] else last[c]
            holes, moves, kept[count, c] = holes + (value != value), moves + (value != last[c]), value
        if not holes:
            still[0] = 0 if moves else still[0] + 1
            for c in range(width):
                last[c] = kept[count, c]
            if still[0] <= stall:
                positions[count], count = t, count + 1
    return kept[:count], positions[:count]
