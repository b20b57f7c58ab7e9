"""One separation, as it is published."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from streamica import mne_export
from streamica.records.artefacts import ArtefactState

ModelState = Literal["warming_up", "good", "undetermined", "stale"]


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
    # What the next solve continues from. Checkpoints keep these; subscribers are not sent them.
    resume: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    artefacts: ArtefactState = field(default_factory=ArtefactState, repr=False)

    def __post_init__(self) -> None:
        # Memory order changes how BLAS rounds. With the wire's, the daemon repeats Separator exactly.
        for name in ("unmixing", "mixing"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name)))

    def published(self) -> dict[str, Any]:
        """The fields that subscribers and records get."""
        return {name: value for name, value in vars(self).items() if name not in ("resume", "artefacts")}

    def to_mne(self, info: Any) -> Any:
        """This model as an `mne.preprocessing.ICA` for data described by the `mne.Info`."""
        return mne_export.to_ica(self, info)
