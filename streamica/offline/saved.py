"""A saved model for a recording that it was not learnt from, whose size can tell an unstated unit."""

from collections.abc import Sequence
from itertools import compress, islice

import numpy as np

from streamica.engine.refit.transfer import transfer
from streamica.errors import InputError
from streamica.io.checkpoint import Checkpoint
from streamica.io.recording import Recording, columns_of
from streamica.records import Event, Model
from streamica.records.channels import places
from streamica.roles import BIOSIGNALS, signal_mask

_MOST_STRETCHES = 600  # of a second or so, from which a recording's size is judged
# How much louder or quieter one recording may be than another. Neighbouring voltages differ by 1000, and
# between the two margins nothing is evident.
_BIOSIGNAL_MARGIN, _OTHER_MARGIN = 10.0, 100.0


def modelled(saved: Checkpoint) -> list[str]:
    """The model's channels, less the counters and triggers of a stream, which it never touches."""
    model = saved.model
    is_used = signal_mask(saved.info) | model.unmixing.any(axis=0) | model.mixing.any(axis=1)
    return list(compress(saved.info.channels, is_used))


def fitted(
    recording: Recording, saved: Checkpoint, bads: Sequence[str], name: str
) -> tuple[Model, list[Event]]:
    """The model called `name`, for this recording's channels and units, and how the two differ."""
    info, learnt = recording.info, columns_of(saved.info)
    pairs = [
        (old, new) for old, new in enumerate(places(saved.info.channels, info.channels)) if new is not None
    ]
    unstated = {new: old for old, new in pairs if not (learnt[old].unit and recording.signals[new].unit)}
    factor = _evident_factor(recording, saved, unstated, name) if unstated else 1.0
    model, events = transfer(saved.saved, info, bads, unstated_factor=1 / factor)
    if factor != 1:
        events.append(
            Event("units", 0, f"the model has other units, so it is given the values times {factor:g}")
        )
    return model, events


def _evident_factor(recording: Recording, saved: Checkpoint, old_of: dict[int, int], name: str) -> float:
    """Compare the channels' sizes with those that the model was learnt from."""
    channels = list(old_of)
    size = max(64, round(recording.sample_rate))
    stretches = [
        np.ma.masked_invalid(b.samples[:, channels]) for b in islice(recording.blocks(size), _MOST_STRETCHES)
    ]
    # The model may or may not have seen the drift, so its sizes belong between those without and with it.
    brief = np.ma.median(np.ma.array([stretch.std(axis=0) for stretch in stretches]), axis=0)
    overall = np.ma.concatenate(stretches).std(axis=0)
    learnt = np.linalg.norm(saved.model.mixing[list(old_of.values())], axis=1)
    usable = (learnt > 0) & (np.ma.filled(overall, 0) > 0)
    if not usable.any():
        return 1.0
    least, most = (np.median(np.ma.filled(s, 0)[usable] / learnt[usable]) for s in (brief, overall))
    is_biosignal = any(recording.signals[index].type in BIOSIGNALS for index in channels)

    def misfit(factor: float) -> float:
        return max(least * factor, 1 / (most * factor), 1)

    factor = min([1.0, *(10.0**p for p in (-9, -6, -3, 3, 6, 9) if is_biosignal)], key=misfit)
    if misfit(factor) > (_BIOSIGNAL_MARGIN if is_biosignal else _OTHER_MARGIN):
        raise InputError(
            f"the values in {recording.path.name} are {least if least > 1 else most:.2g} times those that "
            f"{name} was learnt from, and no stated unit explains that. Convert the file, or leave out "
            "--model."
        )
    return factor
