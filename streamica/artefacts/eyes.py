"""Decides whether a stream holds blinks, and learns the filter that removes them."""

import re
from functools import lru_cache

import numpy as np

from streamica.artefacts.blink_filter import BlinkFilter
from streamica.artefacts.blinks import LOWEST_RATE, MARGIN_S, Blinks, Stretch, spread
from streamica.montage import positions
from streamica.records import Model, StreamInfo

_EOG = re.compile(r"eog|(?<![a-z0-9])[lr]oc(?![a-z0-9])")
_MOTION_UNIT = re.compile(r"/s|^m?g$|deg|rad|°")
_SEEDS = 6
_SHORTEST_S = 4.0
_KEPT_BLINKS = 64
_CONFIRMING_BLINKS, _PROBATION_S = 4, 90.0  # fewer, followed by none for so long, were something else
_WHOLE_BLINK = 0.99  # of its power in the sources
_CLEARLY_SEEN = 5.0  # spreads, on one channel
_EVIDENCE_AT_THE_EYES, _EVIDENCE_BY_WAVEFORM, _EVIDENCE_BEYOND_DOUBT = 6.0, 12.0, 30.0


@lru_cache(maxsize=1024)
def eog_channels(info: StreamInfo) -> list[int]:
    """The channels whose name or type says that they record the eyes."""
    types = info.types or ("",) * len(info.channels)
    described = (f"{name} {kind}".lower() for name, kind in zip(info.channels, types, strict=True))
    return [channel for channel, text in enumerate(described) if _EOG.search(text)]


def learn(
    eye: BlinkFilter | None, model: Model, info: StreamInfo, samples: np.ndarray, later_s: float
) -> BlinkFilter | None:
    """`eye` after a look at the high-passed `samples`, which end `later_s` seconds after the last look."""
    if info.sample_rate < LOWEST_RATE or len(samples) < _SHORTEST_S * info.sample_rate:
        return eye
    stretch = Stretch(samples, info.sample_rate, np.any(model.unmixing, axis=0))
    known = stretch.blinks_like(eye.pattern) if eye else None
    sure = known and known.evidence >= _EVIDENCE_BEYOND_DOUBT and known.ages[-1] < stretch.seconds / 4
    rivals = [] if sure else [_settle(stretch, seed) for seed in _seeds(stretch, model)]
    rivals.sort(key=lambda blinks: -blinks.evidence)
    best = next((blinks for blinks in rivals if _credible(blinks, stretch, info)), None)
    peaks, ages = np.empty((0, len(info.channels))), np.empty(0)
    if eye and eye.weights[stretch.used].all():  # old blinks say nothing of a channel that has come back
        past = eye.ages + later_s > stretch.seconds - MARGIN_S  # the rest are measured afresh
        peaks, ages = eye.peaks[past], eye.ages[past] + later_s
    for blinks in filter(None, (known, best)):
        fresh = np.all(np.abs(blinks.ages[:, None] - ages) > 0.2, axis=1)
        peaks, ages = np.vstack([peaks, blinks.peaks[fresh]]), np.append(ages, blinks.ages[fresh])
    if not len(peaks):
        if eye is None:
            return None
        peaks, ages = eye.peaks, eye.ages + later_s
    if eye and len(peaks) < _CONFIRMING_BLINKS and ages.min() > _PROBATION_S:
        return None
    kept = np.argsort(-ages, kind="stable")[-_KEPT_BLINKS:]
    pattern, weights = _filter(stretch, model, peaks[kept])
    taps, rest = stretch.taps_for(weights)
    component = eye.component if eye else np.array(-1)
    return BlinkFilter(peaks[kept], ages[kept], pattern, weights, taps, np.array(max(rest, 0.01)), component)


def _filter(stretch: Stretch, model: Model, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pattern to subtract and the weights that measure it: one component's, if it holds a whole blink."""
    pattern, sureness = stretch.typical(peaks)
    parts = model.unmixing @ pattern
    row = np.argmax(np.abs(parts))
    if parts[row] ** 2 > _WHOLE_BLINK * (parts @ parts):
        return model.mixing[:, row] * parts[row], model.unmixing[row] / parts[row]
    return pattern * sureness, stretch.weights_for(pattern)


def _seeds(stretch: Stretch, model: Model) -> np.ndarray:
    """What the channels hold while each of the components that stand out most is at its peaks.

    That is a better start than the component's own pattern, because a blink spans several components.
    """
    sources = stretch.slow @ model.unmixing.T
    reach = np.sum((model.mixing / stretch.scale[:, None]) ** 2, axis=0)
    sources = sources[:, np.argsort(-reach * np.sqrt(np.mean(np.square(sources**2), axis=0)))[:_SEEDS]]
    return (np.sign(sources) * (np.abs(sources) > 3 * spread(sources))).T @ stretch.slow


def _settle(stretch: Stretch, seed: np.ndarray) -> Blinks:
    blinks = stretch.blinks_like(seed)
    return stretch.blinks_like(stretch.typical(blinks.peaks)[0]) if len(blinks.peaks) else blinks


def _credible(blinks: Blinks, stretch: Stretch, info: StreamInfo) -> bool:
    """Pulses at the eyes are believed sooner than pulses that only look like blinks."""
    if blinks.evidence < _EVIDENCE_AT_THE_EYES:
        return False
    pattern = stretch.typical(blinks.peaks)[0]
    standing = np.abs(pattern / stretch.scale)
    frontal = _frontal(pattern, info, stretch.used)
    if frontal or any(standing[eog_channels(info)] > max(3, 0.5 * standing.max())):
        clear = blinks.evidence >= _EVIDENCE_BY_WAVEFORM or standing.max() >= _CLEARLY_SEEN
        return bool(clear and blinks.explained > 0.6) or blinks.evidence >= _EVIDENCE_BEYOND_DOUBT
    return bool(
        frontal is None
        and blinks.evidence >= _EVIDENCE_BY_WAVEFORM
        and np.count_nonzero(standing > 0.15 * standing.max()) > 1  # an electrode pop is on one channel
        and blinks.explained > (0.6 if len(blinks.peaks) > 2 else 0.9)  # movement goes both ways
        and np.ptp(blinks.ages) > 3
        and blinks.unrest < 2  # movement shows on everything
        and not blinks.rhythmic
        and not (info.units and _MOTION_UNIT.search(info.units[np.argmax(standing)]))
    )


def _frontal(pattern: np.ndarray, info: StreamInfo, used: np.ndarray) -> bool | None:
    """Whether `pattern` peaks over the forehead, whatever the reference. None if the names cannot tell."""
    forward = positions(info.channels)[:, 1]  # 0 at Cz, 0.4 at Fz and 0.8 at Fpz
    placed = used & np.isfinite(forward)
    forward, pattern = forward[placed], pattern[placed]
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
