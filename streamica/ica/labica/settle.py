"""Fitting orthogonal rows to the bulk of their distributions. It finds sources, and serves blurred ones.

The score is ψ = a (y - clip(y)) + b |y|. The first shape is the overshoot of a narrow support, and the second
tells a near bound at one end: smooth stand-ins for the paper's two contrasts. Each is weighted as in `knots`,
and the step is FastICA's, w ← w - E[ψ z] / excess, with momentum to carry rows over shallow minima.

Sensor noise correlates the outputs. Free rows would cancel that with other sources, and double the crosstalk.
"""

import numpy as np

from streamica.ica.compiled import Matrix32, Vector, kernel
from streamica.ica.labica.knots import chance_excess
from streamica.ica.labica.polish import Rows
from streamica.ica.whitening import nearest_rotation

_KNOT = 1.1  # 1.2 tells a uniform source from a Gaussian best, and binary sources need one nearer to 1
# These three were chosen on the papers benchmark's few samples and noise.
_MOMENTUM = 0.75
_TOLERANCE = 0.2  # of a step, as a share of the row's sampling error
_LARGEST_ERROR = 0.25  # a row with more is still on its way


def settle(
    signals: np.ndarray, rows: np.ndarray, free: np.ndarray, max_steps: int, ample: float, skewed: bool = True
) -> Rows:
    """Move the rows numbered `free` of a square unmixing of white float32 `signals` (k, samples).

    A free row's weight in the rotation grows with its excess until that is `ample`, toward a fixed row's.
    """
    count, length = signals.shape
    wanted, rows = rows.copy(), rows.copy()
    rows[free] = nearest_rotation(rows)[free]
    scores, excess = np.empty((len(free), length), np.float32), np.empty(len(free))
    last, run = np.zeros((len(free), count)), 0
    for steps in range(1, max_steps + 1):  # noqa: B007
        current = rows[free]
        np.matmul(current.astype(np.float32), signals, out=scores)
        _score_bulk(scores, float(skewed), excess)
        step = (scores @ signals.T) / (-length * excess[:, None])
        turn = step @ current.T
        # Nesterov's momentum, which starts over when the step turns against it.
        run = run + 1 if np.vdot(step - (turn + turn.T) / 2 @ current, last) > 0 else 0
        aim = current + step
        aim += min(_MOMENTUM, run / (run + 2)) * np.linalg.norm(aim, axis=1, keepdims=True) * last
        wanted[free] = aim * (excess / (excess + ample))[:, None]
        rows[free] = nearest_rotation(wanted)[free]
        last = rows[free] - current
        error = np.sqrt(count / length * (1 / excess + 1 / 2))  # the half is the price of orthogonality
        residuals = np.linalg.norm(last, axis=1) / (_TOLERANCE * np.minimum(error, _LARGEST_ERROR))
        if residuals.max() < 1:
            break
    # A row that shows only chance has nothing to converge to.
    return Rows(rows, excess, residuals * (excess > chance_excess(count, length)), steps)


@kernel
def _score_bulk(outputs: Matrix32, skewed: float, excess: Vector) -> None:
    """Replace `outputs` by their scores, less the constant and linear parts."""
    count, length = outputs.shape
    zero, one, knot = np.float32(0), np.float32(1), np.float32(_KNOT)
    least = 1e-3 * length  # a shape that hardly varies must not rule
    for row in range(count):
        power = odd_sum = odd_y = odd_odd = outside = even_sum = even_y = signs = zero
        for t in range(length):
            y = outputs[row, t]
            odd = y - min(max(y, -knot), knot)
            power += y * y
            odd_sum += odd
            odd_y += odd * y
            odd_odd += odd * odd
            outside += one if odd != 0 else zero
            even_sum += abs(y)
            even_y += abs(y) * y
            signs += one if y > 0 else -one
        power += np.float32(1e-30)
        odd_slope, even_slope = outside / length - odd_y / power, signs / length - even_y / power
        odd_spread = max(odd_odd - odd_y * odd_y / power - odd_sum * odd_sum / length, least)
        even_spread = max(power - even_y * even_y / power - even_sum * even_sum / length, least)
        a, b = (
            np.float32(odd_slope * length / odd_spread),
            np.float32(skewed * even_slope * length / even_spread),
        )
        excess[row] = a * odd_slope + b * even_slope + 1e-12
        linear, offset = (a * odd_y + b * even_y) / power, np.float32((a * odd_sum + b * even_sum) / length)
        for t in range(length):
            y = outputs[row, t]
            outputs[row, t] = a * (y - min(max(y, -knot), knot)) + b * abs(y) - linear * y - offset
