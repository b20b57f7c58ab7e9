"""Where a component shows on the sensors: as a scalp map, or as a weight for each named channel."""

from functools import lru_cache
from typing import Any

import numpy as np

from streamica.dashboard.traces import STEPS, packed
from streamica.montage import places_of, scalp_fields
from streamica.records import Model, StreamInfo
from streamica.roles import signal_mask

_MAP_PIXELS = 32
_MAP_RADIUS = 1.0  # out to the ears
_FEWEST_ELECTRODES = 4


class Patterns:
    """One model's. Channels that it leaves out take no part, so a dead one makes no hole in a map."""

    def __init__(self, info: StreamInfo, model: Model) -> None:
        used = np.flatnonzero(model.unmixing.any(axis=0))
        self._names = [info.channels[channel] for channel in used]
        self._to_map = _map_weights(info, tuple(used.tolist()))
        self._mixing = model.mixing[used]
        if self._to_map is None:  # sensors differ in unit and gain, so each is taken against its own spread
            spreads = np.linalg.norm(self._mixing, axis=1, keepdims=True)
            self._mixing = self._mixing / np.where(spreads > 0, spreads, 1)

    def view(self, row: int, most_channels: int | None = None) -> dict[str, Any]:
        pattern = self._mixing[:, row]
        by_size = np.argsort(-np.abs(pattern), kind="stable")
        picture: dict[str, Any]
        if self._to_map is None:
            picture = {"weights": [(self._names[i], pattern[i]) for i in sorted(by_size[:most_channels])]}
        else:
            field = self._to_map @ pattern
            scalp = {
                "packed": packed(field / (np.abs(field).max() or 1)),
                "pixels": _MAP_PIXELS,
                "steps": STEPS,
            }
            picture = {"scalp": scalp}
        return {"strongest": self._names[by_size[0]], "pattern": picture}


@lru_cache(maxsize=16)
def cap_places(info: StreamInfo) -> np.ndarray | None:
    """Each channel's place as seen from above, or None unless most of the signals have one."""
    places, signals = places_of(info.channels, info.positions), signal_mask(info)
    placed = np.isfinite(places[signals, 0]).sum()
    return places if placed >= max(_FEWEST_ELECTRODES, signals.sum() / 2) else None


@lru_cache(maxsize=16)
def _map_weights(info: StreamInfo, used: tuple[int, ...]) -> np.ndarray | None:
    """What turns a value for each used channel into a square scalp map, nose up."""
    if (places := cap_places(info)) is None:
        return None
    places = places[list(used)]
    known = np.isfinite(places[:, 0])
    if known.sum() < 2:
        return None
    return scalp_fields(places[known], np.eye(len(used))[known], _MAP_PIXELS, _MAP_RADIUS)
