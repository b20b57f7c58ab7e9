"""Sources and mixtures whose truth is known."""

from collections.abc import Callable, Sequence

import numpy as np

_FAMILIES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "laplace": lambda rng, count: rng.laplace(size=count),
    "uniform": lambda rng, count: rng.uniform(size=count),
    "gaussian": lambda rng, count: rng.normal(size=count),
    "exponential": lambda rng, count: rng.exponential(size=count),
    "rayleigh": lambda rng, count: rng.rayleigh(size=count),
    "lognormal": lambda rng, count: rng.lognormal(sigma=0.1, size=count),
    "student": lambda rng, count: rng.standard_t(5, size=count),
    "bimodal": lambda rng, count: rng.choice([-1.0, 1.0], count) + rng.normal(scale=0.4, size=count),
    "sinusoid": lambda rng, count: np.sin(rng.uniform(0.1, 2.5) * np.arange(count) + rng.uniform(0, 6)),
}
# Rough places on a unit head, nose up, in an order that spreads any first few over the scalp.
_ELECTRODES = {
    "Fp1": (-0.3, 0.95), "Fp2": (0.3, 0.95), "O1": (-0.3, -0.95), "O2": (0.3, -0.95),
    "C3": (-0.5, 0.0), "C4": (0.5, 0.0), "Fz": (0.0, 0.5), "Pz": (0.0, -0.5),
    "F7": (-0.8, 0.6), "F8": (0.8, 0.6), "P7": (-0.8, -0.6), "P8": (0.8, -0.6),
    "T7": (-1.0, 0.0), "T8": (1.0, 0.0), "Cz": (0.0, 0.0), "F3": (-0.4, 0.55),
    "F4": (0.4, 0.55), "P3": (-0.4, -0.55), "P4": (0.4, -0.55),
}  # fmt: skip


def sources(families: Sequence[str], count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` samples of one zero-mean, unit-variance source for each family name."""
    drawn = np.column_stack([_FAMILIES[family](rng, count) for family in families])
    return (drawn - drawn.mean(axis=0)) / drawn.std(axis=0)


def mixing(channels: int, rng: np.random.Generator, condition: float | None = None) -> np.ndarray:
    """A square Gaussian mixing matrix, with its singular values spread to `condition` if that is given."""
    matrix = rng.normal(size=(channels, channels))
    if condition is None:
        return matrix
    left, _, right = np.linalg.svd(matrix)
    return (left * np.geomspace(1, 1 / condition, channels)) @ right


def eeg(
    channels: int, sample_rate: float, seconds: float, rng: np.random.Generator
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """Names, samples in µV and the true mixing of EEG-like sources. Source 0 blinks; the others burst."""
    count = round(seconds * sample_rate)
    names = (*_ELECTRODES, *(f"E{number}" for number in range(len(_ELECTRODES) + 1, channels + 1)))[:channels]
    frequencies = np.fft.rfftfreq(count, 1 / sample_rate)[:, None]

    def noise(gain: np.ndarray) -> np.ndarray:
        shaped = np.fft.irfft(np.fft.rfft(rng.normal(size=(count, channels)), axis=0) * gain, count, axis=0)
        return shaped / shaped.std(axis=0)

    peaks = np.geomspace(6, min(45, sample_rate / 3), channels)
    rhythms = noise(1 / (1 + ((frequencies - peaks) / (1 + peaks / 4)) ** 2))
    signals = rhythms * np.exp(0.7 * noise(np.exp(-((frequencies / 4) ** 2))))
    onsets = np.zeros(count)
    times = np.cumsum(rng.uniform(1.5, 5, 1 + round(seconds))) * sample_rate
    onsets[times[times < count].astype(int)] = 12
    signals[:, 0] = 0.2 * signals[:, 0] + np.convolve(onsets, np.hanning(round(0.3 * sample_rate)))[:count]
    signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
    places = np.array([*_ELECTRODES.values(), *rng.uniform(-0.7, 0.7, (channels, 2))])[:channels]
    centres = places + rng.normal(scale=0.08, size=places.shape)
    centres[0] = 0, 1.1
    patterns = 1 / (1 + np.sum((places[:, None] - centres) ** 2, axis=2) / 0.3) ** 1.5
    patterns *= np.r_[35, rng.uniform(5, 10, channels - 1)]
    return names, signals @ patterns.T, patterns
