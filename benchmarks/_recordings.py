"""Real EEG with its own artefacts, and clean EEG with simulated ones. Each comes with its scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import signal

from benchmarks import harness
from streamica import simulate
from streamica.io.reading import open_recording
from streamica.montage import positions
from streamica.records import StreamInfo

START_S = 30  # not scored
_SCENE_S = 100
_MOTOR = ("Fp1. Fp2.", "O1.. O2.. Pz..", 1)
_RUNS = "S001R03 S001R04 S001R05 S001R06 S001R01 S006R03 S006R04 S004R06 S004R10 S008R03 S008R04"
# File, channels at the eyes, channels far from them, and the sign of a blink.
RECORDINGS = {run: (f"{run}.edf", *_MOTOR) for run in _RUNS.split()} | {
    "EEGLAB": ("eeglab_data.set", "FPz", "O1 O2 Pz", 1),
    "Emotiv": ("Demo_EmotivEPOC_EyeOpen.set", "AF3 AF4", "O1 O2", 1),
    "Smarting": ("Smarting_220219_1311.set", "Fp1 Fp2", "O1 O2 Pz", 1),
    "OpenBCI": ("OpenBCI_GUI-v6-blinks-jawClench-alpha.txt", "0 1", "6 7", -1),
    "Muse": ("muse.csv", "TP9 TP10", "AF7 AF8", -1),
    "S001R02, eyes closed": ("S001R02.edf", *_MOTOR),
    "Emotiv, eyes closed": ("Demo_EmotivEPOC_EyeClose.set", "AF3 AF4", "O1 O2", 1),
}


def _read(path: Path) -> tuple[StreamInfo, np.ndarray]:
    opened = open_recording(path)
    samples = np.concatenate([block.samples for block in opened.blocks(4096)]).astype(float)
    # Some of the files end in padding, or in a glitch as the amplifier stops.
    return opened.info, samples[: -round(opened.info.sample_rate)]


def band(samples: np.ndarray, rate: float, low: float, high: float | None, order: int = 2) -> np.ndarray:
    edges, kind = ((low, high), "band") if high else (low, "high")
    return signal.sosfiltfilt(signal.butter(order, edges, kind, fs=rate, output="sos"), samples, axis=0)


def decibels(signals: np.ndarray, reference: np.ndarray, axis: int | None = None) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return 10 * np.log10(np.sum(signals**2, axis=axis) / np.sum(reference**2, axis=axis))


@dataclass(frozen=True)
class Contaminated:
    """A person's EEG, from which its authors took the artefacts, with simulated ones added."""

    info: StreamInfo
    samples: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, path: Path, kinds: tuple[str, ...], seed: int) -> "Contaminated":
        info, samples = _read(path)
        info, rng = StreamInfo(info.channels[:19], info.sample_rate), np.random.default_rng(seed)
        # Many of the files lack full rank, which no amplifier does.
        truth = samples[: round(_SCENE_S * info.sample_rate), :19]
        truth = truth + rng.normal(size=truth.shape)
        places = positions(info.channels)
        added = sum(simulate.artefact(kind, places, info.sample_rate, len(truth), rng) for kind in kinds)
        return cls(info, truth + added, truth)

    def score(self, cleaned: np.ndarray) -> float:
        """Above 1 Hz, how many dB nearer the truth `cleaned` is. With no artefact, the change in dB."""
        rate = self.info.sample_rate
        before, after, truth = (
            band(each, rate, 1, None)[round(START_S * rate) :]
            for each in (self.samples - self.truth, cleaned - self.truth, self.truth)
        )
        return float(decibels(before, after) if before.any() else max(decibels(after, truth), -60))


@dataclass(frozen=True)
class Recording:
    """A recording, with blinks found by a rule that has nothing in common with any method under test."""

    info: StreamInfo
    samples: np.ndarray
    front: list[int]
    back: list[int]
    sign: int

    @classmethod
    def read(cls, title: str, folder=harness.DATA) -> "Recording":
        name, front, back, sign = RECORDINGS[title]
        info, samples = _read(folder / "eeg" / name)
        short = [channel.split()[-1] for channel in info.channels]
        return cls(info, samples, *([short.index(c) for c in group.split()] for group in (front, back)), sign)

    def band(self, samples: np.ndarray, low: float = 1, high: float = 40) -> np.ndarray:
        return band(samples, self.info.sample_rate, low, high)

    def around(self, peaks: np.ndarray, seconds: float) -> np.ndarray:
        reach = round(seconds * self.info.sample_rate)
        return np.clip(peaks[:, None] + np.arange(-reach, reach), 0, len(self.samples) - 1)

    @cached_property
    def blinks(self) -> np.ndarray:
        """Peaks that stand four robust deviations out at the eyes, and twice as far as elsewhere."""
        front, back = (self.band(self.samples[:, c].mean(axis=1), high=10) for c in (self.front, self.back))
        least = max(4 * 1.4826 * np.median(np.abs(front)), 0.25 * np.quantile(self.sign * front, 0.999))
        peaks = signal.find_peaks(self.sign * front, least, distance=0.3 * self.info.sample_rate)[0]
        return peaks[np.abs(front[peaks]) > 2 * self.sign * back[peaks]]

    @property
    def scored_blinks(self) -> np.ndarray:
        return self.blinks[self.blinks > START_S * self.info.sample_rate]

    def blink_db(self, cleaned: np.ndarray) -> float:
        """How many dB came off the blink-locked mean at the eyes, from 1 to 40 Hz."""
        epochs = self.around(self.scored_blinks, 0.3)
        locked = [self.band(each[:, self.front])[epochs].mean(axis=0) for each in (self.samples, cleaned)]
        return float(decibels(*(each - each.mean(axis=0) for each in locked)))

    def alpha_db(self, cleaned: np.ndarray) -> tuple[float, float]:
        """From 8 to 13 Hz: the change far from the eyes, and the largest loss of power on any channel."""
        start = round(START_S * self.info.sample_rate)
        before, after = (self.band(each, 8, 13)[start:] for each in (self.samples, cleaned))
        change = decibels((after - before)[:, self.back], before[:, self.back])
        return float(change), float(decibels(before, after, axis=0).max())

    def unnamed(self, step: int = 1) -> "Recording":
        """Every `step`th channel and those that are scored, with no names or types."""
        kept = sorted({*range(0, self.samples.shape[1], step), *self.front, *self.back})
        front, back = ([kept.index(channel) for channel in group] for group in (self.front, self.back))
        info = StreamInfo(tuple(f"ch{channel}" for channel in kept), self.info.sample_rate)
        return replace(self, info=info, samples=self.samples[:, kept], front=front, back=back)
