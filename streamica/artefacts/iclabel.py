"""Classes from the ICLabel network (Pion-Tonachini et al. 2019), through the `iclabel` extra."""

import math
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np

from streamica.errors import InputError, import_extra
from streamica.montage import on_head, positions
from streamica.records import Model, StreamInfo

CLASSES = {"muscle": 1, "heart": 3, "line": 4, "channel_noise": 5}  # the network's output columns

_FEWEST_CHANNELS = 4
_LOWEST_RATE = 100.0
_HIGHEST_RATE = 256  # the network sees up to 100 Hz
_TYPICAL_VOLTS = 15e-6


def check(info: StreamInfo, purpose: str) -> None:
    """Raise unless the network is installed and can judge this stream. Loads nothing if it is."""
    for module in ("mne_icalabel", "onnxruntime"):
        if find_spec(module) is None:
            import_extra(module, "iclabel", purpose)
    placed = np.count_nonzero(np.isfinite(positions(info.channels)[:, 0]))
    if placed < _FEWEST_CHANNELS or info.sample_rate < _LOWEST_RATE:
        raise InputError(
            f"{purpose} needs {_FEWEST_CHANNELS} channels with 10-20 names at {_LOWEST_RATE:g} Hz or more, "
            f"not {placed} at {info.sample_rate:g} Hz. Remove by component id or reference channel instead."
        )


def probabilities(model: Model, rows: np.ndarray, info: StreamInfo, samples: np.ndarray) -> np.ndarray:
    """For these rows of `model`, the probability of each of `CLASSES`, from the high-passed `samples`."""
    mne = import_extra("mne", "iclabel", "ICLabel")
    network = import_extra("mne_icalabel.iclabel", "iclabel", "ICLabel")
    places = positions(info.channels)
    # Two electrodes in one place would make the scalp map singular.
    placed = np.flatnonzero(model.unmixing.any(axis=0) & np.isfinite(places[:, 0]))
    scalp = placed[np.unique(places[placed], axis=0, return_index=True)[1]]
    found = np.zeros((len(rows), len(CLASSES)))
    if len(scalp) < _FEWEST_CHANNELS:
        return found
    # The network was trained on average-referenced data, and the input's unit may be unknown.
    patterns = model.mixing[np.ix_(scalp, rows)]
    patterns -= patterns.mean(axis=0)
    patterns /= np.linalg.norm(patterns, axis=0) + 1e-300
    sources = _TYPICAL_VOLTS * model.unmixing[rows] @ samples.T
    rate = min(_HIGHEST_RATE, 2 * (info.sample_rate // 2))
    # The features recover patterns by a pseudo-inverse, which needs fewer components than channels.
    groups = np.array_split(np.arange(len(rows)), math.ceil(len(rows) / (len(scalp) - 1)))
    with warnings.catch_warnings(action="ignore"), mne.use_log_level("error"):
        sources = mne.filter.resample(sources, up=rate, down=info.sample_rate)
        described = _describe(mne, places[scalp], rate)
        for group in groups:
            raw = mne.io.RawArray(patterns[:, group] @ sources[group], described)
            features = network.get_iclabel_features(
                raw, _as_ica(mne, np.linalg.pinv(patterns[:, group]), raw)
            )
            found[group] = network.run_iclabel(*features, backend="onnx")[:, list(CLASSES.values())]
    return found


def _describe(mne: Any, places: np.ndarray, rate: float) -> Any:
    """An `mne.Info` with EEG channels at these places."""
    described = mne.create_info(len(places), rate, "eeg")
    by_name = dict(zip(described.ch_names, on_head(places), strict=True))
    return described.set_montage(mne.channels.make_dig_montage(by_name, coord_frame="head"))


def _as_ica(mne: Any, unmixing: np.ndarray, raw: Any) -> Any:
    """As much of an `mne.preprocessing.ICA` as the features read. They ignore MNE's pre-whitener."""
    ica = mne.preprocessing.ICA(method="infomax")
    ica.current_fit, ica.ch_names, ica.n_components_ = "raw", raw.ch_names, len(unmixing)
    ica.pca_components_, ica.pca_explained_variance_ = unmixing, np.ones(len(unmixing))
    ica.unmixing_matrix_ = np.eye(len(unmixing))
    return ica
