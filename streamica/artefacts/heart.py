"""Heartbeats: sharp spikes that point one way and keep a rhythm."""

import numpy as np

from streamica.artefacts.removal import HEART
from streamica.artefacts.sensors import Sensors
from streamica.artefacts.subtraction import Gating
from streamica.artefacts.transients import Events, Kind

_INTERVAL_S = (0.3, 1.6)
_FEWEST = 8
_JITTER, _STEADY = 0.2, 0.6  # this share of the intervals is within the jitter of the usual one
_SPREADS = 1.5  # on the head channel that shows it best; a smaller beat costs more to remove than to leave


def _beats(events: Events, sensors: Sensors) -> Events | None:
    spikes = events.where(events.heights > 0)
    if len(spikes.times) < _FEWEST or np.abs(events.standing * sensors.head).max() < _SPREADS:
        return None
    intervals = np.diff(spikes.times)
    usual = np.median(intervals)
    steady = np.mean(np.abs(intervals / usual - 1) < _JITTER) > _STEADY
    return spikes if steady and _INTERVAL_S[0] < usual < _INTERVAL_S[1] else None


# The tail is the T wave.
BEAT = Kind(
    "heartbeat", HEART, band_hz=(8.0, 30.0), step=False, reach_s=0.25, apart_s=0.25, rank=2, recognise=_beats,
    gating=Gating(floor=0.08, closing_s=0.04, held=0.9, sure=3.0, tail_s=0.35),
)  # fmt: skip
