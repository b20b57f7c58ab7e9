"""Causal filters as rows of (b0, b1, b2, a1, a2).

SciPy's `sosfilt` takes ten times as long on a stream's blocks, and is slow to import.
"""

import math

import numpy as np

from streamica.ica.compiled import Matrix, Stack, kernel


@kernel
def filtered(samples: Matrix, sections: Matrix, state: Stack) -> np.ndarray:
    """Run `sections` down each channel. `state` is (sections, 2, channels)."""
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


def highpass(corner: float, order: int) -> np.ndarray:
    """Butterworth sections, for a corner in cycles a sample."""
    angle, warped = 2 * math.pi * corner, math.tan(math.pi * corner)
    gain = (1 + math.cos(angle)) / 2
    dampings = math.sin(angle) * np.sin(np.pi * np.arange(1, order, 2) / (2 * order))
    sections = [_section((gain, -2 * gain, gain), angle, damping) for damping in dampings]
    return np.array(sections + [np.array([1, -1, 0, warped - 1, 0]) / (1 + warped)] * (order % 2))


def lowpass(corner: float) -> np.ndarray:
    """Of the first order."""
    warped = math.tan(math.pi * corner)
    return np.array([[warped, warped, 0, warped - 1, 0]]) / (1 + warped)


def bandpass(centre: float, width: float) -> np.ndarray:
    """With a gain of one, and no delay, at its centre."""
    damping = math.tan(math.pi * width)
    return _section((damping, 0, -damping), 2 * math.pi * centre, damping)[None]


def notches(centres: list[float], width: float) -> np.ndarray:
    angles, damping = [2 * math.pi * centre for centre in centres], math.tan(math.pi * width)
    return np.reshape([_section((1, -2 * math.cos(angle), 1), angle, damping) for angle in angles], (-1, 5))


def _section(numerator: tuple[float, float, float], angle: float, damping: float) -> np.ndarray:
    return np.array([*numerator, -2 * math.cos(angle), 1 - damping]) / (1 + damping)
