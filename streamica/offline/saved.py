"""A saved model and a recording that it was not learnt from, brought to the same order and units."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from streamica.errors import InputError
from streamica.io.checkpoint import Checkpoint
from streamica.io.recording import Column, Piece, Recording, columns_of
from streamica.offline.derived import with_signals
from streamica.roles import BIOSIGNALS, signal_mask
from streamica.units import parse, si_factor

_MOST_STRETCHES = 600  # of a second or so, from which a recording's size is judged
# How much louder or quieter one recording may be than another. Neighbouring voltages differ by 1000, and
# between the two margins nothing is evident.
_BIOSIGNAL_MARGIN, _OTHER_MARGIN = 10.0, 100.0


def modelled(saved: Checkpoint) -> list[str]:
    """The model's channels, less the counters and triggers of a stream, which it never touches."""
    model = saved.model
    is_used = signal_mask(saved.info) | model.unmixing.any(axis=0) | model.mixing.any(axis=1)
    return list(compress(saved.info.channels, is_used))


def in_order(recording: Recording, channels: Sequence[str]) -> Recording:
    """With `channels` as its signals. Any that it lacks is zero."""
    if tuple(channels) == recording.info.channels:
        return recording
    places = {name: place for place, name in enumerate(recording.info.channels)}
    order = [places.get(name, -1) for name in channels]

    def ordered(piece: Piece) -> Piece:
        return replace(piece, samples=np.pad(piece.samples, [(0, 0), (0, 1)])[:, order])

    signals = [recording.signals[places[name]] if name in places else Column(name) for name in channels]
    return replace(with_signals(recording, signals), read=lambda _: map(ordered, recording.pieces()))


def fitted(recording: Recording, saved: Checkpoint, name: str) -> tuple[Recording, dict[str, float]]:
    """The recording as the model called `name` expects it, and the factor of each channel that changed."""
    needed = modelled(saved)
    if not set(needed) <= set(recording.info.channels) <= set(saved.info.channels):
        raise InputError(
            f"{name} is a model of the channels {needed}, but {recording.path.name} "
            f"has {list(recording.info.channels)}. Pass --channels, or leave out --model."
        )
    recording = in_order(recording, saved.info.channels)
    units = {column.name: column.unit for column in columns_of(saved.info)}
    factors, unstated = {}, []
    for index, column in enumerate(recording.signals):
        if column.name not in needed:
            continue
        learnt = units[column.name]
        if not (learnt and column.unit):
            unstated.append(index)
        elif parse(learnt).base.lower() == parse(column.unit).base.lower():
            factors[column.name] = si_factor(column.unit) / si_factor(learnt)
        else:
            raise InputError(
                f"{name} was learnt from {column.name!r} in {learnt}, but {recording.path.name} has it in "
                f"{column.unit}. Convert the file, or leave out --model."
            )
    if unstated:
        factor = _evident_factor(recording, saved, unstated, name)
        factors |= {recording.signals[index].name: factor for index in unstated}
    factors = {channel: factor for channel, factor in factors.items() if factor != 1}
    columns = [replace(c, unit=units[c.name]) if c.name in factors else c for c in recording.columns]
    return recording.rescaled(factors, columns), factors


def _evident_factor(recording: Recording, saved: Checkpoint, channels: list[int], name: str) -> float:
    """Compare the channels' sizes with those that the model was learnt from."""
    size = max(64, round(recording.sample_rate))
    stretches = [
        np.ma.masked_invalid(b.samples[:, channels]) for b in islice(recording.blocks(size), _MOST_STRETCHES)
    ]
    # The model may or may not have seen the drift, so its sizes belong between those without and with it.
    brief = np.ma.median(np.ma.array([stretch.std(axis=0) for stretch in stretches]), axis=0)
    overall = np.ma.concatenate(stretches).std(axis=0)
    learnt = np.linalg.norm(saved.model.mixing[channels], axis=1)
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
