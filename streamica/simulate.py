"""Sources and mixtures whose truth is known."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

ARTEFACTS = "blinks", "saccades", "muscle", "heart", "line", "electrode"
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
    channels: int, sample_rate: float, seconds: float, rng: np.random.Generator, bursts: float = 0.7
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """Names, samples in µV and the true mixing of EEG-like sources. Source 0 blinks.

    The others are rhythms, whose log amplitude spreads by `bursts`. At 0 they are Gaussian.
    """
    count = round(seconds * sample_rate)
    names = (*_ELECTRODES, *(f"E{number}" for number in range(len(_ELECTRODES) + 1, channels + 1)))[:channels]
    frequencies = np.fft.rfftfreq(count, 1 / sample_rate)[:, None]

    def noise(gain: np.ndarray) -> np.ndarray:
        shaped = np.fft.irfft(np.fft.rfft(rng.normal(size=(count, channels)), axis=0) * gain, count, axis=0)
        return shaped / shaped.std(axis=0)

    peaks = np.geomspace(6, min(45, sample_rate / 3), channels)
    rhythms = noise(1 / (1 + ((frequencies - peaks) / (1 + peaks / 4)) ** 2))
    signals = rhythms * np.exp(bursts * noise(np.exp(-((frequencies / 4) ** 2))))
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


def artefact(
    kind: str, places: np.ndarray, sample_rate: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` samples in µV of one of `ARTEFACTS`, at `places` such as `montage.positions` gives."""
    times, added = np.arange(count) / sample_rate, np.zeros((count, len(places)))

    def near(x: float, y: float, reach: float) -> np.ndarray:
        field = 1 / (1 + np.sum((places - (x, y)) ** 2, axis=1) / reach**2) ** 1.5
        return field / field.max()

    def since_each(least_s: float, most_s: float, length_s: float) -> Iterator[tuple[slice, np.ndarray]]:
        """For events that come so far apart: their samples, and those samples' times from the onset."""
        onsets = np.cumsum(rng.uniform(least_s, most_s, 1 + int(times[-1] / least_s)))
        for onset in onsets[onsets < times[-1]]:
            span = slice(*np.searchsorted(times, (onset, onset + length_s)))
            yield span, times[span, None] - onset

    if kind == "blinks":  # the lid closes fast and opens slowly, and the eye rolls a little later
        for span, age in since_each(1.5, 6, 1):
            age = age / rng.uniform(0.03, 0.05)
            lid, roll = ((age / order) ** order * np.exp(order - age) for order in (3, 6))
            added[span] += rng.uniform(100, 250) * (lid * near(0, 1, 0.6) + 0.15 * roll * near(0, 0.7, 0.8))
    elif kind == "saccades":
        sideways = near(0.65, 0.75, 0.5) - near(-0.65, 0.75, 0.5)
        for span, age in since_each(2.5, 6, 2):
            gaze = np.clip(np.minimum(age, rng.uniform(0.4, 1.8) - age) / 0.04, 0, 1)
            added[span] += rng.choice([-1, 1]) * rng.uniform(30, 80) * gaze * sideways
    elif kind == "muscle":
        hz = np.fft.rfftfreq(count, 1 / sample_rate)[:, None]
        firing = (
            np.fft.rfft(rng.laplace(size=(count, 8)), axis=0) * hz**2 / (hz**2 + 25**2) / np.hypot(hz, 90)
        )
        firing = np.fft.irfft(firing, count, axis=0)
        rim = np.exp(2j * np.pi * (np.arange(8) + rng.uniform(size=8)) / 8) * 0.85
        fields = np.array([near(z.real, z.imag, 0.3) for z in rim]) / firing.std()
        for span, age in since_each(4, 12, 2):
            effort = np.clip(np.minimum(age, rng.uniform(0.5, 2) - age) / 0.1, 0, 1)
            added[span] += (
                effort * firing[span] * rng.uniform(15, 45, 8) * (rng.uniform(size=8) < 0.4) @ fields
            )
    elif kind == "heart":
        field = places @ rng.normal((1, 0.3), 0.2)
        for span, age in since_each(0.75, 0.9, 0.6):
            waves = np.exp(-(((age - (0.1, 0.13, 0.38)) / (0.014, 0.014, 0.06)) ** 2)) @ [[35], [-10], [8]]
            added[span] += waves * field / np.abs(field).max()
    elif kind == "line":
        phase = 2 * np.pi * (rng.choice([50, 60]) * times + 0.2 * np.cos(times / 5))[:, None]
        for harmonic in range(1, min(4, int(sample_rate / 120) + 1)):
            sizes = rng.uniform(5, 30, len(places)) / harmonic**2
            added += sizes * np.sin(harmonic * phase + rng.normal(size=len(places)))
    elif kind == "electrode":
        for span, age in since_each(10, 20, 3):
            pop = rng.choice([-1, 1]) * rng.uniform(120, 500) * np.exp(-age[:, 0] / rng.uniform(0.1, 0.4))
            added[span, rng.integers(len(places))] += pop
        loose = slice(6 * count // 10, 7 * count // 10)
        added[loose, rng.integers(len(places))] += rng.normal(scale=50, size=len(times[loose]))
    else:
        raise ValueError(f"kind is {kind!r}, not one of {ARTEFACTS}.")
    return added
