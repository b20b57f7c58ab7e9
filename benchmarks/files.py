"""Reading each format beside its own library, and how time and memory grow with a file's length."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import edfio
import mne
import numpy as np
import pandas as pd
import pyxdf
import soundfile

from benchmarks.harness import DATA, best_cpu_seconds, print_table
from streamica.io.reading import open_recording
from streamica.io.recording import Column, Piece, Recording
from streamica.io.writing import write_recording

CHANNELS, RATE = 32, 500.0
# Reports the peak memory of this process alone: a child's own figure starts at its parent's.
MEASURED = """import atexit, re, sys
from streamica.cli import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()"""


def with_mne(path: Path) -> Any:
    return mne.io.read_raw(path, verbose="error").get_data()


PEERS: dict[str, tuple[str, Callable[[Path], Any]]] = {
    ".edf": ("edfio", lambda path: [signal.data for signal in edfio.read_edf(path).signals]),
    ".bdf": ("edfio", lambda path: [signal.data for signal in edfio.read_bdf(path).signals]),
    ".csv": ("pandas", pd.read_csv),
    ".wav": ("soundfile", soundfile.read),
    ".npy": ("NumPy", np.load),
    ".fif": ("MNE", with_mne),
}
REAL: dict[str, tuple[str, Callable[[Path], Any]]] = {
    "eeg/S001R03.edf": PEERS[".edf"],
    "eeg/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt": ("pandas", lambda path: pd.read_csv(path, skiprows=4)),
    "eeg/muse.csv": PEERS[".csv"],
    "ecg/a01.csv": ("pandas", lambda path: pd.read_csv(path, skiprows=[1], na_values="-")),
    "sensors/pump.csv": ("pandas", lambda path: pd.read_csv(path, sep=";", parse_dates=[0])),
    "sensors/microphones.wav": PEERS[".wav"],
    "eeg/eeglab_data.set": ("MNE", with_mne),
    "formats/test.vhdr": ("MNE", with_mne),
    "formats/clock_resets.xdf": ("pyxdf", pyxdf.load_xdf),
}


def write_mixture(path: Path, seconds: int) -> Path:
    def pieces(_: Recording) -> Iterator[Piece]:
        rng = np.random.default_rng(0)
        mixing = rng.normal(size=(CHANNELS, CHANNELS))
        for start in range(0, round(seconds * RATE), 5000):
            yield Piece(start, (rng.laplace(size=(5000, CHANNELS)) @ mixing).round(3))

    columns = tuple(Column(f"s{i}") for i in range(CHANNELS))
    write_recording(Recording(Path("mixture"), columns, RATE, pieces, round(seconds * RATE)), path)
    return path


def reading_row(path: Path, library: str, read: Callable[[Path], Any]) -> dict[str, Any]:
    rate = RATE if path.suffix == ".npy" else None
    ours, _ = best_cpu_seconds(lambda: sum(1 for _ in open_recording(path, sample_rate=rate).blocks(1024)), 5)
    theirs, _ = best_cpu_seconds(lambda: read(path), 5)
    size = {"file": path.name[:24], "MB": path.stat().st_size / 1e6}
    return size | {
        "library": library,
        "its ms": 1e3 * theirs,
        "our ms": 1e3 * ours,
        "ours / its": ours / theirs,
    }


def clean_cost(path: Path) -> tuple[float, float]:
    """The CPU seconds and peak megabytes of the whole command, start-up included."""
    arguments = ["clean", path, "-o", path.with_stem("out"), "--remove", "0", "--sample-rate", str(RATE)]
    began = sum(os.times()[2:4])
    printed = subprocess.run(
        [sys.executable, "-c", MEASURED, *arguments], capture_output=True, check=True
    ).stdout
    return sum(os.times()[2:4]) - began, int(printed.split()[-1]) / 1024


def growth_row(folder: Path, suffix: str, seconds: int) -> dict[str, Any]:
    (short_s, short_mb), (long_s, long_mb) = (
        clean_cost(write_mixture(folder / f"in{suffix}", length)) for length in (seconds, 10 * seconds)
    )
    times = {"short s": short_s, "long s": long_s, "time ratio": long_s / short_s}
    return {
        "format": suffix,
        **times,
        "short MB": short_mb,
        "long MB": long_mb,
        "memory ratio": long_mb / short_mb,
    }


def main(quick: bool) -> None:
    seconds = 30 if quick else 300
    with TemporaryDirectory() as name:
        folder = Path(name)
        print_table(
            f"Reading {seconds} s of {CHANNELS} channels at {RATE:g} Hz",
            (reading_row(write_mixture(folder / f"raw{end}", seconds), *peer) for end, peer in PEERS.items()),
        )
        if DATA.is_dir():
            print_table(
                "Reading real recordings", (reading_row(DATA / file, *peer) for file, peer in REAL.items())
            )
        clean_cost(write_mixture(folder / "in.npy", 10))  # compiles the kernels, if they are not cached
        print_table(
            f"`streamica clean` on {seconds} s and on {10 * seconds} s",
            (growth_row(folder, suffix, seconds) for suffix in ([".edf"] if quick else PEERS)),
        )
