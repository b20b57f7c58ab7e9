"""What the page asks for, as JSON values."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from streamica.artefacts.removal import CLASSES, Removal
from streamica.dashboard import health, notices
from streamica.dashboard.feed import Feed, Watch
from streamica.dashboard.patterns import Patterns, cap_places
from streamica.dashboard.traces import STEPS, centre_and_spread, packed, spectrum_db
from streamica.records import Model, StreamInfo
from streamica.roles import classify, signal_mask
from streamica.wire import Fields

View = dict[str, Any]

_ROWS = 20  # the most traces on one page
_ROW_PER_SPREAD = 1.2
_DETERMINED_DB = 10
_MOST_EVENTS = 100
_MOST_MARKERS = 100
_MOST_PATTERNS = 128
_CHANNELS_ON_A_CARD = 4


def overview(feed: Feed, name: str) -> View:
    """The daemon's state, and the model and events of one stream. Only an empty `name` means the first."""
    status = feed.status
    view: View = {"notices": notices.about_daemon(feed), "finished": feed.finished}
    if status is None or feed.finished:
        return view | {"absence": "Finished" if feed.finished else "–"}
    streams = status["streams"]
    name = name or min(streams, default="")
    remarks = {other: "no signal" * health.is_silent(stream) for other, stream in streams.items()}
    if not (watch := feed.watch(name)):
        view["notices"].insert(0, notices.about_absence(feed, name))
        if name:
            remarks[name] = "ended" if feed.has_seen(name) else "not found"
            view["absence"] = remarks[name].capitalize()
    else:
        with watch.listener.lock:
            view |= _stream(watch, name)
        view["events"] = [vars(event) for event in feed.events(name)[:_MOST_EVENTS]]
    listed = [{"name": other, "remark": remark} for other, remark in sorted(remarks.items())]
    return view | {
        "name": name,
        "streams": listed,
        "stages": notices.stages(status),
        "replay": status["replay"],
    }


def traces(watch: Watch, channel_page: int, source_page: int) -> View:
    """A page of input, cleaned and source traces over the same span."""
    with watch.listener.lock:
        info, model, histories = watch.info, watch.model, watch.histories
        if info is None:
            return {}
        removed, faults = watch.status["removed"], watch.status["channel_faults"]
        channel_pages = _channel_pages(info)
        source_pages = _pages([model.ids[row] for row in _ordered(model, removed)] if model else [])
        channels = channel_pages[channel_page % len(channel_pages)]
        ids = source_pages[source_page % len(source_pages)]
        end, view = _span(watch, info)
        raw, cleaned = (histories[kind].thinned(channels, end) for kind in ("input", "cleaned"))
        sources = histories["sources"].thinned(ids, end)
    names = [info.channels[channel] for channel in channels]
    centre, spread = centre_and_spread(cleaned)
    height = _ROW_PER_SPREAD * spread
    unit, is_eeg = _eeg_unit(info)
    alike = is_eeg[channels] & np.array([name not in faults for name in names]) & np.isfinite(height)
    if alike.any():  # sizes can then be compared across the head
        height[alike], centre[alike] = np.median(height[alike]), np.nanmedian(cleaned[:, alike], axis=0)
    height[np.isnan(height)] = 1  # a flat line
    return view | {
        "row_height": {"value": height[alike][0], "unit": unit} if alike.any() else None,
        "channels": names,
        "channel_pages": len(channel_pages),
        "faults": faults,
        "ids": ids,
        "source_pages": len(source_pages),
        "removed": removed,
        "input": packed((raw - centre) / height),
        "cleaned": packed((cleaned - centre) / height),
        "sources": _in_own_rows(sources, *centre_and_spread(sources)),
    }


def component(watch: Watch, id_: int) -> View:
    """All about one component, or nothing if the model has no such id."""
    with watch.listener.lock:
        info, model = watch.info, watch.model
        if info is None or model is None or id_ not in model.ids:
            return {}
        end, view = _span(watch, info)
        history = watch.histories["sources"]
        trace, samples = history.thinned([id_], end), history.whole([id_], end)[0]
    described = _component(model, Patterns(info, model), model.ids.index(id_), watch.status["removed"])
    cycles, power_db = spectrum_db(samples)
    return view | described | {
        "causes": _causes(info, watch.status["remove"], described),
        "trace": _in_own_rows(trace, *centre_and_spread(trace, spikes=0)),
        "frequencies": (cycles * info.sample_rate).tolist(),
        "power_db": power_db.round(1).tolist(),
    }  # fmt: skip


