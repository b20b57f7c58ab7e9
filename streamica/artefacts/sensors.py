"""What a stream's names and types say of its channels."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamica.montage import positions
from streamica.records import StreamInfo
from streamica.roles import classify

_MOTION_UNIT = re.compile(r"/s|^m?g$|deg|rad|°")


class Sensors(NamedTuple):
    places: np.ndarray  # (n, 2), as `montage.positions` gives them
    eog: np.ndarray  # masks, like the next three
    ecg: np.ndarray
    head: np.ndarray  # all that are not known to record something else
    scalp: np.ndarray  # those less the EOG
    is_eeg: bool


@lru_cache(maxsize=1024)
def sensors_of(info: StreamInfo) -> Sensors:
    roles, types = map(np.array, classify(info.channels, info.types, info.units))
    motion = np.array([bool(_MOTION_UNIT.search(unit)) for unit in info.units or ("",)])
    eog, head = types == "eog", (roles == "") & ~np.isin(types, ("ecg", "emg")) & ~motion
    is_eeg = bool(np.isin(types, ("eeg", "eog")).any())
    return Sensors(positions(info.channels), eog, types == "ecg", head, head & ~eog, is_eeg)
