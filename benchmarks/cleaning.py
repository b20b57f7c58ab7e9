"""Live cleaning of real EEG: simulated artefacts whose truth is known, real ones, and the cost beside ASR."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import signal

from benchmarks import harness
from benchmarks._recordings import RECORDINGS, START_S, Contaminated, Recording, band, decibels
from streamica import simulate
from streamica.engine.separator import Separator
from streamica.montage import positions
from streamica.records import StreamInfo
from streamica.settings import Settings

_MIXES = {kind: (kind,) for kind in simulate.ARTEFACTS} | {"all six": simulate.ARTEFACTS, "none: change": ()}
_SIZES = (4, 128), (4, 2048), (19, 256), (32, 512), (64, 256), (64, 1024), (128, 128), (128, 2048)


def stream(info: StreamInfo, samples: np.ndarray, *remove: str) -> np.ndarray:
    """The raw samples cleaned an eighth of a second at a time."""
    separator, size = Separator.for_stream(info, Settings(remove=remove)), round(info.sample_rate / 8)
    return np.concatenate(
        [separator.push(samples[at : at + size]).cleaned for at in range(0, len(samples), size)]
    )


def notch(samples: np.ndarray, rate: float, hz: float) -> np.ndarray:
    return signal.lfilter(*signal.iirnotch(hz, 30, rate), samples, axis=0)


def asr(info: StreamInfo, samples: np.ndarray, cutoff: int) -> np.ndarray:
    """meegkit's, calibrated on the start. Its input is high-passed without delay, which favours it."""
    from meegkit.asr import ASR

    rate = round(info.sample_rate)
    fast = band(samples, rate, 0.5, None).T
    cleaner, cleaned = ASR(sfreq=rate, cutoff=cutoff, memory=rate // 2), fast.copy()
    cleaner.fit(fast[:, : START_S * rate])
    for first in range(0, len(samples), rate // 8):  # longer blocks remove less
        cleaned[:, first : first + rate // 8] = cleaner.transform(fast[:, first : first + rate // 8])
    return samples + (cleaned - fast).T


def _simulated_rows(quick: bool) -> Iterator[dict]:
    people = sorted((harness.DATA / "rest").glob("*.edf"))[: 2 if quick else None]
    for title, kinds in _MIXES.items():
        scenes = [Contaminated.of(path, kinds, seed) for seed, path in enumerate(people)]
        ours = [scene.score(stream(scene.info, scene.samples, "all")) for scene in scenes]
        row = {"artefact": title, "tuned on": np.median(ours[::2]), "others": np.median(ours[1::2])}
        for cutoff in (20,) if quick else (5, 20):
            theirs = [
                s.score(asr(s.info, _notched(s) if "line" in kinds else s.samples, cutoff))
                for s in scenes[1::2]
            ]
            row[f"ASR {cutoff}"] = np.median(theirs)
        yield row


def _notched(scene: Contaminated) -> np.ndarray:
    """By a notch that is told the frequency."""
    rate, added = scene.info.sample_rate, scene.samples - scene.truth
    return notch(scene.samples, rate, min((50, 60), key=lambda hz: notch(added, rate, hz).var()))


def _eye_rows(titles: list[str], results: dict[str, tuple[Recording, np.ndarray]]) -> Iterator[dict]:
    for title in titles:
        recording = Recording.read(title)
        results[title] = recording, stream(recording.info, recording.samples, "eye")
        cleaned = results[title][1]
        row = {"recording": title, "blinks": len(recording.scored_blinks)}
        row |= dict.fromkeys(("off the blink", "no names", "ASR 3"), "")
        if row["blinks"]:
            row["off the blink"] = recording.blink_db(cleaned)
            row["no names"] = recording.blink_db(stream(recording.unnamed().info, recording.samples, "eye"))
            passed = replace(recording, samples=recording.band(recording.samples))
            row["ASR 3"] = passed.blink_db(asr(passed.info, passed.samples, 3))
        yield row | dict(
            zip(("alpha changed, far", "alpha lost, worst"), recording.alpha_db(cleaned), strict=True)
        )


def _other_rows() -> Iterator[dict]:
    jaw, hum = Recording.read("OpenBCI"), Recording.read("EEGLAB")
    peers = asr(jaw.info, jaw.band(notch(jaw.samples, 250, 60), 1, 100), 3), notch(hum.samples, 128, 60)
    for title, recording, hz, from_s, name, peer in (
        ("jaw clenches, OpenBCI; ASR 3", jaw, (20, 45), 82, "muscle", peers[0]),
        ("hum, EEGLAB; a notch of Q 30", hum, (59, 61), START_S, "line", peers[1]),
    ):
        rate, cleaned = recording.info.sample_rate, stream(recording.info, recording.samples, name)
        before, *after = (
            band(x, rate, *hz, 8)[round(from_s * rate) :] for x in (recording.samples, cleaned, peer)
        )
        ours, theirs = (float(decibels(before, each)) for each in after)
        yield {"artefact; peer": title, "streamica": ours, "peer": theirs}


def _cost_rows(quick: bool) -> Iterator[dict]:
    """Cleaning's cost is what `remove="all"` adds to an unlabelled stream that holds every artefact."""
    seconds = 60
    for channels, rate in _SIZES[:1] if quick else _SIZES:
        rng, info = np.random.default_rng(0), StreamInfo(tuple(f"ch{c}" for c in range(channels)), rate)
        names, samples, _ = simulate.eeg(channels, rate, seconds, rng)
        places = np.where(np.isnan(positions(names)), rng.uniform(-0.7, 0.7, (channels, 2)), positions(names))
        samples += sum(
            simulate.artefact(kind, places, rate, len(samples), rng) for kind in simulate.ARTEFACTS[1:]
        )
        works = (
            partial(stream, info, samples),
            partial(stream, info, samples, "all"),
            partial(asr, info, samples, 20),
        )
        bare, whole, peer = (1e3 * harness.best_cpu_seconds(work, 2)[0] / seconds for work in works)
        row = {"channels": channels, "Hz": rate, "separating": bare, "cleaning": whole - bare, "ASR": peer}
        yield row | {"cleaning over ASR": (whole - bare) / peer}


def plot(results: dict[str, tuple[Recording, np.ndarray]]) -> None:
    """Twenty seconds at the eyes and far from them, and the blink-locked mean, before and after."""
    from matplotlib.figure import Figure

    titles = "S001R03", "S004R06", "S006R03", "S008R03", "EEGLAB", "Emotiv", "Smarting"
    figure = Figure(figsize=(13, 1.35 * len(titles)), layout="constrained")
    panels = figure.subplots(len(titles), 3, width_ratios=(5, 3, 1))
    for (front, back, locked), title in zip(panels, titles, strict=True):
        recording, cleaned = results[title]
        rate, names = recording.info.sample_rate, recording.info.channels
        shown = np.arange(round(20 * rate)) + recording.scored_blinks[0] - round(rate)
        epochs = recording.around(recording.scored_blinks, 0.5)
        for samples, colour, label in (
            (recording.samples, "#d95f02", "input"),
            (cleaned, "#17406b", "cleaned"),
        ):
            near, far = recording.band(samples[:, [recording.front[0], recording.back[0]]], 0.5, 30).T
            front.plot(shown / rate, near[shown], colour, linewidth=0.7, label=label)
            back.plot(shown / rate, far[shown], colour, linewidth=0.5)
            locked.plot(np.linspace(-0.5, 0.5, epochs.shape[1]), near[epochs].mean(axis=0), colour)
        front.set_title(f"{title}: {names[recording.front[0]].strip('.')}", loc="left", fontsize=9)
        back.set_title(names[recording.back[0]].strip("."), loc="left", fontsize=9)
        locked.set_title("blink-locked mean", loc="left", fontsize=9)
        for panel in (front, back, locked):
            panel.tick_params(labelsize=7)
            panel.margins(x=0)
            panel.spines[["top", "right"]].set_visible(False)
    panels[0, 0].legend(ncols=2, fontsize=8, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.9))
    figure.supxlabel("seconds; µV, 0.5 to 30 Hz", fontsize=9)
    harness.PLOTS.mkdir(parents=True, exist_ok=True)
    figure.savefig(harness.PLOTS / "cleaning.png", dpi=100)


def main(quick: bool) -> None:
    results: dict[str, tuple[Recording, np.ndarray]] = {}
    with warnings.catch_warnings(action="ignore"):  # ASR's calibration warns of its own estimates
        harness.print_table("Simulated artefacts on real EEG: median gain in dB", _simulated_rows(quick))
        harness.print_table("Real eyes, in dB", _eye_rows(list(RECORDINGS)[: 1 if quick else None], results))
        harness.print_table("Real muscle and hum: dB taken off", _other_rows())
        harness.print_table("CPU time, in ms for each second", _cost_rows(quick))
    if not quick:
        plot(results)
