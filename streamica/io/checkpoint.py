"""A model with its stream's description, as bytes: the format of checkpoints and saved models."""

import io
from dataclasses import dataclass, field, replace

import numpy as np

from streamica import wire
from streamica.errors import ProtocolError
from streamica.io import entries
from streamica.records import Model, StreamInfo
from streamica.records.artefacts import ArtefactState
from streamica.records.model import SavedModel
from streamica.records.solver_state import Interference, Scores, SolverState, WindowSums
from streamica.settings import Settings

_HEADING = b"streamica checkpoint 2\n"
_HEADING_1 = b"streamica checkpoint 1\n"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    info: StreamInfo
    model: Model
    extras: dict = field(default_factory=dict)  # the gateway's own state, in plain values

    @property
    def saved(self) -> SavedModel:
        remove = Settings.checked({"remove": self.extras.get("remove", ())}).remove
        return SavedModel(**wire.fields_of(self.model), info=self.info, remove=remove)


def encode(checkpoint: Checkpoint) -> bytes:
    return _HEADING + entries.pack("checkpoint", wire.fields_of(checkpoint))


def decode(content: bytes) -> Checkpoint:
    """Raises `ProtocolError` unless `content` is a whole and usable checkpoint."""
    if not content.startswith((_HEADING, _HEADING_1)):
        raise ProtocolError("it is not a checkpoint in this release's format")
    entry = next(entries.scan(io.BytesIO(content), len(_HEADING)), None)
    if entry is None or (entry.start, entry.end) != (len(_HEADING), len(content)):
        raise ProtocolError("it is damaged")
    fields = _from_format_1(entry.fields) if content.startswith(_HEADING_1) else entry.fields
    checkpoint = wire.read_record(fields, Checkpoint)
    model = checkpoint.model
    n, k = len(checkpoint.info.channels), len(model.ids)
    arrays = (model.mean, model.unmixing, model.mixing)
    if model.channels != checkpoint.info.channels or [a.shape for a in arrays] != [(n,), (k, n), (n, k)]:
        raise ProtocolError("its model does not fit its channels")
    if not all(np.isfinite(array).all() for array in arrays):
        raise ProtocolError("its model is not finite")
    return checkpoint


def _from_format_1(fields: wire.Fields) -> wire.Fields:
    """Format 1 kept all that a model is continued from in one map of arrays."""
    model = wire.read(fields, "model", dict)
    stored = wire.read(model, "resume", dict[str, np.ndarray], default={})
    resume = _solver_state(
        stored, wire.read(model, "unmixing", np.ndarray), wire.read(model, "mixing", np.ndarray)
    )
    next_id = int(stored.get("next_id", max(wire.read(model, "ids", tuple[int, ...]), default=-1) + 1))
    parts = {"resume": replace(resume, next_id=next_id), "artefacts": ArtefactState.from_format_1(stored)}
    return fields | {"model": model | parts}


def _solver_state(stored: dict[str, np.ndarray], unmixing: np.ndarray, mixing: np.ndarray) -> SolverState:
    """Its sums were over the channels, each row with an anchor and one curvature, and it had no cells."""
    state = SolverState()
    if "likelihood" not in stored:
        return state
    (count, width), old, covariance = unmixing.shape, stored["likelihood"], stored["covariance"]
    over_channels, anchors, curvature, shapes = np.split(old, [width, 2 * width, 2 * width + 1], axis=1)
    products = (over_channels + (curvature * unmixing - anchors) @ covariance) @ unmixing.T
    sums = np.hstack([products, np.repeat(curvature, count, axis=1), shapes[:, :-1]])
    scores = Scores(
        stored["blends"],
        np.empty((count, 0), np.float32),
        np.empty(0, np.float32),
        np.ones(count),
    )
    return replace(
        state,
        scores=scores,
        dispersion=np.ones(count),
        interference=Interference(*np.zeros((3, count))),
        sums=WindowSums(sums, covariance, mixing),
    )
