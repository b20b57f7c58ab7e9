"""Names the components that are artefacts. Runs with the solver, off the samples' path."""

from dataclasses import replace

import numpy as np

from streamica.engine import eyes, iclabel
from streamica.engine.removal import EYE, Removal, variance_shares
from streamica.records import Model, Snapshot, StreamInfo
from streamica.settings import Settings

_RECENT_S = 40.0
_RECENT_VALUES = 4_000_000  # bounds a snapshot's size
_SEARCH_S, _UPDATE_S = 2.0, 5.0  # between looks at the samples, before and after blinks are well known
_WELL_KNOWN_BLINKS = 8
_EOG_SHARE = 0.5  # of an EOG channel's variance, which makes a component an eye's
_NETWORK_S, _NETWORK_NEEDS_S = 30.0, 10.0
_TO_GAIN, _TO_KEEP = 0.8, 0.5  # ICLabel's probability for a class; two levels, so that it does not flicker
_LONG_AGO_S = 1e6


def samples_wanted(info: StreamInfo, settings: Settings, previous: Model | None, end: int) -> int:
    """How many of the latest conditioned samples `label` needs for the solve at `end`."""
    if not settings.remove or not Removal.parse(info, settings.remove).classes:
        return 0
    eye = eyes.Eye.of(previous)
    pause_s = _UPDATE_S if eye and len(eye.peaks) >= _WELL_KNOWN_BLINKS else _SEARCH_S
    if _seconds_since(previous, "label_end", end, info) < pause_s:
        return 0
    return min(round(_RECENT_S * info.sample_rate), _RECENT_VALUES // len(info.channels))


def label(model: Model, snapshot: Snapshot) -> Model:
    """`model` with its labels set, and with what the demixer and the next solve need in `resume`."""
    info, previous = snapshot.info, snapshot.previous
    state = (
        {key: kept for key, kept in previous.resume.items() if key.startswith("label_")} if previous else {}
    )
    known = dict(zip(previous.ids, previous.labels, strict=False)) if previous else {}
    labels = [known[id_] if known.get(id_) in iclabel.CLASSES else "" for id_ in model.ids]
    eye = eyes.Eye.of(previous)
    if snapshot.recent is not None:
        later_s = _seconds_since(previous, "label_end", snapshot.end, info)
        eye = eyes.learn(eye, model, info, snapshot.recent, later_s)
        state["label_end"] = np.array(snapshot.end)
        if _network_is_due(snapshot, len(snapshot.recent)):
            chances = iclabel.probabilities(model, info, snapshot.recent)
            labels = [_class_of(row, last) for row, last in zip(chances, labels, strict=True)]
            state["label_network_end"] = np.array(snapshot.end)
    for channel in eyes.eog_channels(info):
        needed = np.where([known.get(id_) == EYE for id_ in model.ids], _EOG_SHARE / 2, _EOG_SHARE)
        for row in np.flatnonzero(variance_shares(model, channel) > needed):
            labels[row] = EYE
    if eye:
        eye = eye.matched_to(model)
        labels[model.ids.index(int(eye.component))] = EYE
        state |= eye.arrays()
    return replace(model, labels=tuple(labels), resume=model.resume | state)


def _network_is_due(snapshot: Snapshot, count: int) -> bool:
    info = snapshot.info
    return (
        any(entry in iclabel.CLASSES for entry in snapshot.settings.remove)
        and count >= _NETWORK_NEEDS_S * info.sample_rate
        and _seconds_since(snapshot.previous, "label_network_end", snapshot.end, info) >= _NETWORK_S
    )


def _class_of(chances: np.ndarray, last: str) -> str:
    name = list(iclabel.CLASSES)[np.argmax(chances)]
    return name if chances.max() > (_TO_KEEP if name == last else _TO_GAIN) else ""


def _seconds_since(model: Model | None, key: str, end: int, info: StreamInfo) -> float:
    """The time from the sample index kept under `key` to `end`; long if the stream has begun again."""
    if model is None or key not in model.resume or model.resume[key] > end:
        return _LONG_AGO_S
    return (end - int(model.resume[key])) / info.sample_rate
