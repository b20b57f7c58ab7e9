"""Learns a stream's artefacts, and names the components that carry them. Runs with the solver."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from streamica.artefacts import background, line, transients
from streamica.artefacts.bands import LOWEST_RATE, Bands
from streamica.artefacts.cleaner import TRANSIENTS
from streamica.artefacts.eye import BLINK
from streamica.artefacts.removal import CHANNEL_NOISE, EYE, LINE, MUSCLE, Removal, variance_shares
from streamica.artefacts.sensors import sensors_of
from streamica.ica.biquads import filtered, highpass
from streamica.records import Model, Snapshot, StreamInfo
from streamica.records.artefacts import ArtefactState
from streamica.settings import Settings

_RECENT_S, _SHORTEST_S = 40.0, 3.0
_RECENT_VALUES = 4_000_000  # bounds a snapshot's size
_PAUSES_S = 2.0, 8.0, 12.0  # between looks: the least, the most until blinks are known, and the most
_IDLE_PAUSES_S = 10.0, 60.0  # the least and the most, when only labels come of a look
_POWER_ROWS = 4000  # fix a component's power to a few percent
_DRIFT_HZ = 0.3  # the learning path's high-pass can be off, as it is for LABICA
_TO_KEEP, _TO_GAIN = 0.35, 0.5  # the share of a component that a label needs. Two levels stop it flickering
_EOG_SHARES = (0.5, 0.8)  # the same, for the share of an EOG channel that a component explains
_LOYALTY = 4  # a component keeps a transient's label until another carries this many times more of it
_VISIBLE_STEP = 2.5  # spreads of a component, at the peak of a transient
_VISIBLE_SPIKE = 3.5  # a spike is brief, so it must stand higher to make up as much of the component
_ONE_CHANNEL = 0.8  # of a pattern's power
_EMG_SHARE = 0.6  # of a muscle's power is in the EMG band


def applies(info: StreamInfo, settings: Settings) -> bool:
    """Whether artefacts are looked for: in EEG, and in whatever is to be cleaned of them."""
    fits = LOWEST_RATE <= info.sample_rate <= _RECENT_VALUES / len(info.channels) / _SHORTEST_S
    return fits and (sensors_of(info).is_eeg or _asked(info, settings.remove))


@lru_cache(maxsize=1024)
def _asked(info: StreamInfo, remove: tuple[int | str, ...]) -> bool:
    return bool(Removal.parse(info, remove).classes)


def samples_wanted(info: StreamInfo, settings: Settings, previous: Model | None, end: int) -> int:
    """How many of the latest conditioned samples `label` needs for the solve at `end`."""
    if not applies(info, settings):
        return 0
    rate, asked = info.sample_rate, _asked(info, settings.remove)
    wanted = min(round(_RECENT_S * rate), _RECENT_VALUES // len(info.channels))
    if previous is None or (state := previous.artefacts).background is None:
        return wanted if asked or end >= _IDLE_PAUSES_S[0] * rate else 0
    learnt_s = previous.window_samples / rate
    least_s, longest_s = (_PAUSES_S[0], _PAUSES_S[2 if state.blink else 1]) if asked else _IDLE_PAUSES_S
    # In a young window, a look comes when that has grown by half; or threefold, if it only gives labels.
    pause_s = 0 if _has_new_channel(state, previous) else min(learnt_s * (1 if asked else 2) / 3, longest_s)
    return wanted if _seconds_since(state, end, info) >= max(pause_s, least_s) else 0


def label(model: Model, snapshot: Snapshot) -> Model:
    """`model` with its labels, and with what the demixer and the next solve need in `artefacts`.

    It comes with the previous model's, which stand while it is only one step further.
    """
    info, previous, recent, state = snapshot.info, snapshot.previous, snapshot.recent, model.artefacts
    if recent is None and model.resume.tracked and not snapshot.moments:
        return model
    known = dict(zip(previous.ids, previous.labels, strict=False)) if previous else {}
    before = np.array([known.get(id_, "") for id_ in model.ids], object)
    labels = np.array([name if name in (LINE, CHANNEL_NOISE, MUSCLE) else "" for name in before], object)
    if recent is not None and len(recent) >= _SHORTEST_S * info.sample_rate:
        state, shares = _look(state, model, snapshot, recent)
        labels[:] = ""
        for name, share in shares.items():
            labels[share > np.where(before == name, _TO_KEEP, _TO_GAIN)] = name
    for kind in reversed(TRANSIENTS):
        if found := getattr(state, kind.name):
            carried = np.abs(model.unmixing @ found.patterns[0] * (found.filters[0] @ model.mixing))
            row = np.argmax(carried * np.where(before == kind.label, _LOYALTY, 1))
            # A blink always has a component, by which users follow it. A weak beat may show in none.
            height = abs(model.standardised.unmixing[row] @ found.patterns[0])
            if kind is BLINK or height > (_VISIBLE_STEP if kind.step else _VISIBLE_SPIKE):
                labels[row] = kind.label
    covered = tuple(id_ for id_, name in zip(model.ids, labels, strict=True) if name)
    for channel in sensors_of(info).eog.nonzero()[0].tolist():
        labels[variance_shares(model, channel) > np.where(before == EYE, *_EOG_SHARES)] = EYE
    if (tuple(labels), covered) == (model.labels, state.covered) and state is model.artefacts:
        return model
    return replace(model, labels=tuple(labels), artefacts=replace(state, covered=covered))


def _look(
    state: ArtefactState, model: Model, snapshot: Snapshot, recent: np.ndarray
) -> tuple[ArtefactState, dict[str, np.ndarray]]:
    """The state after a look at `recent`, and the share of each component that the other classes make up."""
    rate, settings, sensors = snapshot.info.sample_rate, snapshot.settings, sensors_of(snapshot.info)
    used = _used(model)
    samples = np.ascontiguousarray(recent * used)
    corner_hz = settings.highpass_for(rate)
    if not corner_hz:
        samples = filtered(samples - samples[0], highpass(_DRIFT_HZ / rate, 2), np.zeros((1, 2, len(used))))

    def power(rows: np.ndarray) -> np.ndarray:
        rows = rows[:: 1 + len(rows) // _POWER_ROWS]
        return np.vecdot(model.unmixing @ (rows.T @ rows), model.unmixing) / len(rows)

    whole = power(samples)
    shares, scale = {}, background.reciprocal(whole)
    if hum := line.find(samples, rate, settings.notch_hz):
        shares[LINE] = (
            power(line.Canceller(hum, rate).take(samples, np.tile(~used, (len(samples), 1)))) * scale
        )
        samples = samples[min(round(rate / 2), len(samples) // 4) :]  # the notches ring at first
        whole = power(samples)
    bands = [samples, *Bands(rate, len(used)).split(samples)]
    emg, quiet = power(bands[-1]), background.learn(bands, rate, used, sensors, state.background)
    samples[:, quiet.imputed] = samples @ quiet.imputation.T
    at_rest = [np.sum(model.unmixing @ band * model.unmixing, axis=1) for band in (quiet.broad, quiet.emg)]
    reach = (model.mixing * sensors.scalp[:, None]) ** 2
    alone = reach.max(axis=0) > _ONE_CHANNEL * reach.sum(axis=0)
    shares[MUSCLE] = (emg - at_rest[1]) * scale / _EMG_SHARE
    shares[CHANNEL_NOISE] = (whole - at_rest[0]) * scale * alone

    stretch = transients.Stretch(samples, rate, corner_hz)
    fresh = min(1.0, _seconds_since(state, snapshot.end, snapshot.info) / stretch.seconds)
    means = {}
    for kind in TRANSIENTS:
        known = getattr(state, kind.name)
        if known and _has_new_channel(state, model):  # of which the old events say nothing
            known = replace(known, count=0.0)
        if mean := transients.Search(stretch, kind, sensors).learn(known, fresh):
            means[kind] = mean
    found = transients.design(means, quiet, sensors)
    blink, saccade, heartbeat = map(found.get, TRANSIENTS)
    return ArtefactState(snapshot.end, quiet, hum, blink, saccade, heartbeat), shares


def _used(model: Model) -> np.ndarray:
    return np.any(model.unmixing, axis=0)


def _has_new_channel(state: ArtefactState, model: Model) -> bool:
    quiet = state.background
    return bool(quiet and not quiet.spread.all() and not quiet.spread[_used(model)].all())


def _seconds_since(state: ArtefactState, now: int, info: StreamInfo) -> float:
    """Since the last look. Endless if there was none, or the stream has begun again."""
    then = state.looked_at
    return np.inf if then is None or then > now else (now - then) / info.sample_rate
