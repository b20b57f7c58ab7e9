"""Live blink removal on real EEG, beside sliding FastICA, sliding Picard and ASR."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import signal

from benchmarks import harness
from benchmarks._peers import SlidingICA
from streamica.engine.demixer import Demixer
from streamica.engine.separator import Separator
from streamica.io.reading import open_recording
from streamica.records import StreamInfo
from streamica.settings import Settings

START_S = 30  # not scored
_MOTOR = ("Fp1. Fp2.", "O1.. O2.. Pz..")
# File, channels at the eyes, channels far from them, the sign of a blink, and the seconds to plot.
RECORDINGS = {
    "S001R03": ("S001R03.edf", *_MOTOR, 1, 48),
    "S001R04": ("S001R04.edf", *_MOTOR, 1, 48),
    "S001R05": ("S001R05.edf", *_MOTOR, 1, 32),
    "S001R06": ("S001R06.edf", *_MOTOR, 1, 48),
    "S001R01": ("S001R01.edf", *_MOTOR, 1, 36),
    "S001R02, eyes closed": ("S001R02.edf", *_MOTOR, 0, 35),
    "EEGLAB": ("eeglab_data.set", "FPz", "O1 O2 Pz", 1, 160),
    "Emotiv": ("Demo_EmotivEPOC_EyeOpen.set", "AF3 AF4", "O1 O2", 1, 40),
    "Smarting": ("Smarting_220219_1311.set", "Fp1 Fp2", "O1 O2 Pz", 1, 32),
    "OpenBCI": ("OpenBCI_GUI-v6-blinks-jawClench-alpha.txt", "0 1", "6 7", -1, 65),
    "Muse": ("muse.csv", "TP9 TP10", "AF7 AF8", -1, 75),
}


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
        name, front, back, sign, _ = RECORDINGS[title]
        opened = open_recording(folder / "eeg" / name)
        samples = np.concatenate([block.samples for block in opened.blocks(4096)]).astype(float)
        short = [channel.split()[-1] for channel in opened.info.channels]
        # Some of the files end in padding, or in a glitch as the amplifier stops.
        samples = samples[: -round(opened.info.sample_rate)]
        return cls(opened.info, samples, *([short.index(c) for c in g.split()] for g in (front, back)), sign)

    def band(self, samples: np.ndarray, low: float = 1, high: float = 40) -> np.ndarray:
        sections = signal.butter(2, (low, high), "band", fs=self.info.sample_rate, output="sos")
        return signal.sosfiltfilt(sections, samples, axis=0)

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

    def score(self, cleaned: np.ndarray, everywhere: bool = False) -> tuple[float, float]:
        """For band-passed `cleaned`: dB off the blink-locked mean, and dB of change between blinks."""
        before = self.band(self.samples)
        front, back = (slice(None), slice(None)) if everywhere else (self.front, self.back)
        between = np.arange(len(before)) > START_S * self.info.sample_rate
        between[self.around(self.blinks, 0.5)] = False
        change = np.sum((cleaned - before)[between][:, back] ** 2) / np.sum(before[between][:, back] ** 2)
        changed = 10 * np.log10(change) if change else -np.inf
        if not len(self.scored_blinks):
            return np.nan, changed
        epochs = self.around(self.scored_blinks, 0.3)
        locked = [signals[:, front][epochs].mean(axis=0).var(axis=0).sum() for signals in (before, cleaned)]
        return 10 * np.log10(locked[0] / locked[1]), changed

    def unnamed(self, step: int = 1) -> "Recording":
        """Every `step`th channel and those that are scored, with no names or types."""
        kept = sorted({*range(0, self.samples.shape[1], step), *self.front, *self.back})
        front, back = ([kept.index(channel) for channel in group] for group in (self.front, self.back))
        info = StreamInfo(tuple(f"ch{channel}" for channel in kept), self.info.sample_rate)
        return replace(self, info=info, samples=self.samples[:, kept], front=front, back=back)


def stream(recording: Recording) -> tuple[np.ndarray, set[int]]:
    """The raw samples cleaned in blocks of 32, and the ids that were removed after the start."""
    separator = Separator.for_stream(recording.info, Settings(remove=("eye",)))
    cleaned, ids = [], set()
    for first in range(0, len(recording.samples), 32):
        cleaned.append(separator.push(recording.samples[first : first + 32]).cleaned)
        if first > START_S * recording.info.sample_rate:
            ids.update(separator.removed)
    return np.concatenate(cleaned), ids


def sliding_ica(recording: Recording, kind: str, refit_s: float) -> Iterator[tuple[str, np.ndarray]]:
    """Warm-started on the last two minutes, and told which components carry the blinks that are to come."""
    samples, rate = recording.band(recording.samples), recording.info.sample_rate
    locked = samples[recording.around(recording.blinks, 0.3)].mean(axis=0)
    cleaned, peer = [samples.copy() for _ in range(3)], SlidingICA(kind, round(120 * rate))
    for end in range(round(START_S * rate), len(samples), round(refit_s * rate)):
        unmixing = peer.refit(samples[:end])
        if np.linalg.cond(unmixing) > 1e6:  # in float32, FastICA's rows can collapse; it gets a fresh start
            peer.unmixing = None
            unmixing = peer.refit(samples[:end])
        mixing = np.linalg.inv(unmixing)
        order = np.argsort(-(locked @ unmixing.T).var(axis=0) * np.sum(mixing[recording.front] ** 2, axis=0))
        ahead = slice(end, end + round(refit_s * rate))
        for count, result in enumerate(cleaned, 1):
            result[ahead] -= samples[ahead] @ unmixing[order[:count]].T @ mixing[:, order[:count]].T
    return ((f"{count} removed", result) for count, result in enumerate(cleaned, 1))


def asr(recording: Recording, cutoffs: tuple[int, ...]) -> Iterator[tuple[str, np.ndarray]]:
    """Calibrated on the start, and given an eighth of a second at a time: longer blocks remove less."""
    from meegkit.asr import ASR

    samples, rate = recording.band(recording.samples).T, round(recording.info.sample_rate)
    for cutoff in cutoffs:
        cleaner, cleaned = ASR(sfreq=rate, cutoff=cutoff, memory=rate // 2), samples.copy()
        cleaner.fit(samples[:, : START_S * rate])
        for first in range(START_S * rate, samples.shape[1], rate // 8):
            cleaned[:, first : first + rate // 8] = cleaner.transform(samples[:, first : first + rate // 8])
        yield f"cutoff {cutoff}", cleaned.T


def _pair(scores: tuple[float, float]) -> str:
    removed, changed = scores
    first = "no blinks" if np.isnan(removed) else f"{removed:.1f}"
    return f"{first} / none" if changed == -np.inf else f"{first} / {changed:.1f}"


def _own_rows(titles: list[str], results: dict[str, tuple[Recording, np.ndarray]]) -> Iterator[dict]:
    for title in titles:
        recording = Recording.read(title)
        cleaned, ids = stream(recording)
        results[title] = recording, cleaned
        row = {"recording": title, "blinks": len(recording.scored_blinks), "ids removed": len(ids)}
        row["as recorded"] = _pair(recording.score(recording.band(cleaned)))
        everywhere = recording.score(recording.band(cleaned), everywhere=True)
        row["as recorded, scored on all channels"] = _pair(everywhere)
        for column, step in (("no names", 1), ("no names, a quarter of the channels", 4)):
            bare = recording.unnamed(step)
            row[column] = _pair(bare.score(bare.band(stream(bare)[0])))
        yield row


def _peer_rows(results: dict[str, tuple[Recording, np.ndarray]], quick: bool) -> Iterator[dict]:
    refit_s = 50 if quick else 10
    methods = {
        "FastICA": lambda recording: sliding_ica(recording, "fastica", refit_s),
        "Picard": lambda recording: sliding_ica(recording, "infomax", refit_s),
        "ASR": lambda recording: asr(recording, (5,) if quick else (3, 10)),
    }
    yield {"method": "streamica"} | {
        title: _pair(r.score(r.band(out))) for title, (r, out) in results.items()
    }
    for name, method in methods.items():
        rows: dict[str, dict] = {}
        for title, (recording, _) in results.items():
            for setting, cleaned in method(recording):
                rows.setdefault(setting, {"method": f"{name}, {setting}"})[title] = _pair(
                    recording.score(cleaned)
                )
        yield from rows.values()


def _cost_rows(recording: Recording) -> Iterator[dict]:
    """The samples' path alone, under a fixed model."""
    separator = Separator.for_stream(recording.info, Settings(remove=("eye",)))
    separator.push(recording.samples[: round(START_S * recording.info.sample_rate)])
    model = separator.model
    for size in (1, 32, 1024):
        blocks = np.split(
            np.ascontiguousarray(recording.samples[: min(16_384, 2048 * size)]), min(16_384 // size, 2048)
        )
        bare = harness.best_cpu_seconds(partial(_each, lambda block: block @ model.unmixing.T, blocks), 7)[0]
        row = {"samples a block": size, "bare product, µs": 1e6 * bare / len(blocks)}
        for column, remove in (("nothing removed", ()), ("one id", model.ids[:1]), ("eye", ("eye",))):
            demixer = Demixer(recording.info, remove)
            demixer.adopt(model)
            row[column] = (
                f"{harness.best_cpu_seconds(partial(_each, demixer.apply, blocks), 7)[0] / bare:.1f}x"
            )
        yield row


def _speed_rows(results: dict[str, tuple[Recording, np.ndarray]]) -> Iterator[dict]:
    """Learning and cleaning together, over whole recordings."""
    for title, (recording, _) in results.items():
        ours = harness.best_cpu_seconds(partial(stream, recording), 1)[0]
        peer = harness.best_cpu_seconds(partial(list, asr(recording, (10,))), 1)[0]
        seconds = len(recording.samples) / recording.info.sample_rate
        yield {"recording": title, "ms a second": 1e3 * ours / seconds, "ASR ×": peer / ours}


def _each(work: Callable, blocks: list[np.ndarray]) -> None:
    for block in blocks:
        work(block)


def plot(results: dict[str, tuple[Recording, np.ndarray]]) -> None:
    """Twenty seconds at the eyes and far from them, and the blink-locked mean, before and after."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 1.35 * len(results)), layout="constrained")
    panels = figure.subplots(len(results), 3, width_ratios=(5, 3, 1), squeeze=False)
    for (front, back, locked), (title, (recording, cleaned)) in zip(panels, results.items(), strict=True):
        rate, names = recording.info.sample_rate, recording.info.channels
        shown = np.arange(round(20 * rate)) + round(RECORDINGS[title][-1] * rate)
        epochs = recording.around(recording.scored_blinks, 0.5)
        for samples, colour, label in (
            (recording.samples, "#d95f02", "input"),
            (cleaned, "#17406b", "cleaned"),
        ):
            near, far = recording.band(samples[:, [recording.front[0], recording.back[0]]], 0.3, 30).T
            front.plot(shown / rate, near[shown], colour, linewidth=0.7, label=label)
            back.plot(shown / rate, far[shown], colour, linewidth=0.5)
            if len(epochs):
                locked.plot(np.linspace(-0.5, 0.5, epochs.shape[1]), near[epochs].mean(axis=0), colour)
        front.set_title(f"{title}: {names[recording.front[0]].strip('.')}", loc="left", fontsize=9)
        back.set_title(names[recording.back[0]].strip("."), loc="left", fontsize=9)
        locked.set_title("blink-locked mean", loc="left", fontsize=9)
        locked.set_visible(len(epochs) > 0)
        for panel in (front, back, locked):
            panel.tick_params(labelsize=7)
            panel.margins(x=0)
            panel.spines[["top", "right"]].set_visible(False)
    panels[0, 0].legend(ncols=2, fontsize=8, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.9))
    figure.supxlabel("seconds; µV, 0.3 to 30 Hz", fontsize=9)
    harness.PLOTS.mkdir(parents=True, exist_ok=True)
    figure.savefig(harness.PLOTS / "blinks.png", dpi=100)


def main(quick: bool) -> None:
    legend = "dB off the blink-locked mean / dB of change far from the eyes between blinks"
    results: dict[str, tuple[Recording, np.ndarray]] = {}
    harness.print_table(f"Blinks: {legend}", _own_rows(["S001R03"] if quick else list(RECORDINGS), results))
    harness.print_table(
        "Demixing 64 channels: CPU time over the bare product's", _cost_rows(results["S001R03"][0])
    )
    if not quick:
        plot(results)
    compared = {
        title: results[title] for title in (*list(RECORDINGS)[:4], "EEGLAB", "Emotiv") if title in results
    }
    with warnings.catch_warnings(action="ignore"):  # the peers' solvers stop at their iteration limits
        harness.print_table(f"Blinks, beside peers: {legend}", _peer_rows(compared, quick))
        harness.print_table("CPU time with blink removal, beside ASR", _speed_rows(compared))
