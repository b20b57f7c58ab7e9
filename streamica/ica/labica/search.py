"""Finding bounded sources from nothing: all rows at once, held orthogonal so that none is found twice.

Each search turns the rows to lessen the squared overshoot of a fixed bound, a smooth stand-in for the
paper's contrasts. Steps are long and keep their momentum, which carries the rows over shallow minima.
"""

import numpy as np

from streamica.ica.whitening import nearest_rotation

SUPPORT = 1.2  # overshoot of this bound tells a flat source from a Gaussian best
_COOLING_STEPS = 8


def search_lower_bounds(signals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rotate white `signals` (k, samples) toward sources with a near bound, as sparse ones have."""
    count, length = signals.shape
    steps = 24 + count // 16 + 200 * count // length
    return _descend(signals, rng, bounds=(0.0, np.inf), rate=3.0, momentum=0.8, steps=steps)


def search_narrow_supports(signals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rotate white `signals` (k, samples) toward sources bounded at both ends, as uniform ones are."""
    count, length = signals.shape
    # The way out of a random start lengthens with k² / samples. Past 3, this search never finds it.
    difficulty = count**2 / length
    steps = 30 + max(min(count, 30), int(32 * difficulty**2) if difficulty < 3 else 0)
    return _descend(
        signals, rng, bounds=(-SUPPORT, SUPPORT), rate=min(24.0, 10 + count / 2), momentum=0.9, steps=steps
    )


def skewness(outputs: np.ndarray) -> np.ndarray:
    """The third moment of each of the standardised `outputs` (k, samples)."""
    return np.einsum("kt,kt->k", outputs * outputs, outputs) / outputs.shape[1]


def _descend(
    signals: np.ndarray,
    rng: np.random.Generator,
    bounds: tuple[float, float],
    rate: float,
    momentum: float,
    steps: int,
) -> np.ndarray:
    count, length = signals.shape
    rows = nearest_rotation(rng.normal(size=(count, count))).astype(np.float32)
    identity, spin = np.eye(count, dtype=np.float32), np.zeros_like(rows)
    outputs, overshoot = np.empty_like(signals), np.empty_like(signals)
    for left in range(steps, 0, -1):
        np.matmul(rows, signals, out=outputs)
        if bounds[1] == np.inf and left % 4 == 0:
            # As in the paper, the nearer end counts. No rotation could turn the last row over.
            signs = np.where(skewness(outputs) < 0, -1, 1).astype(np.float32)
            rows, spin = rows * signs[:, None], spin * np.outer(signs, signs)
            outputs *= signs[:, None]
        np.subtract(outputs, np.clip(outputs, *bounds, out=overshoot), out=overshoot)
        gradient = overshoot @ outputs.T
        heat = min(1.0, 0.15 + 0.85 * (left - 1) / _COOLING_STEPS)
        spin = heat * (momentum * spin + rate / (4 * length) * (gradient - gradient.T))
        rows = np.linalg.solve(identity + spin, rows - spin @ rows)  # Cayley's rotation
    return rows.astype(np.float64)
