"""What a model's quality amounts to, and the events that tell when that changes."""

import numpy as np

from streamica.records import Event, Model, ModelState, Snapshot
from streamica.records.refit import WindowSummary
from streamica.records.solver_state import Interference

GOOD_DB = 10.0
_STILL_GOOD_DB = 7.0  # the estimate wavers by less than the difference
_GOOD_SHARE = 0.25  # of the components, or of the channels' variance: real signals never have them all
_WARMING_S, _WARMING_SAMPLES = 60.0, 100  # the latter for each component


def state_of(
    determined_db: np.ndarray, mixing: np.ndarray, snapshot: Snapshot, window: WindowSummary
) -> ModelState:
    """`mixing` is for components of unit variance. Every channel counts alike, whatever its units."""
    was_good = snapshot.previous and snapshot.previous.state == "good" and not window.young
    found = determined_db >= (_STILL_GOOD_DB if was_good else GOOD_DB)
    needed = _GOOD_SHARE / 2 if was_good else _GOOD_SHARE
    if np.count_nonzero(found) >= needed * len(found):
        return "good"
    shares = (1 / np.maximum(window.covariance.diagonal(), 1e-300)) @ np.square(mixing)
    if shares[found].sum() >= needed * shares.sum():
        return "good"
    enough = max(_WARMING_S * snapshot.info.sample_rate, _WARMING_SAMPLES * len(determined_db))
    return "undetermined" if window.full or window.count >= enough else "warming_up"


def state_events(model: Model, previous: Model | None) -> tuple[Event, ...]:
    events = []
    if not previous or previous.state != model.state:
        events.append(Event("state", model.valid_from, f"the model is {model.state.replace('_', ' ')}"))
    if model.resume.delay_told and not (previous and previous.resume.delay_told):
        message = (
            "the mixing is not instantaneous, so no matrix separates it: paths differ by delays or echoes"
        )
        events.append(Event("not_instantaneous", model.valid_from, message))
    return tuple(events)


def delay_is_told(interference: Interference, previous: Model | None, window: WindowSummary) -> bool:
    """Delays are told once for each window, and not on a young one's evidence."""
    told = previous and previous.resume.delay_told and previous.resume.generation == window.generation
    return bool(told or (interference.delayed and not window.young))