def _stream(watch: Watch, name: str) -> View:
    info, status = watch.info, watch.status
    names = info.channels if info else ()
    return {
        "stream": {"name": name, **status, "switches": _switches(info, status["remove"]) if info else []},
        "silent": health.is_silent(status),
        "channels": names,
        "passthrough": _passthrough(info) if info else [],
        "model": _model(info, watch.model, status["removed"]) if info and watch.model else None,
    }


def _span(watch: Watch, info: StreamInfo) -> tuple[int, View]:
    """Where the traces end, and their time axis with its markers."""
    history, rate = watch.histories["cleaned"], info.sample_rate
    end = history.end - history.end % history.bin
    first = end - history.span
    markers = sorted(
        (m for m in watch.markers if m.sample <= end and m.sample + m.duration * rate >= first),
        key=lambda marker: marker.sample,
    )
    return end, {
        "first_s": first / rate,
        "last_s": end / rate,
        "points": history.points,
        "row_steps": STEPS,
        "markers": [
            {"seconds": marker.sample / rate, "duration": marker.duration, "text": marker.text[:200]}
            for marker in markers[-_MOST_MARKERS:]
        ],
    }


def _in_own_rows(points: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> str:
    return packed((points - centre) / (_ROW_PER_SPREAD * np.nan_to_num(spread, nan=1)))


def _pages(keys: list[int]) -> list[list[int]]:
    return [page.tolist() for page in np.array_split(keys, math.ceil(len(keys) / _ROWS) or 1)]


@lru_cache(maxsize=16)
def _channel_pages(info: StreamInfo) -> list[list[int]]:
    """Signals come first. On a cap, every page runs from the forehead to the back of the head."""
    count = len(info.channels)
    if (places := cap_places(info)) is None:
        return _pages(np.argsort(~signal_mask(info), kind="stable").tolist())
    order = np.argsort(-places[:, 1], kind="stable").tolist()
    pages = math.ceil(count / _ROWS)
    return [order[page::pages] for page in range(pages)]


@lru_cache(maxsize=16)
def _passthrough(info: StreamInfo) -> list[str]:
    return [name for name, is_signal in zip(info.channels, signal_mask(info), strict=True) if not is_signal]


@lru_cache(maxsize=16)
def _eeg_unit(info: StreamInfo) -> tuple[str, np.ndarray]:
    """The first EEG channel's unit, and which channels are EEG in that unit."""
    is_eeg = signal_mask(info) & (np.array(classify(info.channels, info.types, info.units)[1]) == "eeg")
    units = np.array(info.units or [""] * len(info.channels))
    unit = str(units[is_eeg.argmax()])
    return unit, is_eeg & (units == unit)


def _switches(info: StreamInfo, remove: list[int | str]) -> list[View]:
    """One for each class, and one for each other entry on the stream's list."""
    on = Removal.parse(info, remove).classes
    switches = [{"entry": kind, "name": kind, "on": kind in on} for kind in CLASSES]
    for entry in remove:
        if not (removal := Removal.parse(info, [entry])).classes:
            name = f"IC {min(removal.ids)}" if removal.ids else f"what follows {entry}"
            switches.append({"entry": entry, "name": name, "on": True})
    return switches


def _causes(info: StreamInfo, remove: list[int | str], described: View) -> list[View]:
    """The switches that must be turned off to restore a component."""
    on = [switch for switch in _switches(info, remove) if switch["on"]]
    named = [switch for switch in on if switch["name"] in (f"IC {described['id']}", described["label"])]
    references = [switch for switch in on if Removal.parse(info, [switch["entry"]]).references]
    return named or references * described["removed"]


def _ordered(model: Model, removed: list[int]) -> list[int]:
    """The model's rows by id, with those that are being removed first."""
    return sorted(range(len(model.ids)), key=lambda row: (model.ids[row] not in removed, model.ids[row]))


def _model(info: StreamInfo, model: Model, removed: list[int]) -> View:
    patterns, rows = Patterns(info, model), _ordered(model, removed)[:_MOST_PATTERNS]
    return {
        "version": model.version,
        "window_samples": model.window_samples,
        "count": len(model.ids),
        "determined": int(np.sum(model.quality_db >= _DETERMINED_DB)),
        "determined_db": _DETERMINED_DB,
        "altering": [kind for kind, level in model.altered_db.items() if level is not None],
        "components": [_component(model, patterns, row, removed, _CHANNELS_ON_A_CARD) for row in rows],
    }


def _component(
    model: Model, patterns: Patterns, row: int, removed: list[int], most_channels: int | None = None
) -> Fields:
    return patterns.view(row, most_channels) | {
        "id": model.ids[row],
        "label": model.labels[row] if model.labels else "",
        "quality_db": float(np.nan_to_num(model.quality_db[row], posinf=99, neginf=0)),
        "removed": model.ids[row] in removed,
    }
