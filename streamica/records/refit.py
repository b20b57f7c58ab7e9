"""What passes between the moments stage and the solver."""

from dataclasses import dataclass

import numpy as np

from streamica.records.model import Model
from streamica.records.stream import Event, StreamInfo
from streamica.settings import Settings


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Everything that one solve needs, so that any process can run it."""

    info: StreamInfo
    settings: Settings
    end: int  # the sample index at which the window ends
    previous: Model | None
    arrays: dict[str, np.ndarray]  # the window's statistics; see `engine.solver`
    recent: np.ndarray | None = None  # the latest conditioned samples, when labelling asks for them

    def __post_init__(self) -> None:
        for key, array in self.arrays.items():
            self.arrays[key] = np.asarray(array, order="C")


@dataclass(frozen=True, eq=False)
class Solution:
    """What one solve gave. With no model, the last one stays in force."""

    model: Model | None
    events: tuple[Event, ...] = ()
