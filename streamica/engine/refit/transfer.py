"""A model for a stream that it was not learnt from: other channels, in another order and other units."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from streamica.engine.conditioning.channels import first_statuses
from streamica.engine.conditioning.imputation import regression
from streamica.errors import InputError
from streamica.records import Event, Model, StreamInfo
from streamica.records.channels import listed, places
from streamica.records.model import SavedModel
from streamica.records.solver_state import WindowSums
from streamica.units import parse, si_factor

_MOST_MISSING = 0.25  # of the channels that the model uses


def transfer(
    model: Model, info: StreamInfo, bads: Sequence[str] = (), start: int = 0, unstated_factor: float = 1.0
) -> tuple[Model, list[Event]]:
    """`model` for this stream from the sample `start`, and events that tell how the two differ.

    Channels that are missing or bad are bridged: the model gets their prediction from the others.
    Where either states no unit, the stream's values are the model's times `unstated_factor`.
    """
    learnt = model.info if isinstance(model, SavedModel) else StreamInfo(model.channels, info.sample_rate)
    statuses, used = first_statuses(info, bads), np.count_nonzero(model.unmixing, axis=0) > 0
    take = np.zeros((len(info.channels), len(used)))  # today's values are the model's times this
    for old, new in enumerate(places(learnt.channels, info.channels)):
        if new is not None and (used[old] or model.mixing[old].any()):
            take[new, old] = _unit_factor(learnt, old, info, new) or unstated_factor
    missing = list(compress(learnt.channels, used & ~take.any(axis=0)))
    unknown = list(compress(info.channels, ~take.any(axis=1) & np.equal(statuses, "ok")))
    if len(missing) > _MOST_MISSING * used.sum():
        instead = f" It has {listed(unknown, 12)}, which the model lacks." if unknown else ""
        raise InputError(
            f"the stream lacks {len(missing)} of the model's {used.sum()} channels, and at most a quarter "
            f"can be bridged: {listed(missing, 12)}.{instead} Name the channels alike, or use another model."
        )
    moved = _mapped(model, take, np.equal(statuses, "bad"), info.sample_rate / learnt.sample_rate)
    events = []
    if missing:
        message = f"the model's channels {', '.join(missing)} are missing, and are predicted from the others"
        events.append(Event("bridged", start, message, tuple(missing)))
    if unknown:
        message = f"the model does not know {', '.join(unknown)}; only further learning can take them in"
        events.append(Event("unknown_channels", start, message, tuple(unknown)))
    return replace(moved, channels=info.channels, valid_from=start, channel_status=statuses), events


def bridged(model: Model, bad: np.ndarray) -> Model:
    """`model` with no use for the `bad` channels."""
    return _mapped(model, np.eye(len(bad)), bad, 1.0) if model.unmixing[:, bad].any() else model


def _unit_factor(learnt: StreamInfo, old: int, info: StreamInfo, new: int) -> float | None:
    was, now = learnt.units[old] if learnt.units else "", info.units[new] if info.units else ""
    if not (was and now):
        return None
    if parse(was).base.lower() != parse(now).base.lower():
        raise InputError(
            f"the model was learnt from {learnt.channels[old]!r} in {was}, but it now comes in {now}. "
            "Convert the samples, or use another model."
        )
    return si_factor(was) / si_factor(now)


def _mapped(model: Model, take: np.ndarray, bad: np.ndarray, rate_ratio: float) -> Model:
    (unmixing, mixing), sums, quality = model.standardised, model.resume.sums, model.quality_db
    covariance = sums.covariance if sums else mixing @ mixing.T
    give = np.divide(1, take.T, out=np.zeros_like(take.T), where=(take.T != 0) & ~bad)  # the way back
    used = unmixing.any(axis=0)
    known = used & give.any(axis=1)
    if not known.any():
        raise InputError("every channel that the model uses is among the bads. Use another model.")
    if (lacking := ~give.any(axis=1)).any():
        weights, unexplained = regression(covariance, known, lacking)
        give[lacking] = weights.T @ give[known]
        # What cannot be predicted is lost from each source, and counts as interference.
        lost = np.vecdot(unmixing[:, lacking] @ unexplained, unmixing[:, lacking]).clip(0, 0.5)
        quality = np.maximum(quality - 10 * np.log10(1 + 10 ** (quality / 10) * lost / (1 - lost)), 0)
    if sums and rate_ratio == 1 and np.array_equal(known, used):
        sums = WindowSums(sums.likelihood, take @ covariance @ take.T, take @ sums.mixing)
    else:
        sums = None
    return replace(
        Model(**model.published()),
        mean=take @ model.mean,
        unmixing=model.unmixing @ give,
        mixing=take @ model.mixing,
        quality_db=quality,
        resume=replace(model.resume, sums=sums),
        artefacts=model.artefacts.for_stream(take, give, rate_ratio),
    )
