"""Reading one stream of a file that holds several: XDF, and the daemon's own record."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamica.errors import InputError, import_extra
from streamica.io.clock import fit_clock
from streamica.io.record_reader import Take, read_takes
from streamica.io.recording import PIECE_VALUES, Annotation, Column, Piece, Recording, columns_of, reblock

_SIGNAL_TYPES = ("eeg", "eog", "ecg", "emg")


def open_xdf(path: Path, wanted: str | None) -> Recording:
    pyxdf = import_extra("pyxdf", "eeg", f"reading {path.name}")
    logging.getLogger("pyxdf.pyxdf").setLevel(logging.ERROR)  # it remarks on clock resets, which are handled
    # pyxdf's own smoothing would spread any gap shorter than 500 samples over the whole recording.
    streams = [s for s in pyxdf.load_xdf(path, dejitter_timestamps=False)[0] if len(s["time_stamps"])]
    sampled = [
        s for s in streams if _entry(s, "channel_format") != "string" and float(_entry(s, "nominal_srate"))
    ]
    merits = [(_entry(s, "type").lower() == "eeg", int(_entry(s, "channel_count"))) for s in sampled]
    index, notes = choose_stream(path, [_entry(s, "name") for s in sampled], merits, wanted)
    stream = sampled[index]
    times, rate = stream["time_stamps"], float(_entry(stream, "nominal_srate"))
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
        _xdf_columns(stream),
        rate,
        partial(_xdf_pieces, stream["time_series"], gaps),
        expected_rows=len(times),
        annotations=tuple(sorted(annotations, key=lambda note: note.onset)),
        notes=tuple(notes),
    )


def open_record(path: Path, wanted: str | None) -> Recording:
    takes = read_takes(path)
    index, notes = choose_stream(path, [take.label for take in takes], [0] * len(takes), wanted)
    take = takes[index]
    columns, pieces = columns_of(take.info), partial(_record_pieces, take)
    return Recording(path, columns, take.info.sample_rate, pieces, take.samples, notes=tuple(notes))


def _record_pieces(take: Take, recording: Recording) -> Iterator[Piece]:
    """A stream's small blocks, joined, and counted from its first sample."""
    origin = next(take.blocks()).start
    for block in reblock(take.blocks(), max(1, PIECE_VALUES // len(recording.columns))):
        yield recording.piece_of(block.start - origin, block.samples)


def choose_stream(
    path: Path, names: list[str], merits: Sequence[Any], wanted: str | None
) -> tuple[int, list[str]]:
    """The stream that is named or numbered, or else the one of most merit; and a note of the rest."""
    if not names:
        raise InputError(
            f"{path.name} holds no regularly sampled stream. Check that the device was recorded."
        )
    if wanted is None:
        found = [i for i, merit in enumerate(merits) if merit == max(merits)]
    else:
        found = [i for i, name in enumerate(names) if wanted in (name, str(i + 1))]
    listed = ", ".join(f"{number} {name!r}" for number, name in enumerate(names, 1))
    if len(found) != 1:
        raise InputError(f"{path.name} holds the streams {listed}. Pass --stream with one name or number.")
    return found[0], [f"This is stream {found[0] + 1} of {listed}; --stream chooses."] * (len(names) > 1)


def _entry(stream: dict[str, Any], key: str) -> str:
    return _child(stream["info"], key) or ""


def _child(node: Any, key: str) -> Any:
    """pyxdf turns XML into dictionaries of lists, with None for an empty element."""
    return (node.get(key) or [None])[0] if isinstance(node, dict) else None


def _xdf_columns(stream: dict[str, Any]) -> tuple[Column, ...]:
    count = int(_entry(stream, "channel_count"))
    described = (_child(_child(stream["info"], "desc"), "channels") or {}).get("channel", [])
    return tuple(
        lsl_column(*(_child(channel, key) or "" for key in ("label", "unit", "type")))
        for channel in (described if len(described) == count else [None] * count)
    )


def lsl_column(label: str, unit: str, kind: str) -> Column:
    """A channel as LSL describes it, in an XDF file or live."""
    kind = kind.lower()
    role = "marker" if kind in ("stim", "trigger", "marker", "markers") else ""
    return Column(label, unit, kind if kind in _SIGNAL_TYPES else "", role)


def _xdf_pieces(table: np.ndarray, gaps: dict[int, int], recording: Recording) -> Iterator[Piece]:
    return recording.pieces_of(lambda first, last: table[first:last], gaps)
