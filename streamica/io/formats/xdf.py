"""Reading one stream of an XDF file, with the marker streams as its annotations."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from streamica.errors import import_extra
from streamica.io.clock import fit_clock
from streamica.io.recording import Annotation, Column, Recording
from streamica.io.roles import lsl_column
from streamica.io.selection import choose_stream


def open_xdf(path: Path, wanted: str | None) -> Recording:
    pyxdf = import_extra("pyxdf", "eeg", f"reading {path.name}")
    logging.getLogger("pyxdf.pyxdf").setLevel(logging.ERROR)  # it remarks on clock resets, which are handled
    # pyxdf's own smoothing would spread any gap shorter than 500 samples over the whole recording.
    streams = [s for s in pyxdf.load_xdf(path, dejitter_timestamps=False)[0] if len(s["time_stamps"])]
    sampled = [
        s for s in streams if _entry(s, "channel_format") != "string" and float(_entry(s, "nominal_srate"))
    ]
    merits = [(_entry(s, "type").lower() == "eeg", int(_entry(s, "channel_count"))) for s in sampled]
    index, notes = choose_stream(path, [_entry(s, "name") for s in sampled], wanted, merits)
    stream = sampled[index]
    table, times, rate = stream["time_series"], stream["time_stamps"], float(_entry(stream, "nominal_srate"))
    clock = fit_clock(times)
    # A gap lasts as long as it did, even where the device ran slower than it states.
    gaps = {row: round(lost * clock.step * rate) for row, lost in clock.gaps(times).items()} if clock else {}
    if clock and abs(clock.step * rate - 1) > 0.02:
        notes.append(f"The stream states {rate:g} Hz, but its timestamps give {1 / clock.step:.4g} Hz.")
    steps = np.ones(len(times))
    steps[list(gaps)] += list(gaps.values())
    seconds = (np.cumsum(steps) - 1) / rate
    markers = [
        s for s in streams if _entry(s, "channel_format") == "string" or "marker" in _entry(s, "type").lower()
    ]
    annotations = [
        Annotation(float(onset), 0.0, " ".join(map(str, values)))
        for s in markers
        for onset, values in zip(np.interp(s["time_stamps"], times, seconds), s["time_series"], strict=True)
    ]
    return Recording(
        path,
        _columns(stream),
        rate,
        lambda opened: opened.pieces_of(lambda first, last: table[first:last], gaps),
        expected_rows=len(times),
        annotations=tuple(sorted(annotations, key=lambda note: note.onset)),
        notes=tuple(notes),
    )


def _entry(stream: dict[str, Any], key: str) -> str:
    return _child(stream["info"], key) or ""


def _child(node: Any, key: str) -> Any:
    """pyxdf turns XML into dictionaries of lists, with None for an empty element."""
    return (node.get(key) or [None])[0] if isinstance(node, dict) else None


def _columns(stream: dict[str, Any]) -> tuple[Column, ...]:
    count = int(_entry(stream, "channel_count"))
    described = (_child(_child(stream["info"], "desc"), "channels") or {}).get("channel", [])
    return tuple(
        lsl_column(*(_child(channel, key) or "" for key in ("label", "unit", "type")))
        for channel in (described if len(described) == count else [None] * count)
    )
