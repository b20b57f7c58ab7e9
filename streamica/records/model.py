"""One separation, as it is published."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from streamica import mne_export
from streamica.records.artefacts import ArtefactState
from streamica.records.channels import ChannelStatus
from streamica.records.solver_state import SolverState
from streamica.records.stream import StreamInfo

ModelState = Literal["warming_up", "good", "undetermined", "stale"]


class Matrices(NamedTuple):
    unmixing: np.ndarray
    mixing: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """One separation: `sources = (samples - mean) @ unmixing.T`, over all channels, in the input's units."""

    version: int
    valid_from: int  # the sample index at which the model's window ended
    channels: tuple[str, ...]
    ids: tuple[int, ...]  # one lasting id per row of `unmixing`
    mean: np.ndarray  # (n,)
    unmixing: np.ndarray  # (k, n); a channel that is left out has a zero column
    mixing: np.ndarray  # (n, k)
    state: ModelState
    quality_db: np.ndarray  # (k,) each component's estimated signal-to-interference ratio
    window_samples: int  # how many samples it was learnt from
    labels: tuple[str, ...] = ()  # empty, or one per row: "eye", "muscle", ... or ""
    # For each class that is being removed: what it lately took out, in dB of the input; None if nothing.
    altered_db: dict[str, float | None] = field(default_factory=dict)
    channel_status: tuple[ChannelStatus, ...] = ()  # empty, or one per channel
    # What the next solve continues from. Checkpoints keep these; subscribers are not sent them.
    resume: SolverState = field(default_factory=SolverState, repr=False)
    artefacts: ArtefactState = field(default_factory=ArtefactState, repr=False)

    def __post_init__(self) -> None:
        # Memory order changes how BLAS rounds. With the wire's, the daemon repeats Separator exactly.
        for name in ("mean", "unmixing", "mixing", "quality_db"):
            array = np.ascontiguousarray(getattr(self, name)).view()
            array.flags.writeable = False  # the engine goes on using what a caller is given
            object.__setattr__(self, name, array)

    def published(self) -> dict[str, Any]:
        """The fields that subscribers and records get."""
        return {part.name: getattr(self, part.name) for part in fields(self) if part.repr}

    @cached_property
    def standardised(self) -> Matrices:
        """The matrices for components of exactly unit variance over the window."""
        spreads = np.ones(len(self.ids)) if self.resume.spreads is None else self.resume.spreads
        return Matrices(self.unmixing / spreads[:, None], self.mixing * spreads)

    def to_mne(self, info: Any, units: str | Sequence[str] = ()) -> Any:
        """This model as an `mne.preprocessing.ICA` for data described by the `mne.Info`.

        `units` are those of the samples that it was learnt from, where their size does not make them evident.
        """
        return mne_export.to_ica(self, info, units)


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedModel(Model):
    """A model with what another stream needs to start from it."""

    info: StreamInfo = field(repr=False)  # of the stream that it was learnt from
    remove: tuple[int | str, ...] = field(repr=False)  # what was being removed
