"""Traces as SVG paths and scalp maps as small images, for a page that needs nothing from outside."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.image import imsave

from streamica.montage import scalp_fields

WIDTH = 1000  # of every trace's view box; its height runs from -HEIGHT to HEIGHT
HEIGHT = 100
MAP_RADIUS = 1.1  # in the unit of `montage.positions`
_MAP_PIXELS = 40
_NARROWEST_MARK = 3


def trace(values: np.ndarray, points: int = WIDTH) -> str:
    """A path through `values`, where 1 is the top of the box. Long input keeps each stretch's extremes."""
    x = np.linspace(0, WIDTH, len(values))
    if len(values) > 2 * points:
        firsts = np.linspace(0, len(values), points, endpoint=False).astype(int)
        values = np.column_stack([np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)]).ravel()
        x = np.repeat(x[firsts], 2)
    known = np.isfinite(values)
    commands = np.where(np.r_[False, known[:-1]], " ", "M")[known]
    y = -HEIGHT * np.clip(values[known], -4, 4)
    return "".join(f"{c}{across:.1f},{up:.0f}" for c, across, up in zip(commands, x[known], y, strict=True))


def area(heights: np.ndarray) -> str:
    """A closed path that rises from the bottom of the box by `heights`, from 0 to 1."""
    return trace(np.nan_to_num(heights) * 2 - 1) + f"V{HEIGHT}H0Z"


def marks(spans: Sequence[tuple[int, int]], end: int) -> list[tuple[int, int]]:
    """The left edge and width of a mark for each span of samples: wide enough to see, and merged."""
    covered = np.zeros(WIDTH, bool)
    for first, last in spans:
        left = min(WIDTH * first // end, WIDTH - _NARROWEST_MARK)
        covered[left : max(WIDTH * last // end, left + _NARROWEST_MARK)] = True
    edges = np.flatnonzero(np.diff(covered, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [(left, right - left) for left, right in edges]


def centred(values: np.ndarray) -> np.ndarray:
    """Each column less its median, with NaN for what is not finite."""
    masked = np.ma.masked_invalid(values)
    return np.ma.filled(masked - np.ma.median(masked, axis=0), np.nan)


def peaks(values: np.ndarray) -> np.ndarray:
    """Each column's greatest size, or 1 where it has none."""
    found = np.nan_to_num(np.abs(values)).max(axis=0)
    return np.where(found > 0, found, 1.0)


def scalp_maps(places: np.ndarray, patterns: np.ndarray) -> list[str]:
    """A PNG data address for each column of `patterns`, whose rows belong to the 2-D `places`."""
    addresses = []
    for field in scalp_fields(places, patterns / peaks(patterns), _MAP_PIXELS, MAP_RADIUS).T:
        image = io.BytesIO()
        imsave(image, field.reshape(_MAP_PIXELS, -1), -1.15, 1.15, "RdBu_r", "png", metadata={"Software": ""})
        addresses.append(f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}")
    return addresses
