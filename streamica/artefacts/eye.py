"""Blinks, which are pulses that point one way, and saccades, which are steps that go both ways."""

import numpy as np

from streamica.artefacts.removal import EYE
from streamica.artefacts.sensors import Sensors
from streamica.artefacts.subtraction import Gating
from streamica.artefacts.transients import Events, Kind

_WIDTH_S = (0.07, 0.4)  # at half height; a spike or an alpha wave is narrower
_ONE_SIDED = 0.7  # of the peaks' power
_BLINK_SPREADS, _SACCADE_SPREADS = 4.5, 3.0  # on the channel that shows it best
_EVIDENCE_AT_THE_EYES, _EVIDENCE_BY_WAVEFORM = 12.0, 30.0  # the sum of the peaks' heights above chance
_SLOWEST_BEAT_S = 1.5
_FEWEST_AT_THE_EYES, _FEWEST_BY_WAVEFORM = 3, 5  # saccades


def _blinks(events: Events, sensors: Sensors) -> Events | None:
    """Pulses at the eyes are believed sooner than pulses that only look like blinks."""
    upward, standing = events.heights > 0, np.abs(events.standing) * sensors.head
    widths = np.mean(events.courses > 0.5, axis=1) * 2 * BLINK.reach_s
    pulses = events.where(upward & (widths > _WIDTH_S[0]) & (widths < _WIDTH_S[1]))
    if standing.max() < _BLINK_SPREADS or np.average(upward, weights=events.heights**2) < _ONE_SIDED:
        return None
    evidence = np.sum(np.minimum(pulses.heights, 20) - 4)
    if (frontal := _at_the_eyes(events, sensors)) is not None:
        return pulses if frontal and evidence > _EVIDENCE_AT_THE_EYES else None
    pop = np.count_nonzero(standing > standing.max() / 4) < 2
    beats = len(pulses.times) > 5 and np.quantile(np.diff(pulses.times), 0.9) < _SLOWEST_BEAT_S
    return pulses if evidence > _EVIDENCE_BY_WAVEFORM and not (pop or beats) else None


def _saccades(events: Events, sensors: Sensors) -> Events | None:
    """Steps that go both ways, with opposite signs on the two sides of the head."""
    steps = events.where(events.courses.min(axis=1) > -0.6)  # a pulse's slope has two lobes
    standing, count = events.standing * sensors.head, len(steps.times)
    if count < max(_FEWEST_AT_THE_EYES, len(events.times) / 2) or not np.ptp(np.sign(steps.heights)):
        return None
    if np.abs(standing).max() < _SACCADE_SPREADS:
        return None
    if (sideways := _sideways(events, sensors)) is not None:
        return steps if sideways else None
    opposed = min(standing.max(), -standing.min()) > 0.4 * np.abs(standing).max()
    return steps if opposed and count >= _FEWEST_BY_WAVEFORM else None


def _on_eog(events: Events, sensors: Sensors) -> bool:
    standing = np.abs(events.standing)
    return bool(np.any(standing[sensors.eog] > 0.7 * standing.max()))


def _sideways(events: Events, sensors: Sensors) -> bool | None:
    """Whether the pattern is that of two eyes that turn. None if the names cannot tell."""
    if _on_eog(events, sensors):
        return True
    placed = (events.standing != 0) & np.isfinite(sensors.places[:, 0])
    right, forward = sensors.places[placed].T
    field = right * np.exp(-(((forward - 0.55) / 0.6) ** 2))
    if field.max(initial=0) < 0.25 or field.min(initial=0) > -0.25:
        return None
    standing = events.standing[placed]
    opposed = np.ptp(standing) > 1.2 * np.abs(standing - np.median(standing)).max()  # else one electrode
    return bool(opposed and abs(np.corrcoef(field, events.pattern[placed])[0, 1]) > 0.75)


def _at_the_eyes(events: Events, sensors: Sensors) -> bool | None:
    """Whether the pattern peaks over the forehead, whatever the reference. None if the names cannot tell."""
    if _on_eog(events, sensors):
        return True
    forward = sensors.places[:, 1]  # 0 at Cz, 0.4 at Fz and 0.8 at Fpz
    placed = (events.standing != 0) & np.isfinite(forward)
    forward, pattern = forward[placed], events.pattern[placed]
    behind = forward < 0.35
    if behind.all() or not behind.any():
        return None
    lift = pattern - np.median(pattern[behind])
    front = forward > forward.max() - 0.1
    height = np.quantile(lift[front] * np.sign(lift[front].sum()), 0.25)  # both eyes blink
    # With the reference on the forehead, a blink shows behind it, but about evenly.
    uneven = height < 1.2 * np.ptp(pattern[behind]) and behind[np.argmax(np.abs(pattern))]
    if height <= 0.55 * np.abs(lift).max() or uneven:
        return False
    return True if height > 0.45 * np.abs(pattern).max() else None  # else it is much the same everywhere


BLINK = Kind(
    "blink", EYE, band_hz=(1.0, 8.0), step=False, reach_s=0.4, apart_s=0.18, rank=3, recognise=_blinks,
    gating=Gating(0.08, closing_s=0.3, held=0.99, sure=4.0, tail_s=0.8, pause_s=12.0, spares_alpha=True),
)  # fmt: skip
SACCADE = Kind(
    "saccade", EYE, band_hz=(1.0, 10.0), step=True, reach_s=0.3, apart_s=0.2, rank=1, recognise=_saccades,
    gating=Gating(floor=0.2, closing_s=0.5, held=0.75),
)  # fmt: skip
