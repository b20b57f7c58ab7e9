"""Simulated streams in which something happens, and how a method's SIR goes through them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamica import Event, Separator, simulate
from streamica.ica.scores import matched_sir_db

RATE = 250


@dataclass
class Scene:
    """`mixing_at(index)` is the true mixing of a sample. Whatever happens begins at `onset`."""

    samples: np.ndarray
    mixing_at: Callable[[int], np.ndarray]
    onset: int

    def sir_db(self, unmixing: np.ndarray, end: int) -> float:
        """Scored causally: against the mixing of the samples that the model will meet."""
        sir = matched_sir_db(unmixing @ self.mixing_at(min(end, len(self.samples) - 1)))
        return float(np.maximum(sir, -10).mean())


def change(
    kind: str, count: int, before_s: float, after_s: float, seed: int, condition: float | None = None
) -> Scene:
    """Laplacian sources, and one of: steady, new mixing, moved sensor, burst, spike, drift."""
    rng = np.random.default_rng(seed)
    onset = round(before_s * RATE) + int(rng.integers(RATE))
    sources = simulate.sources(["laplace"] * count, round((before_s + after_s + 1) * RATE), rng)
    first, other = simulate.mixing(count, rng, condition), simulate.mixing(count, rng, condition)
    samples, second = sources @ first.T, first.copy()
    if kind == "drift":  # a tenth of the way to another mixing each minute
        turn = 0.1 / 60 / RATE * np.arange(len(sources))[:, None]
        samples = np.cos(turn) * samples + np.sin(turn) * (sources @ other.T)
        return Scene(samples, lambda index: np.cos(turn[index]) * first + np.sin(turn[index]) * other, onset)
    moved = {"new mixing": slice(None), "moved sensor": slice(3, 4)}.get(kind, slice(0))
    second[moved] = other[moved]
    samples[onset:] = sources[onset:] @ second.T
    if kind == "burst":
        samples[onset : onset + RATE] += 300 * samples.std() * rng.normal(size=(RATE, count))
    if kind == "spike":
        samples[onset, 2] += 1e7 * samples.std()
    return Scene(samples, lambda index: first if index < onset else second, onset)


FAULTS = (
    "none", "NaN", "infinite", "scattered NaN", "gap", "flat", "railed", "clipped", "missing channel",
    "duplicate", "flat at first", "duplicate at first", "flat for good", "average reference", "tiny units",
    "mixed units", "drifting DC", "DC step", "bursts on one channel", "burst at first", "mains",
)  # fmt: skip


def fault(kind: str, seconds: int, seed: int, noise: float = 0.0) -> Scene:
    """Sixteen Laplacian sources on seventeen channels. Most faults fill the stream's second quarter."""
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(17, 16))
    samples = simulate.sources(["laplace"] * 16, seconds * RATE, rng) @ mixing.T
    samples += noise * rng.normal(size=samples.shape)
    onset, times = len(samples) // 4 + 77, np.arange(len(samples))[:, None] / RATE
    during = slice(0 if "at first" in kind else onset, None if "for good" in kind else 2 * onset)
    sensors = np.eye(17)
    match kind.removesuffix(" at first").removesuffix(" for good"):
        case "NaN" | "gap":
            samples[onset : onset + 5 * RATE] = np.nan
        case "infinite":
            samples[onset : 2 * onset : 997, 3], samples[onset + 5 : 2 * onset : 997, 8] = np.inf, -np.inf
        case "scattered NaN":
            samples[rng.random(samples.shape) < 0.002] = np.nan
        case "flat" | "railed" | "missing channel" as stuck:
            samples[during, 5] = {"flat": 0, "railed": 1e4, "missing channel": np.nan}[stuck]
        case "clipped":
            samples[during, 5] = samples[during, 5].clip(-3, 3)
        case "duplicate":
            samples[during, 9] = samples[during, 5]
        case "average reference":
            sensors -= 1 / 17
        case "tiny units":
            sensors *= 1e-12
        case "mixed units":
            sensors *= np.geomspace(1e-9, 1e6, 17)
        case "drifting DC":
            samples += 1e4 * rng.normal(size=17) + 1e3 * np.sin(times / 60 + rng.uniform(0, 6, 17))
        case "DC step":
            samples[onset:, 5] += 1e4
        case "bursts on one channel":
            for first in range(onset, len(samples), 40 * RATE):
                samples[first : first + RATE, 5] += 100 * rng.normal(size=len(samples[first : first + RATE]))
        case "burst":
            samples[:RATE] += 1200 * rng.normal(size=(RATE, 17))
        case "mains":
            samples += 20 * np.sin(2 * np.pi * 50 * times + rng.uniform(0, 6, 17))
    if not np.array_equal(sensors, np.eye(17)):
        samples = samples @ sensors.T
    return Scene(samples, lambda index: sensors @ mixing, onset)


def follow(scene: Scene, skip: range = range(0), **settings) -> tuple[np.ndarray, list[Event], Separator]:
    """The SIR of a `Separator`'s model after each second. The seconds in `skip` never arrive."""
    separator = Separator(scene.samples.shape[1], RATE, **settings)
    trace, events = [], []
    for second, end in enumerate(range(RATE, len(scene.samples) + 1, RATE)):
        if second not in skip:
            events += separator.push(scene.samples[end - RATE : end], start=end - RATE).events
        trace.append(scene.sir_db(separator.model.unmixing, end) if separator.model else np.nan)
    return np.array(trace), events, separator


def recovery_s(scene: Scene, trace: np.ndarray, above_db: float = 15.0) -> float:
    """From the onset until the SIR is above `above_db` for good."""
    low = np.flatnonzero(~(trace > above_db))
    if len(low) and low[-1] == len(trace) - 1:
        return np.inf
    return max(0.0, (low[-1] + 2 if len(low) else 0) - scene.onset / RATE)


def follow_fault(kind: str, seconds: int, seed: int) -> tuple[np.ndarray, list[Event], Separator]:
    scene = fault(kind, seconds, seed)
    first = scene.onset // RATE
    skip = range(first, first + 6) if kind == "gap" else range(0)
    return follow(scene, skip, notch_hz=50 if kind == "mains" else None)
