"""Realistic mixtures whose sources are known, and how well a stream or a matrix recovers them.

Different people's EEG is independent, so a mixture of it has real statistics and an exact truth. Constants
were chosen on the people of `half=0`; figures are reported on `half=1`.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import edfio
import numpy as np
from scipy import signal
from scipy.optimize import linear_sum_assignment

from benchmarks.harness import DATA
from streamica import Event, Separator
from streamica.montage import positions

EEG_RATE = 160


class Mixture(NamedTuple):
    samples: np.ndarray
    rate: float
    sources: np.ndarray
    names: list[str] | None = None

    @property
    def split(self) -> int:
        """Everything is scored on the samples from here on."""
        return 2 * len(self.samples) // 3


def resting_files(half: int) -> list[Path]:
    """Nine people's 19 channels at rest."""
    return sorted((DATA / "rest").glob("*.edf"))[half::2]


def motor_files(half: int) -> list[Path]:
    """Two people's 64 channels in a motor task."""
    people = (("S001", "S006"), ("S004", "S008"))[half]
    return [
        p for p in sorted((DATA / "eeg").glob("S00?R??.edf")) if p.stem[:4] in people and int(p.stem[5:]) > 2
    ]


@cache
def read_eeg(path: Path) -> tuple[np.ndarray, list[str]]:
    """The scalp channels above 1 Hz, without the flat padding at the end, and their names."""
    scalp = [channel for channel in edfio.read_edf(path).signals if "ECG" not in channel.label]
    samples = np.transpose([channel.data for channel in scalp])[: -2 * EEG_RATE]
    sections = signal.butter(2, 1, "high", fs=EEG_RATE, output="sos")
    return signal.sosfiltfilt(sections, samples, axis=0), [channel.label.rstrip(".") for channel in scalp]


def _standard(columns: list[np.ndarray] | np.ndarray) -> np.ndarray:
    table = np.column_stack(columns) if isinstance(columns, list) else columns
    return (table - table.mean(axis=0)) / table.std(axis=0)


def _mixed(rng: np.random.Generator, sources: np.ndarray, channels: int, noise: float) -> np.ndarray:
    """By a matrix of condition 5, with white sensor noise of this share of the amplitude."""
    left, _, right = np.linalg.svd(rng.normal(size=(channels, sources.shape[1])), full_matrices=False)
    samples = sources @ (left * np.geomspace(1, 0.2, len(right)) @ right).T
    return samples + rng.normal(scale=noise * samples.std(), size=samples.shape)


