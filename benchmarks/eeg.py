"""Mutual information that each model takes out of the real EEG that comes after its window."""

from collections.abc import Iterator

import numpy as np

from benchmarks._eeg import Eeg, recordings
from benchmarks._peers import SlidingICA, sphering
from benchmarks.harness import print_table
from streamica import Separator
from streamica.engine.schedule import window_samples
from streamica.ica.scores import mutual_information_reduction
from streamica.settings import Settings

_NAMES = "Demo", "OpenBCI", "S004", "S008", "Smarting", "eeglab", "muse"
_EVERY_S = 10
_AHEAD_S = (0, 2, 4)  # two-second stretches that begin this long after the window


def main(quick: bool) -> None:
    rows = map(_row, recordings("Demo", "muse") if quick else recordings(*_NAMES))
    print_table("Held-out mutual information reduction beyond sphering's, bits a sample", rows)


def _row(eeg: Eeg) -> dict:
    gains = np.array(list(_gains(eeg))).mean(axis=0)
    methods = ("streamica", "Picard", "Picard, non-orthogonal")
    scores = {method: f"{gain:+.2f}" for method, gain in zip(methods, gains, strict=True)}
    return {"recording": eeg.name, "channels": eeg.raw.shape[1]} | scores


def _gains(eeg: Eeg) -> Iterator[list[float]]:
    settings = Settings(n_components=eeg.raw.shape[1])  # the measure needs a square matrix
    separator, window = Separator.for_stream(eeg.info, settings), window_samples(eeg.info, settings)
    peers, step = [SlidingICA("picard", window), SlidingICA("infomax", window)], _EVERY_S * eeg.rate
    for end in range(step, len(eeg.raw) - 7 * eeg.rate, step):
        separator.push(eeg.raw[end - step : end])
        past = eeg.highpassed[:end]
        models = [separator.model.unmixing, *(peer.refit(past) for peer in peers)]
        plain = sphering(past[-window:])
        for ahead in _AHEAD_S:
            unseen = eeg.highpassed[end + ahead * eeg.rate :][: 2 * eeg.rate]
            floor = mutual_information_reduction(plain, unseen)
            yield [mutual_information_reduction(unmixing, unseen) - floor for unmixing in models]
