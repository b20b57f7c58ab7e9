"""What a model makes of a recording, as recordings that are computed while they are read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from streamica.artefacts.removal import Removal
from streamica.engine.demixer import Demixer
from streamica.engine.hindsight import Hindsight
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
    """Each piece with its sources and its cleaned samples, under one model from the first sample on."""
    demixer = Demixer(recording.info)
    demixer.adopt(model)
    for piece, cleaned in _cleaned(recording, Hindsight(recording.info, model, remove)):
        sources = demixer.apply(piece.samples)[0]
        assert sources is not None
        yield piece, sources, cleaned


def _cleaned(recording: Recording, hindsight: Hindsight) -> Iterator[tuple[Piece, np.ndarray]]:
    end, long_gaps = -np.inf, 0

    def stretch_of(piece: Piece) -> int:
        nonlocal end, long_gaps
        long_gaps += piece.start - end > _LONG_GAP_S * recording.sample_rate  # the baselines may have moved
        end = piece.end
        return long_gaps

    for _, stretch in groupby(recording.pieces(), stretch_of):
        yield from hindsight.clean((piece, piece.samples) for piece in stretch)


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


def cleaned_of(recording: Recording, hindsight: Hindsight) -> Recording:
    """The recording less what `hindsight` removes."""
    return replace(
        recording,
        read=lambda _: (replace(piece, samples=left) for piece, left in _cleaned(recording, hindsight)),
    )
