"""Names the components that are artefacts. Runs with the solver, off the samples' path.

What one solve hands to the next, and to the demixer, is in `Model.artefacts`.
"""

from dataclasses import replace

import numpy as np

from streamica.artefacts import eyes, iclabel
from streamica.artefacts.blink_filter import BlinkFilter
from streamica.artefacts.removal import EYE, Removal, variance_shares
from streamica.records import Model, Snapshot, StreamInfo
from streamica.records.artefacts import ArtefactState
from streamica.settings import Settings

_RECENT_S = 40.0
_RECENT_VALUES = 4_000_000  # bounds a snapshot's size
_SEARCH_S, _UPDATE_S = 2.0, 8.0  # between looks at the samples, before and after blinks are well known
_WELL_KNOWN_BLINKS = 8
_SETTLING_S = 3.0  # amplifiers and filters swing like blinks at a stream's start
_LONG_AGO_S = 1e6

# A label needs this probability from ICLabel, or share of an EOG channel. Two levels stop it flickering.
_TO_GAIN, _TO_KEEP = 0.8, 0.5
_DETERMINED_DB = 15.0  # a component below this is a mixture, and removing it would take brain signal too
_JUDGED_ON_S, _JUDGED_EVERY_S = 10.0, 60.0
_JUDGED_AT_ONCE = 8  # ICLabel takes a tenth of a second for each, and the next model waits


def samples_wanted(info: StreamInfo, settings: Settings, previous: Model | None, end: int) -> int:
    """How many of the latest conditioned samples `label` needs for the solve at `end`."""
    if not settings.remove or not Removal.parse(info, settings.remove).classes:
        return 0
    wanted = min(round(_RECENT_S * info.sample_rate), _RECENT_VALUES // len(info.channels))
    pause_s = _UPDATE_S if previous and _settled(previous, wanted) else _SEARCH_S
    last_look = previous.artefacts.arrays.get("label_end") if previous else None
    return wanted if _seconds_between(last_look, end, info) >= pause_s else 0


def label(model: Model, snapshot: Snapshot) -> Model:
    """`model` with its labels set, and with what the demixer and the next solve need in `artefacts`."""
    info, previous, recent = snapshot.info, snapshot.previous, snapshot.recent
    if (
        recent is None
        and not eyes.eog_channels(info)
        and not (previous and "label_end" in previous.artefacts.arrays)
    ):
        return model
    state: dict[str, np.ndarray] = {
        key: previous.artefacts.arrays[key]
        for key in ("label_end", "label_judged")
        if previous and key in previous.artefacts.arrays
    }
    known = dict(zip(previous.ids, previous.labels, strict=False)) if previous else {}
    labels = [known[id_] if known.get(id_) in iclabel.CLASSES else "" for id_ in model.ids]
    eye = BlinkFilter.of(previous)
    if recent is not None:
        later_s = _seconds_between(state.get("label_end"), snapshot.end, info)
        unsettled = round(_SETTLING_S * info.sample_rate) - max(0, snapshot.end - len(recent))
        samples = recent[max(0, unsettled) :]
        eye = eyes.learn(eye or _first_blinks(model, info, samples), model, info, samples, later_s)
        state["label_end"] = np.array(snapshot.end)
        if not iclabel.CLASSES.keys().isdisjoint(snapshot.settings.remove):
            state["label_judged"] = _judge(labels, model, snapshot, recent, state.get("label_judged"))
    for channel in eyes.eog_channels(info):
        needed = np.where([known.get(id_) == EYE for id_ in model.ids], _TO_KEEP, _TO_GAIN)
        for row in np.flatnonzero(variance_shares(model, channel) > needed):
            labels[row] = EYE
    if eye:
        eye = eye.matched_to(model)
        labels[model.ids.index(int(eye.component))] = EYE
        state |= eye.arrays()
    return replace(model, labels=tuple(labels), artefacts=ArtefactState(state))


def _first_blinks(model: Model, info: StreamInfo, samples: np.ndarray) -> BlinkFilter | None:
    """Look through a long recording as a stream would: taken whole, its other artefacts hide the blinks."""
    length = round(_RECENT_S * info.sample_rate)
    for first in range(0, len(samples) - length, length // 2):
        if eye := eyes.learn(None, model, info, samples[first : first + length], 0.0):
            return eye
    return None


def _judge(
    labels: list[str], model: Model, snapshot: Snapshot, recent: np.ndarray, last: np.ndarray | None
) -> np.ndarray:
    """Set the `labels` that have waited longest for ICLabel. Takes and gives rows of (id, when judged)."""
    info = snapshot.info
    judged = {} if last is None else {id_: when for id_, when in last.tolist() if id_ in model.ids}
    waited = np.array([_seconds_between(judged.get(id_), snapshot.end, info) for id_ in model.ids])
    due = np.flatnonzero((waited >= _JUDGED_EVERY_S) & (model.quality_db >= _DETERMINED_DB))
    if snapshot.previous:
        due = due[np.argsort(-waited[due], kind="stable")[:_JUDGED_AT_ONCE]]
    if len(due) and (len(recent) >= _JUDGED_ON_S * info.sample_rate or recent.size > _RECENT_VALUES / 2):
        for row, chances in zip(due, iclabel.probabilities(model, due, info, recent), strict=True):
            name = list(iclabel.CLASSES)[np.argmax(chances)]
            labels[row] = name if chances.max() > (_TO_KEEP if name == labels[row] else _TO_GAIN) else ""
            judged[model.ids[row]] = snapshot.end
    return np.array(list(judged.items()), np.int64).reshape(-1, 2)


def _settled(model: Model, wanted: int) -> bool:
    """Whether blinks are well known, and neither the window nor the set of channels is new."""
    eye = BlinkFilter.of(model)
    if eye is None or len(eye.peaks) < _WELL_KNOWN_BLINKS:
        return False
    return model.window_samples > wanted / 2 and bool(eye.weights[model.unmixing.any(axis=0)].all())


def _seconds_between(then: np.ndarray | int | None, now: int, info: StreamInfo) -> float:
    """From one sample index to another. Long if there is no first, or the stream has begun again."""
    return _LONG_AGO_S if then is None or then > now else (now - int(then)) / info.sample_rate
