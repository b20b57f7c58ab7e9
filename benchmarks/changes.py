"""Faults that are told and named, and alarms that are false, on real recordings and realistic mixtures."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks import _signals
from benchmarks._signals import EEG_RATE
from benchmarks.harness import print_table
from streamica import Separator, simulate

FAULTS = {"doubled gain": 2.0, "halved gain": 0.5, "swap": None}


class Outcome(NamedTuple):
    delay: float  # in samples; NaN if the fault was not told
    named: bool


def main(quick: bool) -> None:
    rng, repeats = np.random.default_rng(0), 1 if quick else 3
    eeg = {
        f"EEG, {count} channels": [_signals.read_eeg(path)[0] for path in files(half=1)]
        for count, files in ((19, _signals.resting_files), (64, _signals.motor_files))
    }
    seeds = range(4 * repeats)
    slow = [simulate.sources(["laplace"] * n, 1000, rng) @ rng.normal(size=(n, n)) for n in (4, 6, 8)]
    streams = [(name, recordings * repeats, EEG_RATE, 10 * EEG_RATE) for name, recordings in eeg.items()]
    streams.append(("structure", [_signals.structure(seed, seconds=90).samples for seed in seeds], 200, 2000))
    streams.append(("4 to 8 channels at 1 Hz", slow * 4 * repeats, 1, 30))
    print_table(
        "Faults told within 10 s, or 30 samples at 1 Hz", (row for s in streams for row in _faults(rng, *s))
    )
    untouched = {name: [(samples, EEG_RATE) for samples in recordings] for name, recordings in eeg.items()}
    for scene in _signals.machine, _signals.talkers, _signals.structure, _signals.people, _signals.muscles:
        untouched[scene.__name__] = [scene(seed)[:2] for seed in range(repeats)]
    print_table("Untouched", (_alarms(*item) for item in untouched.items()))
    print_table("A new mixing of real EEG", map(_new_mixing, seeds[: 2 * repeats]))


def outcome(
    samples: np.ndarray, rate: float, onset: int, sensors: list[int], gain: float | None, wait: int
) -> Outcome:
    """Of this gain on one sensor, or of a swap of two."""
    faulty = samples[: onset + wait].copy()
    faulty[onset:, sensors] = faulty[onset:, sensors[::-1]] * (gain or 1)
    events = Separator(faulty.shape[1], rate).push(faulty).events
    told = next((event for event in events if event.kind == "change" and event.sample > onset), None)
    if not told:
        return Outcome(np.nan, False)
    return Outcome(told.sample - onset, set(told.channels) == {f"ch{sensor + 1}" for sensor in sensors})


def _faults(
    rng: np.random.Generator, name: str, recordings: list[np.ndarray], rate: float, wait: int
) -> Iterator[dict]:
    for fault, gain in FAULTS.items():
        outcomes = []
        for samples in recordings:
            sensors = rng.choice(samples.shape[1], 1 if gain else 2, replace=False).tolist()
            onset = round(rng.uniform(0.35, 0.8) * len(samples))
            outcomes.append(outcome(samples, rate, onset, sensors, gain, wait))
        delays, named = np.transpose(outcomes)
        yield {
            "stream": name,
            "fault": fault,
            "trials": len(outcomes),
            "told": int(np.isfinite(delays).sum()),
            "named": int(named.sum()),
            "median delay, s": np.nanmedian(delays) / rate,
        }


def _alarms(name: str, recordings: list[tuple[np.ndarray, float]]) -> dict:
    kinds = [
        e.kind for samples, rate in recordings for e in Separator(samples.shape[1], rate).push(samples).events
    ]
    minutes = sum(len(samples) / rate for samples, rate in recordings) / 60
    return {"stream": name, "minutes": minutes} | {
        kind: kinds.count(kind) for kind in ("change", "drift", "channel_noisy")
    }


def _new_mixing(seed: int) -> dict:
    """The channels are mixed among themselves from 80 s on."""
    samples, rate, sources, _ = _signals.people(seed)
    onset, count = 80 * EEG_RATE, samples.shape[1]
    samples[onset:] = samples[onset:] @ simulate.mixing(count, np.random.default_rng(seed), condition=1)
    separator = Separator(count, rate)
    events = separator.push(samples[: onset + 30 * EEG_RATE]).events
    assert separator.model
    sinr = _signals.sinr_db(samples[onset:] @ separator.model.unmixing.T, sources[onset:])[0]
    told = [(event.sample - onset) / rate for event in events if event.kind == "change"]
    return {"seed": seed, "told after, s": told[0] if told else np.nan, "SINR 30 s later, dB": sinr.mean()}
