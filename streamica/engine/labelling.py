"""Names the components that are artefacts. Runs with the solver, off the samples' path."""

from dataclasses import replace

import numpy as np

from streamica.engine.removal import EYE, Removal
from streamica.records import Model, Snapshot, StreamInfo
from streamica.settings import Settings

_RECENT_S = 30.0


def samples_wanted(info: StreamInfo, settings: Settings, previous: Model | None, end: int) -> int:
    """How many of the latest conditioned samples `label` needs for the solve at `end`."""
    return round(_RECENT_S * info.sample_rate) if Removal.parse(info, settings.remove).classes else 0


def label(model: Model, snapshot: Snapshot) -> Model:
    """`model` with its labels set."""
    lag = max(1, round(0.02 * snapshot.info.sample_rate))
    if snapshot.recent is None or len(snapshot.recent) <= lag:
        return model
    sources = snapshot.recent @ model.unmixing.T
    power = np.mean(sources**2, axis=0)
    slow = np.mean(sources[lag:] * sources[:-lag], axis=0) > 0.8 * power
    one_sided = np.abs(np.mean(sources**3, axis=0)) > 1.5 * power**1.5
    return replace(model, labels=tuple(EYE if blinks else "" for blinks in slow & one_sided))
