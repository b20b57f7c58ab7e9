"""The frozen data that passes between stages. Sample arrays are (samples, channels)."""

from streamica.records.model import Model, ModelState
from streamica.records.refit import Snapshot, Solution
from streamica.records.stream import Block, Event, Marker, StreamInfo, numbered_channels

__all__ = [
    "Block",
    "Event",
    "Marker",
    "Model",
    "ModelState",
    "Snapshot",
    "Solution",
    "StreamInfo",
    "numbered_channels",
]
