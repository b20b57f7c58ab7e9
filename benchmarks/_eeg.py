"""The real EEG recordings, raw for streamica and high-passed for the peers and for scoring."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.signal import butter, sosfilt

from benchmarks.harness import DATA
from streamica.io.reading import open_recording
from streamica.records import StreamInfo


@dataclass
class Eeg:
    name: str
    info: StreamInfo
    raw: np.ndarray
    highpassed: np.ndarray  # causally, at 1 Hz

    @property
    def rate(self) -> int:
        return round(self.info.sample_rate)


def recordings(*prefixes: str) -> Iterator[Eeg]:
    """Those whose names begin with one of `prefixes`, or all."""
    for path in sorted((DATA / "eeg").iterdir()):
        if path.suffix != ".fdt" and path.name.startswith(prefixes or ""):
            recording = open_recording(path)
            raw = np.concatenate([block.samples for block in recording.blocks(4096)]).astype(np.float64)
            sections = butter(3, 1, "high", fs=recording.info.sample_rate, output="sos")
            yield Eeg(
                path.stem.removeprefix("Demo_")[:19],
                recording.info,
                raw,
                sosfilt(sections, raw - raw[1], axis=0),
            )
