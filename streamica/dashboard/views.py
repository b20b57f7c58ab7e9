"""What the page asks for, as JSON values."""

import base64
import math
from functools import lru_cache
from typing import Any

import numpy as np

from streamica.dashboard import health
from streamica.dashboard.feed import Feed, Watch
from streamica.dashboard.traces import baseline_and_spread
from streamica.montage import positions, scalp_fields
from streamica.records import Model, StreamInfo

View = dict[str, Any]

_ROWS = 20  # the most traces on one page
_ROW_PER_SPREAD = 1.2
_DETERMINED_DB = 10
_ROW_STEPS = 1000  # the distance between two traces, in the integers that are sent
_NO_SAMPLE = -(2**15)
_MOST_EVENTS = 100
_MOST_PATTERNS = 128
_MAP_PIXELS = 32
_MAP_RADIUS = 1.0  # out to the ears
_FEWEST_ELECTRODES = 4


def overview(feed: Feed, name: str) -> View:
    """The daemon's state, and the model and events of one stream: `name`, or else the first."""
    status = feed.status
    view: View = {"faults": health.faults(status)}
    if status is None:
        return view
    names = sorted(status["streams"])
    view |= {"warnings": health.warnings(status), "streams": names}
    view |= {key: status[key] for key in ("uptime_s", "stages")}
    name = name if name in names or not names else names[0]
    if watch := feed.watch(name):
        view["stream"] = {"name": name, **status["streams"][name]}
        view["events"] = [vars(event) for event in feed.events(name)[:_MOST_EVENTS]]
        with watch.listener.lock:
            view["model"] = watch.model and _model(watch.model, watch.removed)
    return view


def traces(watch: Watch, channel_page: int, source_page: int) -> View:
    """A page of input, cleaned and source traces over the same span."""
    with watch.listener.lock:
        info, model, removed, histories = watch.info, watch.model, watch.removed, watch.histories
        if info is None:
            return {}
        channel_pages = _channel_pages(info)
        source_pages = _pages([model.ids[row] for row in _ordered(model, removed)] if model else [])
        channels = channel_pages[channel_page % len(channel_pages)]
        ids = source_pages[source_page % len(source_pages)]
        latest = histories["cleaned"]
        end = latest.end - latest.end % latest.bin
        raw, cleaned = (histories[kind].thinned(channels, end) for kind in ("input", "cleaned"))
        sources = histories["sources"].thinned(ids, end)
    baseline, spread = baseline_and_spread(cleaned)
    height = _ROW_PER_SPREAD * spread
    one_scale = set(info.types) == {"eeg"} and len(set(info.units)) <= 1 and np.isfinite(height).any()
    if one_scale:
        height[:] = np.nanmedian(height)
    source_baseline, source_spread = baseline_and_spread(sources)
    return {
        "first_s": (end - latest.span) / info.sample_rate,
        "last_s": end / info.sample_rate,
        "points": len(cleaned),
        "row_steps": _ROW_STEPS,
        "row_height": {"value": height[0], "unit": "".join(info.units[:1])} if one_scale else None,
        "channels": [info.channels[channel] for channel in channels],
        "channel_pages": len(channel_pages),
        "ids": ids,
        "source_pages": len(source_pages),
        "removed": removed,
        "input": _packed((raw - baseline) / height),
        "cleaned": _packed((cleaned - baseline) / height),
        "sources": _packed((sources - source_baseline) / (_ROW_PER_SPREAD * source_spread)),
    }


def _pages(keys: list[int]) -> list[list[int]]:
    return [page.tolist() for page in np.array_split(keys, math.ceil(len(keys) / _ROWS) or 1)]


@lru_cache(maxsize=16)
def _channel_pages(info: StreamInfo) -> list[list[int]]:
    """On a cap, every page runs from the forehead to the back of the head."""
    count = len(info.channels)
    if _map_weights(info.channels) is None:
        return _pages(list(range(count)))
    order = np.argsort(-positions(info.channels)[:, 1], kind="stable").tolist()
    pages = math.ceil(count / _ROWS)
    return [order[page::pages] for page in range(pages)]


def _ordered(model: Model, removed: tuple[int, ...]) -> list[int]:
    """The model's rows by id, with those that are being removed first."""
    return sorted(range(len(model.ids)), key=lambda row: (model.ids[row] not in removed, model.ids[row]))


def _model(model: Model, removed: tuple[int, ...]) -> View:
    weights = _map_weights(model.channels)
    quality = np.nan_to_num(model.quality_db, posinf=99, neginf=0)
    components = []
    for row in _ordered(model, removed)[:_MOST_PATTERNS]:
        pattern = model.mixing[:, row]
        picture = pattern if weights is None else weights @ pattern
        components.append(
            {
                "id": model.ids[row],
                "label": model.labels[row] if model.labels else "",
                "quality_db": float(quality[row]),
                "removed": model.ids[row] in removed,
                "strongest": model.channels[np.abs(pattern).argmax()],
                "pattern": _packed(picture / (np.abs(picture).max() or 1)),
            }
        )
    return {
        "version": model.version,
        "window_samples": model.window_samples,
        "count": len(model.ids),
        "determined": int(np.sum(quality >= _DETERMINED_DB)),
        "determined_db": _DETERMINED_DB,
        "map_pixels": 0 if weights is None else _MAP_PIXELS,
        "steps": _ROW_STEPS,
        "components": components,
    }


@lru_cache(maxsize=16)
def _map_weights(channels: tuple[str, ...]) -> np.ndarray | None:
    """What turns a value for each channel into a square scalp map, nose up. None without positions."""
    places = positions(channels)
    known = np.flatnonzero(np.isfinite(places[:, 0]))
    if len(known) < max(_FEWEST_ELECTRODES, len(channels) / 2):
        return None
    return scalp_fields(places[known], np.eye(len(channels))[known], _MAP_PIXELS, _MAP_RADIUS)


def _packed(values: np.ndarray) -> str:
    """Trace after trace as 16-bit integers in base64: a tenth of JSON's cost, ten times a second."""
    steps = np.clip(values.T, -4, 4) * _ROW_STEPS
    return base64.b64encode(np.nan_to_num(steps, nan=_NO_SAMPLE).astype("<i2").tobytes()).decode()
