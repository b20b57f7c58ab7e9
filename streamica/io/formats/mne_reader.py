"""Reading BrainVision, EEGLAB and FIF through MNE, in the units that the file itself uses."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from streamica.errors import import_extra
from streamica.io.recording import Annotation, Column, Piece, Recording
from streamica.units import si_factor

FIFF_UNITS = {107: "V", 112: "T", 201: "T/m", 110: "S", 114: "°C", 6: "M"}
_ROLES = {"stim": "marker", "syst": "status", "ias": "status", "chpi": "status", "exci": "status"}


def open_raw(path: Path) -> Any:
    """The file as an `mne.io.Raw` whose samples stay on disk."""
    mne = import_extra("mne", "eeg", f"reading {path.name}")
    readers = {".vhdr": mne.io.read_raw_brainvision, ".set": mne.io.read_raw_eeglab}
    return readers.get(path.suffix.lower(), mne.io.read_raw_fif)(path, verbose="error")


def open_with_mne(path: Path) -> Recording:
    raw = open_raw(path)
    rate = float(raw.info["sfreq"])
    units = _units(path, raw)
    columns = tuple(
        Column(channel["ch_name"], unit, kind, _ROLES.get(kind, ""), position=_position(channel, kind))
        for channel, unit, kind in zip(raw.info["chs"], units, raw.get_channel_types(), strict=True)
    )
    notes = [
        Annotation(
            float(note["onset"]) - raw.first_time, float(note["duration"]), _unescaped(note["description"])
        )
        for note in raw.annotations
    ]
    gaps = _segment_gaps(path, rate) if path.suffix.lower() == ".vhdr" else _boundary_gaps(notes, rate)
    gaps = {row: lost for row, lost in gaps.items() if 0 < row < raw.n_times and lost > 0}
    return Recording(
        path,
        columns,
        rate,
        partial(_pieces, raw, np.array([si_factor(unit) for unit in units]), gaps),
        expected_rows=int(raw.n_times),
        annotations=tuple(_after_gaps(note, gaps, rate) for note in notes),
        mne_info=raw.info,
        started=raw.info["meas_date"],
        companions=tuple(Path(name) for name in raw.filenames if name),
    )


def _units(path: Path, raw: Any) -> list[str]:
    if path.suffix.lower() == ".set":
        return ["µV"] * len(raw.ch_names)
    if path.suffix.lower() == ".vhdr":  # MNE keeps no public record of the header's units
        stated = re.findall(r"^Ch\d+=[^,]*,[^,]*,[^,\n]*,?([^,\n]*)", _text(path), re.MULTILINE)
        return [unit.strip().replace("\ufffd", "µ") or "µV" for unit in stated[: len(raw.ch_names)]]
    return [FIFF_UNITS.get(int(channel["unit"]), "") for channel in raw.info["chs"]]


def _unescaped(text: str) -> str:
    """FIF holds Latin-1, so MNE saves other letters as XML character references."""
    return re.sub(r"&#(\d{3,6});", lambda reference: chr(int(reference[1])), text)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _position(channel: dict[str, Any], kind: str) -> tuple[float, float, float] | None:
    x, y, z = channel["loc"][:3].tolist()
    return (x, y, z) if kind == "eeg" and np.linalg.norm([x, y, z]) > 0 else None


def _boundary_gaps(notes: list[Annotation], rate: float) -> dict[int, int]:
    """EEGLAB marks a cut with a "boundary" event, half a sample early, as long as what was cut."""
    return {round(n.onset * rate + 0.25): round(n.duration * rate) for n in notes if n.text == "boundary"}


def _segment_gaps(header: Path, rate: float) -> dict[int, int]:
    """BrainVision marks each pause with a dated "New Segment", whose date MNE drops."""
    named = re.search(r"^MarkerFile=(.+)", _text(header), re.MULTILINE)
    markers = header.parent / named[1].strip() if named else header
    found = (
        re.findall(r"=New Segment,[^,]*,(\d+),\d*,\d*,([12]\d{19})", _text(markers))
        if markers.exists()
        else []
    )
    starts = [(int(row) - 1, datetime.strptime(date, "%Y%m%d%H%M%S%f")) for row, date in found]
    return {
        row: round((date - last_date).total_seconds() * rate) - (row - last_row)
        for (last_row, last_date), (row, date) in pairwise(starts)
    }


def _after_gaps(note: Annotation, gaps: dict[int, int], rate: float) -> Annotation:
    lost = sum(lost for row, lost in gaps.items() if row <= note.onset * rate + 0.25)
    return Annotation(note.onset + lost / rate, note.duration, note.text)


def _pieces(raw: Any, factors: np.ndarray, gaps: dict[int, int], recording: Recording) -> Iterator[Piece]:
    def rows(first: int, last: int) -> np.ndarray:
        table = raw.get_data(start=first, stop=last)
        if (factors != 1).any():
            table /= factors[:, None]
        return table.T

    return recording.pieces_of(rows, gaps)
