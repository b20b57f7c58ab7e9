"""Reading one stream of an XDF file, with the marker streams as its annotations."""

import logging
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from streamica.errors import import_extra
from streamica.io.clock import fit_clock
from streamica.io.lsl_channels import KEYS, lsl_columns, marker_text
from streamica.io.recording import MARKERS_OUTSIDE, Annotation, Column, Recording
from streamica.io.selection import choose_stream

Stream = dict[str, Any]


def open_xdf(path: Path, wanted: str | None) -> Recording:
    pyxdf = import_extra("pyxdf", "eeg", f"reading {path.name}")
    logging.getLogger("pyxdf.pyxdf").setLevel(logging.ERROR)  # it remarks on clock resets, which are handled
    # pyxdf's own smoothing would spread any gap shorter than 500 samples over the whole recording.
    streams = [s for s in pyxdf.load_xdf(path, dejitter_timestamps=False)[0] if len(s["time_stamps"])]
    sampled = [s for s in streams if _entry(s, "channel_format") != "string" and _rate(s)]
    merits = [
        (_entry(s, "type").lower() == "eeg", not _holds_markers(s), int(_entry(s, "channel_count")))
        for s in sampled
    ]
    index, notes = choose_stream(path, [_entry(s, "name") for s in sampled], wanted, merits)
    stream = sampled[index]
    table, times, rate = stream["time_series"], stream["time_stamps"], _rate(stream)
    gaps = {}
    if clock := fit_clock(times):
        # A gap lasts as long as it did, even where the device ran slower than it states.
        gaps = {row: round(lost * clock.step * rate) for row, lost in clock.gaps(times).items()}
        times = clock.smoothed(times)
        if abs(clock.step * rate - 1) > 0.02:
            notes.append(f"The stream states {rate:g} Hz, but its timestamps give {1 / clock.step:.4g} Hz.")
    markers = sorted(m for s in streams if s is not stream and _holds_markers(s) for m in _markers(s))
    annotations = _placed(markers, times, gaps, rate)
    outside = len(markers) - len(annotations)
    columns, scales = _columns(stream)
    return Recording(
        path,
        tuple(columns),
        rate,
        lambda opened: opened.pieces_of(lambda first, last: table[first:last] * np.array(scales), gaps),
        expected_rows=len(times),
        annotations=annotations,
        notes=tuple(notes),
        omissions=[MARKERS_OUTSIDE.format(outside)] * bool(outside),
    )


def _holds_markers(stream: Stream) -> bool:
    return _entry(stream, "channel_format") == "string" or "marker" in _entry(stream, "type").lower()


def _markers(stream: Stream) -> Iterator[tuple[float, str]]:
    """Each marker's time and text. A regularly sampled stream marks only where it takes a new value."""
    times, rows, is_regular = stream["time_stamps"], np.asarray(stream["time_series"], object), _rate(stream)
    if is_regular:
        starts = np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]
        clock = fit_clock(times)
        times, rows = (clock.smoothed(times) if clock else times)[starts], rows[starts]
    at_rest = {"", "0", "nan"} if is_regular else {""}
    for time, row in zip(times.tolist(), rows, strict=True):
        if not at_rest.issuperset(marker_text([cell]) for cell in row):
            yield time, marker_text(row)


def _placed(
    markers: list[tuple[float, str]], times: np.ndarray, gaps: dict[int, int], rate: float
) -> tuple[Annotation, ...]:
    """The markers within a sample of the recording, in seconds from its first sample."""
    steps = np.ones(len(times))
    steps[list(gaps)] += list(gaps.values())
    seconds = (np.cumsum(steps) - 1) / rate
    times = np.maximum.accumulate(times)
    inside = [marker for marker in markers if times[0] - 1 / rate < marker[0] < times[-1] + 1 / rate]
    onsets = np.interp([time for time, _ in inside], times, seconds).tolist()
    return tuple(Annotation(onset, 0.0, text) for onset, (_, text) in zip(onsets, inside, strict=True))


def _rate(stream: Stream) -> float:
    return float(_entry(stream, "nominal_srate"))


def _entry(stream: Stream, key: str) -> str:
    return _child(stream["info"], key) or ""


def _child(node: Any, key: str) -> Any:
    """pyxdf turns XML into dictionaries of lists, with None for an empty element."""
    return (node.get(key) or [None])[0] if isinstance(node, dict) else None


def _columns(stream: Stream) -> tuple[list[Column], list[float]]:
    count = int(_entry(stream, "channel_count"))
    described = (_child(_child(stream["info"], "desc"), "channels") or {}).get("channel", [])
    channels = [
        {key: reduce(_child, key.split("/"), channel) or "" for key in KEYS}
        for channel in (described if len(described) == count else [None] * count)
    ]
    return lsl_columns(channels, _entry(stream, "type"), _entry(stream, "channel_format").startswith("int"))