def _borrowed(
    rng: np.random.Generator, files: list[Path], count: int, length: int, rows: str = ""
) -> np.ndarray:
    """A channel from each of `files`, in turn. One that is used again is shifted by a third of its length."""
    order, columns = rng.permutation(len(files)), []
    for number in range(count):
        samples, names = read_eeg(files[order[number % len(files)]])
        column = rng.choice([i for i, name in enumerate(names) if name[0] in (rows or name)])
        columns.append(np.roll(samples[:length, column], number // len(files) * length // 3))
    return _standard(columns)


def people(seed: int, half: int = 1, count: int = 16, noise: float = 0.03) -> Mixture:
    """Sixteen channels of resting EEG from nine people."""
    rng = np.random.default_rng([1, seed])
    sources = _borrowed(rng, resting_files(half), count, 164 * EEG_RATE)
    return Mixture(_mixed(rng, sources, count, noise), EEG_RATE, sources)


def implant(seed: int, half: int = 1, channels: int = 19) -> Mixture:
    """Four dipoles, driven by other people's posterior EEG, among all that a real recording holds."""
    rng, files = np.random.default_rng([2, seed]), (resting_files if channels == 19 else motor_files)(half)
    host = files[seed % len(files)]
    samples, names = read_eeg(host)
    samples = samples[: (164 if channels == 19 else 120) * EEG_RATE]
    others = [path for path in files if path.stem.partition("R")[0] != host.stem.partition("R")[0]]
    sources = _borrowed(rng, others, 4, len(samples), rows="PO")
    flat = positions(names)[:, :2]
    flat = flat / np.linalg.norm(flat, axis=1).max()
    scalp = np.column_stack([flat, np.sqrt(1.05 - np.sum(flat**2, axis=1))])
    patterns = []
    for electrode in rng.choice(len(names), 4, replace=False):
        reach = scalp - 0.6 * scalp[electrode]
        field = reach @ rng.normal(size=3) * np.sum(reach**2, axis=1) ** -1.5
        patterns.append(field / np.abs(field).max())
    size = 0.7 * np.median(samples.std(axis=0))
    return Mixture(samples + size * sources @ np.array(patterns), EEG_RATE, sources, names)


def _resonance(drive: np.ndarray, cycles: float, damping: float) -> np.ndarray:
    """`cycles` a sample."""
    return signal.lfilter(*signal.iirpeak(2 * cycles, 1 / (2 * damping)), drive)


def structure(seed: int, floors: int = 6, rate: int = 200, seconds: int = 240, top_hz: float = 40) -> Mixture:
    """A shear building in wind. Its modes are Gaussian, and differ only in frequency."""
    rng, angles = np.random.default_rng([3, seed]), (2 * np.arange(floors) + 1) * np.pi / (2 * floors + 1)
    frequencies, shapes = top_hz * np.sin(angles / 2), np.sin(np.outer(np.arange(1, floors + 1), angles))
    sources = _standard([_resonance(rng.normal(size=seconds * rate), hz / rate, 0.01) for hz in frequencies])
    samples = sources @ (shapes / np.linalg.norm(shapes, axis=0)).T
    return Mixture(samples + rng.normal(scale=0.02, size=samples.shape), rate, sources)


def machine(seed: int, seconds: int = 50, stop_s: tuple[float, float] = (24, 31)) -> Mixture:
    """A shaft, a gear and a faulty bearing, which stop for a while, and mains hum, which does not."""
    rng, rate = np.random.default_rng([4, seed]), 5000
    times = np.arange(seconds * rate) / rate
    turns = 2 * np.pi * rng.uniform(20, 30) * times
    knocks = np.diff(np.floor(3.57 * turns / (2 * np.pi)), prepend=0) * rng.uniform(0.7, 1.3, len(times))
    shaft, gear = np.sin(turns) + 0.5 * np.cos(2 * turns), np.sin(19 * turns) * (3 + np.sin(turns))
    sources = _standard([np.sin(2 * np.pi * 120 * times), shaft, gear, _resonance(knocks, 0.27, 0.05)])
    sources[(times >= stop_s[0]) & (times < stop_s[1]), 1:] = 0
    return Mixture(_mixed(rng, sources * [1, 1, 1, 0.3], 4, 0.02), rate, sources)


def talkers(seed: int, rate: int = 48_000, delay: int = 0) -> Mixture:
    """Three voices with pauses of seconds. Each reaches the other microphones `delay` samples late."""
    rng, length, voices = np.random.default_rng([5, seed]), 45 * rate, []
    for pitch in 105, 160, 220:
        voice, first = np.zeros(length + rate), 0
        while first < length:
            count = round(rng.uniform(0.1, 0.35) * rate)
            pulses = np.diff(np.floor(np.arange(count + 1) * pitch * rng.uniform(0.8, 1.25) / rate))
            formants = rng.uniform([250, 900, 2200], [850, 2100, 3300]) / rate
            sound = sum(_resonance(pulses, cycles, 0.07) for cycles in formants)
            voice[first : first + count] = sound * np.hanning(count) * rng.uniform(0.3, 1)
            first += count + (round(rng.uniform(1, 4) * rate) if rng.random() < 0.08 else 0)
        voices.append(voice[:length])
    sources, leaks = _standard(voices), rng.uniform(0.3, 0.7, (3, 3)) * (1 - np.eye(3))
    samples = sources + np.roll(sources, delay, axis=0) @ leaks
    return Mixture(samples + rng.normal(scale=1e-3, size=samples.shape), rate, sources)


def wide(seed: int, channels: int = 200, count: int = 20) -> Mixture:
    """Few sources on many noisy sensors, in units that differ a thousandfold."""
    rng = np.random.default_rng([6, seed])
    sources = _standard(rng.laplace(size=(30_000, count)))
    return Mixture(_mixed(rng, sources, channels, 0.1) * 10 ** rng.uniform(-3, 0, channels), 500, sources)


def counts(seed: int) -> Mixture:
    """A signal of less than one step of its converter."""
    rng = np.random.default_rng([7, seed])
    sources = _standard(rng.laplace(size=(15_000, 6)))
    return Mixture(np.round(0.8 * sources @ np.linalg.qr(rng.normal(size=(6, 6))).Q), 100, sources)


def logger(seed: int) -> Mixture:
    """Five slow processes, read every ten seconds for ten hours."""
    rng = np.random.default_rng([8, seed])
    shapes = (0.02, 0.3), (0.05, 0.2), (0.09, 0.2), (0.15, 0.3), (0.3, 0.3)
    sources = _standard([_resonance(rng.normal(size=3600), *shape) for shape in shapes])
    return Mixture(_mixed(rng, sources, 5, 0.01) + rng.uniform(10, 1000, 5), 0.1, sources)


def one_spectrum(seed: int) -> Mixture:
    """Spiky sources behind one low-pass filter, so that only their distribution tells them apart."""
    rng = np.random.default_rng([9, seed])
    sources = _standard(signal.lfilter([1], [1, -0.6], rng.laplace(size=(40_000, 8)) ** 3, axis=0))
    return Mixture(_mixed(rng, sources, 8, 0.003), 250, sources)


def muscles(seed: int) -> Mixture:
    """White Gaussian noises, so that only their slowly changing loudness tells them apart."""
    rng = np.random.default_rng([10, seed])
    effort = _standard(
        signal.sosfilt(signal.butter(2, 0.5, fs=1000, output="sos"), rng.normal(size=(90_000, 8)), axis=0)
    )
    sources = _standard(rng.normal(size=effort.shape) * np.exp(0.3 * effort))
    return Mixture(_mixed(rng, sources, 8, 0.003), 1000, sources)


def sinr_db(outputs: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each source over all else in its own output, from -30 to 60 dB; and which output that is, or -1."""
    outputs = outputs - outputs.mean(axis=0)
    cosines = _standard(sources).T @ outputs / np.maximum(np.linalg.norm(outputs, axis=0), 1e-300)
    explained = np.clip(cosines**2 / len(sources), 1e-3, 1 - 1e-6)
    found, columns = linear_sum_assignment(explained, maximize=True)
    ratios, matched = np.full(len(explained), -30.0), np.full(len(explained), -1)
    ratios[found], matched[found] = -10 * np.log10(1 / explained[found, columns] - 1), columns
    return ratios, matched


def batch_sinr_db(mixture: Mixture, unmixing: np.ndarray) -> np.ndarray:
    return sinr_db(mixture.samples[mixture.split :] @ unmixing.T, mixture.sources[mixture.split :])[0]


class Streamed(NamedTuple):
    sinr_db: np.ndarray  # of each source
    claimed_db: np.ndarray  # the median `quality_db` of its component
    ids: int  # how many there were in the scored part
    events: list[Event]
    separator: Separator


def streamed(mixture: Mixture, **settings) -> Streamed:
    """Scores what a `Separator` put out as the samples came, following each id."""
    samples, split, step = mixture.samples, mixture.split, max(1, round(mixture.rate))
    separator = Separator(mixture.names or samples.shape[1], mixture.rate, **settings)
    events, outputs, claims = separator.push(samples[:split]).events, {}, {}
    for first in range(split, len(samples), step):
        pushed = separator.push(samples[first : first + step])
        events += pushed.events
        for column, component in enumerate(separator.model.ids):
            if component not in outputs:
                outputs[component], claims[component] = np.zeros(len(samples) - split), []
            outputs[component][first - split :][:step] = np.nan_to_num(pushed.sources[:, column])
            claims[component].append(separator.model.quality_db[column])
    ratios, matched = sinr_db(np.column_stack(list(outputs.values())), mixture.sources[split:])
    claimed = np.array([*map(np.median, claims.values()), 0.0])[matched]
    return Streamed(ratios, claimed, len(outputs), events, separator)
