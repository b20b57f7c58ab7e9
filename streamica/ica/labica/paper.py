"""LABICA as published: one row at a time, turned away from the nearest corner (Lee et al., figure 4)."""

import math

import numpy as np

LAST_ANGLE, MAX_STEPS = 1e-4, 1000  # the paper gives no stopping rule
_TOO_CLOSE = math.cos(math.pi / 12)


def paper_q(samples: int) -> int:
    """How many extreme samples are averaged into a bound (section 2.2)."""
    return max(20, samples // 50)


def deflate(
    signals: np.ndarray, starts: np.ndarray, q: int, two_sided: bool, max_steps: int
) -> tuple[np.ndarray, int, float]:
    """Step 4 on white `signals` (k, samples): the rows, the most steps any took, and the largest last angle.

    The contrast is the least absolute bound, or the support width if `two_sided`.
    """
    signals = signals.astype(np.float64, copy=False)
    radial = np.ascontiguousarray((signals / np.maximum(np.linalg.norm(signals, axis=0), 1e-300)).T)
    rows = starts / np.linalg.norm(starts, axis=1, keepdims=True)

    def measure(row: np.ndarray) -> tuple[float, np.ndarray]:
        """The contrast of a row, and the direction of the samples that set it."""
        output = row @ signals
        low, high = np.argpartition(output, q - 1)[:q], np.argpartition(output, -q)[-q:]
        below, above = -output[low].mean(), output[high].mean()
        if two_sided:
            return below + above, radial[high].sum(axis=0) - radial[low].sum(axis=0)
        return (below, -radial[low].sum(axis=0)) if below < above else (above, radial[high].sum(axis=0))

    most_steps, largest_angle = 0, 0.0
    for index, row in enumerate(rows):
        found, angle, steps = rows[:index], math.pi / 4, 0
        contrast, corner = measure(row)
        while angle >= LAST_ANGLE and steps < max_steps:
            # The paper prints this inequality the wrong way round.
            if (np.abs(found @ row) > _TOO_CLOSE).any():
                span = np.linalg.qr(found.T)[0]  # its formula holds only for orthogonal rows
                row = _unit(row - span @ (row @ span))
                contrast, corner = measure(row)
            trial = _unit(math.cos(angle) * row - math.sin(angle) * _unit(corner - (corner @ row) * row))
            trial_contrast, trial_corner = measure(trial)
            if trial_contrast < contrast:
                row, contrast, corner, angle = trial, trial_contrast, trial_corner, angle * 1.01
            else:
                angle /= 1.2
            steps += 1
        rows[index], most_steps, largest_angle = row, max(most_steps, steps), max(largest_angle, angle)
    return rows, most_steps, largest_angle


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(math.sqrt(vector @ vector), 1e-300)
