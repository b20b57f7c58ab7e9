"""One self-contained HTML page on a recording: its faults, what cleaning did, and each component."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator
from scipy.signal import find_peaks

from streamica.artefacts.removal import EYE, LINE
from streamica.artefacts.sensors import sensors_of
from streamica.io.recording import Recording
from streamica.io.staging import staged
from streamica.montage import places_of
from streamica.offline import drawing
from streamica.offline.derived import removed_rows, source_name
from streamica.offline.digest import Digest, digest
from streamica.offline.faults import Fault
from streamica.offline.reasons import Reasons
from streamica.records import Model

_MOST_TRACES = 16
_MOST_BARS = 8
_FEWEST_MAPPED = 4
_MOST_FAULT_ROWS = 8
_SPECTRUM_DB = (30, 100)  # the least and the most that a plot spans
_PEAK_DB = 6  # above the spectrum on both sides
_HIGHEST_BIOSIGNAL_HZ = 140.0  # shows the second harmonic of either mains


def write_report(
    recording: Recording,
    model: Model,
    remove: Sequence[int | str],
    is_removed: bool,
    faults: Sequence[Fault],
    remarks: list[str],
    path: Path,
) -> None:
    """Unless `is_removed`, the page only shows what `remove` would do."""
    seen, info, rate = digest(recording, model, remove), recording.info, recording.sample_rate
    removed = removed_rows(info, model, remove)
    is_altered = bool(removed or seen.altered.any())
    # `clean` removes the eyes by default, and an option that left them out would bring them back.
    reasons = Reasons(info, model, remove or (EYE,) * sensors_of(info).is_eeg)
    places, is_used = _places(recording), np.count_nonzero(model.unmixing, axis=0) > 0
    mapped = np.isfinite(places[:, 0]) & is_used
    mapped &= mapped.sum() >= _FEWEST_MAPPED
    band = (seen.frequencies > 0) & (
        seen.frequencies <= (_HIGHEST_BIOSIGNAL_HZ if seen.highpass_hz else rate)
    )
    first_s, last_s = seen.excerpt_start / rate, (seen.excerpt_start + len(seen.before)) / rate
    components = _components(model, seen, removed, reasons, band)
    if mapped.any():
        maps = drawing.scalp_maps(places[mapped], model.mixing[mapped])
        components = [component | {"map": maps[component["row"]]} for component in components]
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
        seen=seen,
        removed=len(removed),
        is_removed=is_removed,
        faults=[(fault, _timeline(fault, seen.end)) for fault in faults],
        left_out=list(compress(model.channels, ~is_used)),
        alteration=_alteration(model, seen, band) if is_altered else None,
        excerpt={"first": first_s, "last": last_s, "ticks": _ticks(first_s, last_s, 6)},
        marker=(drawing.WIDTH * seen.excerpt_start / seen.end, drawing.WIDTH * len(seen.before) / seen.end),
        time_ticks=_ticks(0, seen.end / rate, 4),
        fine_time_ticks=_ticks(0, seen.end / rate, 8),
        frequency_ticks=_ticks(seen.frequencies[band][0], seen.frequencies[band][-1], 5),
        channels=_channels(recording, seen, is_altered),
        components=components,
        leading=components[:_MOST_TRACES],
        electrodes=places[mapped].round(2).tolist(),
        unused=places[np.isfinite(places[:, 0]) & ~is_used].round(2).tolist(),
    )
    with staged(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _places(recording: Recording) -> np.ndarray:
    """Scalp positions of the EEG channels: by their names, or else from the file. NaN for the rest."""
    is_eeg = np.array([column.type == "eeg" for column in recording.signals])
    return np.where(is_eeg[:, None], places_of(recording.info.channels, recording.info.positions), np.nan)


def _ticks(first: float, last: float, most: int) -> list[tuple[float, str]]:
    """Round values, each with its place along the axis in per cent."""
    values = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(first, last)
    return [(100 * (v - first) / (last - first), f"{v:g}") for v in values if first <= v <= last]


def _timeline(fault: Fault, end: int) -> list[tuple[str, list[tuple[int, int]]]]:
    """A row of marks for each channel. Past a few, the rest share one."""
    rows = list(fault.rows.items())
    if len(rest := rows[_MOST_FAULT_ROWS - 1 :]) > 1:
        rows[-len(rest) :] = [(f"{len(rest)} more", [span for _, spans in rest for span in spans])]
    return [(name, drawing.marks(spans, end)) for name, spans in rows]


def _scaled_spectra(decibels: np.ndarray) -> tuple[np.ndarray, int]:
    """Heights from 0 to 1, and the decibels that they span: down to the floor, however tall a line is."""
    known = decibels[np.isfinite(decibels)]
    top, floor = np.quantile(known, [1, 0.05]) if len(known) else (0, 0)
    span = int(np.clip(10 * np.ceil((top - floor + 3) / 10), *_SPECTRUM_DB))
    return np.maximum(1 + (decibels - top) / span, 0), span


def _alteration(model: Model, seen: Digest, band: np.ndarray) -> dict[str, Any]:
    """How much cleaning changed: in which channels, when, and at which frequencies."""
    known = np.isfinite(seen.before_db[0] + seen.after_db[0])
    means = [
        db[band][:, known].sum(axis=1) / (known.sum() or np.nan) for db in (seen.before_db, seen.after_db)
    ]
    heights, span = _scaled_spectra(np.array(means))
    most = np.argsort(-seen.altered[1], kind="stable")[:_MOST_BARS]
    return {
        "mean": 100 * seen.altered[1].mean(),
        "mean_with_hum": 100 * seen.altered[0].mean(),
        "median": 100 * np.median(seen.altered[1]),
        "channels": [(model.channels[i], 100 * seen.altered[1, i]) for i in most],
        "course": drawing.area(seen.change / drawing.peaks(seen.change)),
        "spectra": [drawing.trace(2 * height - 1) for height in heights],
        "span": span,
    }


def _channels(recording: Recording, seen: Digest, is_cleaned: bool) -> list[dict[str, Any]]:
    """Channels from the most changed to the least, or evenly chosen, each on its own scale."""
    before = drawing.centred(seen.before)
    after = seen.after - (np.where(np.isfinite(seen.before), seen.before, np.nan) - before)
    peaks = drawing.peaks(before)
    change = np.nansum((before - after) ** 2, axis=0) / np.fmax(np.nansum(before**2, axis=0), peaks**2)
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


def _components(
    model: Model, seen: Digest, removed: list[int], reasons: Reasons, band: np.ndarray
) -> list[dict[str, Any]]:
    """The removed components first, then the rest by their share of the channels' variance."""
    # Correlations with the channels can be compared where the channels' units cannot.
    mixing = model.standardised.mixing * model.unmixing.any(axis=0, keepdims=True).T
    spread = np.linalg.norm(mixing, axis=1, keepdims=True)
    correlations = mixing / np.where(spread > 0, spread, 1)
    shares = np.sum(correlations**2, axis=0) / np.count_nonzero(spread)
    sources = drawing.centred(seen.sources)
    sources, activity = sources / drawing.peaks(sources), seen.activity / drawing.peaks(seen.activity)
    components = []
    for row in sorted(range(len(model.ids)), key=lambda row: (row not in removed, -shares[row])):
        strongest = np.sort(np.argsort(-np.abs(correlations[:, row]))[:_MOST_BARS])
        label = model.labels[row] if model.labels else ""
        heights, span = _scaled_spectra(seen.sources_db[band, row])
        peaks, found = find_peaks(span * heights, height=0, prominence=_PEAK_DB)
        components.append(
            {
                "row": row,
                "name": source_name(model.ids[row]),
                "label": label,
                "is_removed": row in removed,
                "share": 100 * shares[row],
                "quality": round(float(np.clip(model.quality_db[row], 0, 99))),
                "why": reasons.why(row),
                "option": reasons.option(row),
                "left": 100 * seen.left[0 if label == LINE else 1, row],
                "rate_hz": seen.rates_hz[row],
                "bars": [(model.channels[i], correlations[i, row]) for i in strongest],
                "trace": drawing.trace(sources[:, row], points=400),
                "activity": drawing.area(activity[:, row]),
                "spectrum": drawing.area(heights),
                "span": span,
                "peak_hz": seen.frequencies[band][peaks[np.argmax(found["peak_heights"])]]
                if len(peaks)
                else None,
            }
        )
    return components
