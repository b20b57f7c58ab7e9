"""What a model makes of a recording, as recordings that are computed while they are read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamica.artefacts.removal import Removal
from streamica.engine.demixer import Demixer
from streamica.errors import InputError
from streamica.io.recording import Column, Piece, Recording
from streamica.records import Model, StreamInfo

_LONG_GAP_S = 1.0


def source_name(component_id: int) -> str:
    return f"IC{component_id}"


def removed_rows(info: StreamInfo, model: Model, remove: Sequence[int | str]) -> list[int]:
    """The model's rows that `remove` names. A stream may yet gain an id; a finished model will not."""
    if unknown := Removal.parse(info, remove).ids - set(model.ids):
        raise InputError(f"there is no component {min(unknown)}. The ids are {sorted(model.ids)}.")
    demixer = Demixer(info, remove)
    demixer.adopt(model)
    return [row for row, id_ in enumerate(model.ids) if id_ in demixer.removed]


def demixed(
    recording: Recording, model: Model, remove: Sequence[int | str]
) -> Iterator[tuple[Piece, np.ndarray, np.ndarray]]:
    """Each piece with its sources and its cleaned samples, under one model from the first sample on.

    A component named by its id is taken out whole, as MNE would. A stream leaves its slow part, because
    it cannot know the mean ahead; a finished recording can. Everything else is removed as in a stream.
    """
    ids = Removal.parse(recording.info, remove).ids
    rows = [row for row, id_ in enumerate(model.ids) if id_ in ids]
    others = [entry for entry in remove if not Removal.parse(recording.info, [entry]).ids]
    end = -np.inf
    for piece in recording.pieces():
        if piece.start - end > _LONG_GAP_S * recording.sample_rate:  # the baselines may have moved
            demixer = Demixer(recording.info, others)
            demixer.adopt(model)
        samples, end = piece.samples, piece.end
        if rows:
            named = np.where(np.isfinite(samples), samples - model.mean, 0) @ model.unmixing[rows].T
            samples = samples - named @ model.mixing[:, rows].T
        sources, cleaned = demixer.apply(samples)
        assert sources is not None
        if rows:
            sources[:, rows] += named
        yield piece, sources, cleaned


def with_signals(recording: Recording, signals: Sequence[Column]) -> Recording:
    """With these columns in place of its signals. The caller gives it the pieces to match."""
    first, others = recording.columns.index(recording.signals[0]), recording.passthrough
    return replace(recording, columns=(*others[:first], *signals, *others[first:]))


def sources_of(recording: Recording, model: Model) -> Recording:
    """The recording with the sources in place of its signals."""
    names, taken = [source_name(id_) for id_ in model.ids], {column.name for column in recording.passthrough}
    while taken.intersection(names):  # some earlier sources are being separated again
        names = [f"new {name}" for name in names]
    return replace(
        with_signals(recording, [Column(name, type="source") for name in names]),
        read=lambda _: (replace(piece, samples=found) for piece, found, _ in demixed(recording, model, ())),
    )


def cleaned_of(recording: Recording, model: Model, remove: Sequence[int | str]) -> Recording:
    """The recording less the components that `remove` names."""
    return replace(
        recording,
        read=lambda _: (replace(piece, samples=left) for piece, _, left in demixed(recording, model, remove)),
    )
