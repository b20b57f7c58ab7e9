"""One self-contained HTML page on a recording: its signals before and after, and each component."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from streamica.io.recording import Recording
from streamica.io.writing import staged
from streamica.montage import from_above, positions
from streamica.offline import drawing
from streamica.offline.derived import removed_rows, source_name
from streamica.offline.digest import Digest, digest
from streamica.records import Model

_MOST_TRACES = 16
_MOST_BARS = 8
_FEWEST_MAPPED = 4
_SPECTRUM_DB = 60


def write_report(
    recording: Recording, model: Model, remove: Sequence[int | str], remarks: list[str], path: Path
) -> None:
    seen = digest(recording, model, remove)
    removed = removed_rows(recording.info, model, remove)
    places = _places(recording)
    rate = recording.sample_rate
    first_s, last_s = seen.excerpt_start / rate, (seen.excerpt_start + len(seen.before)) / rate
    components = _components(model, seen, removed, places)
    templates = Environment(
        loader=PackageLoader("streamica.offline", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        recording=recording,
        model=model,
        remarks=list(dict.fromkeys([*remarks, *recording.notes])),
        seconds=seen.end / rate,
        removed=len(removed),
        excerpt={"first": first_s, "last": last_s, "ticks": _ticks(first_s, last_s, 6)},
        marker=(drawing.WIDTH * seen.excerpt_start / seen.end, drawing.WIDTH * len(seen.before) / seen.end),
        time_ticks=_ticks(0, seen.end / rate, 4),
        frequency_ticks=_ticks(0, rate / 2, 4),
        channels=_channels(recording, seen, bool(removed)),
        components=components,
        leading=components[:_MOST_TRACES],
        electrodes=places[~np.isnan(places[:, 0])].round(2).tolist(),
    )
    with staged(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _places(recording: Recording) -> np.ndarray:
    """Scalp positions of the EEG channels: by their names, or else from the file. NaN for the rest."""
    places = positions(recording.info.channels)
    is_eeg = np.array([column.type == "eeg" for column in recording.signals])
    measured = np.array([column.position or (np.nan,) * 3 for column in recording.signals])
    if np.isfinite(measured[is_eeg, 0]).sum() > np.isfinite(places[is_eeg, 0]).sum():
        places = from_above(measured)
    places[~is_eeg] = np.nan
    return places if np.isfinite(places[:, 0]).sum() >= _FEWEST_MAPPED else np.full_like(places, np.nan)


def _ticks(first: float, last: float, most: int) -> list[tuple[float, str]]:
    """Round values, each with its place along the axis in per cent."""
    values = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(first, last)
    return [(100 * (v - first) / (last - first), f"{v:g}") for v in values if first <= v <= last]


def _channels(recording: Recording, seen: Digest, is_cleaned: bool) -> list[dict[str, Any]]:
    """Channels from the most changed to the least, or evenly chosen, each on its own scale."""
    before = drawing.centred(seen.before)
    after = seen.after - (np.where(np.isfinite(seen.before), seen.before, np.nan) - before)
    peaks = drawing.peaks(before)
    change = np.nansum((before - after) ** 2, axis=0) / peaks**2
    order = np.argsort(-change, kind="stable") if is_cleaned else np.arange(len(peaks))
    shares = np.linspace(0, 1, _MOST_TRACES) ** (2 if is_cleaned else 1)
    ranks = np.arange(_MOST_TRACES) + np.rint(shares * (len(order) - _MOST_TRACES)).astype(int)
    return [
        {
            "name": recording.signals[i].name,
            "scale": f"±{peaks[i]:.3g} {recording.signals[i].unit}",
            "before": drawing.trace(before[:, i] / peaks[i]),
            "after": drawing.trace(after[:, i] / peaks[i]) if is_cleaned else "",
        }
        for i in (order[ranks] if len(order) > _MOST_TRACES else order)
    ]


def _components(model: Model, seen: Digest, removed: list[int], places: np.ndarray) -> list[dict[str, Any]]:
    """The removed components first, then the rest by their share of the channels' variance."""
    placed = ~np.isnan(places[:, 0])
    maps = drawing.scalp_maps(places[placed], model.mixing[placed]) if placed.any() else None
    # Correlations with the channels can be compared where the channels' units cannot.
    spread = np.linalg.norm(model.mixing, axis=1, keepdims=True)
    correlations = model.mixing / np.where(spread > 0, spread, 1)
    shares = np.sum(correlations**2, axis=0) / np.count_nonzero(spread)
    sources = drawing.centred(seen.sources)
    decibels = 10 * np.log10(np.maximum(seen.power / drawing.peaks(seen.power), 10 ** (-_SPECTRUM_DB / 10)))
    sources, activity = sources / drawing.peaks(sources), seen.activity / drawing.peaks(seen.activity)
    components = []
    for row in sorted(range(len(model.ids)), key=lambda row: (row not in removed, -shares[row])):
        strongest = np.sort(np.argsort(-np.abs(correlations[:, row]))[:_MOST_BARS])
        components.append(
            {
                "name": source_name(model.ids[row]),
                "label": model.labels[row] if model.labels else "",
                "is_removed": row in removed,
                "share": 100 * shares[row],
                "quality": round(float(np.clip(model.quality_db[row], 0, 99))),
                "map": maps[row] if maps else None,
                "bars": [(model.channels[i], correlations[i, row]) for i in strongest],
                "trace": drawing.trace(sources[:, row], points=400),
                "activity": drawing.area(activity[:, row]),
                "spectrum": drawing.area(1 + decibels[:, row] / _SPECTRUM_DB),
            }
        )
    return components
