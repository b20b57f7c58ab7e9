"""Where on the scalp a 10-20, 10-10 or 10-5 electrode sits, from its name as devices spell it."""

import math
import re
from collections.abc import Sequence

import numpy as np

# From nasion to inion, in steps of 5 % of that arc.
_ROW_NAMES = "n nfp fp afp af aff f ffc fc fcc c ccp cp cpp p ppo po poo o oi i"
_ROWS = {name: 5 - step / 2 for step, name in enumerate(_ROW_NAMES.split())}
_ROWS |= {name.replace("c", "t"): row for name, row in _ROWS.items() if "c" in name}
_OLD_NAMES = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8", "t1": "ft9", "t2": "ft10"}
_OLD_NAMES |= {"a1": "t9", "a2": "t10", "m1": "tp9", "m2": "tp10", "o9": "i1", "o10": "i2"}
_HEAD_RADIUS_M = 0.095
_LABEL = re.compile(
    r"(?:(?:eeg|raw)[\s._:-]*)?(?P<row>[a-z]{1,3}?)(?P<number>z|\d+)(?P<half>h?)\.*"
    r"(?:\s*[-_:/]\s*(?:ref|le|re|ar|avg?|car|cz|[am][12]|a1a2))?(?:\s*[(\[].*)?"
)


def positions(names: Sequence[str]) -> np.ndarray:
    """Positions (n, 2) seen from above, NaN where a name is no electrode.

    Cz is the origin, x points to the right ear and y to the nose. Distance from the origin is
    proportional to the arc from Cz: 0.8 at Fpz and T7, and 1 at the nasion and the ears.
    """
    labels = [_LABEL.fullmatch(name.strip().lower()) for name in names]
    # Caps wired as A1..A32, B1..B32, C1..C32 reuse a few 10-20 names for other places.
    banks = {
        label["row"] for label in labels if label and label["number"] != "z" and int(label["number"]) > 10
    }
    banks |= {"a" for label in labels if label and label.group("row", "number") == ("a", "3")}
    found = [_position(label) if label and label["row"] not in banks else None for label in labels]
    return np.array([place or (math.nan, math.nan) for place in found]).reshape(-1, 2)


def places_of(names: Sequence[str], measured: Sequence[Sequence[float]] = ()) -> np.ndarray:
    """As `positions`, or from the `measured` points in metres, empty where unknown, if those place more."""
    places = positions(names)
    points = np.array([point or (math.nan,) * 3 for point in measured]).reshape(-1, 3)
    return from_above(points) if np.isfinite(points[:, 0]).sum() > np.isfinite(places[:, 0]).sum() else places


def _position(label: re.Match[str]) -> tuple[float, float] | None:
    if old := _OLD_NAMES.get(label["row"] + label["number"]):
        label = _LABEL.fullmatch(old) or label
    row = _ROWS.get(label["row"])
    if row is None or label["number"] == "0":
        return None
    if label["number"] == "z":
        return 0.0, row / 5
    number = int(label["number"])
    side = -1 if number % 2 else 1
    steps = (number + 1) // 2 - (0.5 if label["half"] else 0)  # of 10 %, from the midline
    if abs(row) >= 4:  # these rows run along the rings around the head
        azimuth = math.radians(18 * steps)
        return side * abs(row) / 5 * math.sin(azimuth), row / 5 * math.cos(azimuth)
    azimuth = math.radians(90 - 18 * row)
    if steps >= 4:
        return side * steps / 5 * math.sin(azimuth), steps / 5 * math.cos(azimuth)
    share = steps / 4
    return side * 0.8 * share * math.sin(azimuth), row / 5 + share**2 * (0.8 * math.cos(azimuth) - row / 5)


def on_head(places: np.ndarray) -> np.ndarray:
    """Points (n, 3) in metres for `places` (n, 2), on a sphere whose equator runs through nasion and ears."""
    tilt, azimuth = np.pi / 2 * np.hypot(*places.T), np.arctan2(places[:, 1], places[:, 0])
    points = np.column_stack([np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth), np.cos(tilt)])
    return _HEAD_RADIUS_M * points


def from_above(points: np.ndarray) -> np.ndarray:
    """The inverse of `on_head` for a head of any size, shrunk if some points lie below the equator."""
    across = np.hypot(points[:, 0], points[:, 1])
    arcs = np.arctan2(across, points[:, 2]) / (np.pi / 2)
    return points[:, :2] * (arcs / np.maximum(across, 1e-9))[:, None] / max(1, np.nanmax(arcs))


def scalp_fields(places: np.ndarray, values: np.ndarray, pixels: int, radius: float) -> np.ndarray:
    """Each column of `values` (n, k), known at `places` (n, 2), over a square: (pixels², k), nose up.

    Multiquadric interpolation, which stays tame beyond the outer electrodes, where a spline would run away.
    SciPy has it too, but importing that would stall the live page for seconds on a busy machine.
    """

    def basis(points: np.ndarray) -> np.ndarray:
        distances = np.linalg.norm(points[:, None] - places, axis=2)
        return np.column_stack([-np.hypot(1, 5 * distances), np.ones(len(points))])

    axis = np.linspace(-radius, radius, pixels)
    grid = np.stack(np.meshgrid(axis, -axis), axis=-1).reshape(-1, 2)
    count = len(places)
    # The last row makes the weights sum to zero, and the diagonal lets two electrodes share a place.
    system = np.vstack([basis(places) + 1e-3 * np.eye(count, count + 1), np.append(np.ones(count), 0)])
    return basis(grid) @ np.linalg.solve(system, np.pad(values, [(0, 1), (0, 0)]))
