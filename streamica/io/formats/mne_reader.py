"""Reading what `mne.io.read_raw` opens, in the units that the format itself uses."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamica.errors import import_extra
from streamica.io.formats import brainvision
from streamica.io.formats.catalogue import Format
from streamica.io.recording import Annotation, Column, Piece, Recording
from streamica.roles import BIOSIGNALS
from streamica.units import parse, si_factor

FIFF_UNITS = {107: "V", 112: "T", 201: "T/m", 110: "S", 114: "°C", 6: "M"}
_ELECTRODES = (*BIOSIGNALS, "seeg", "ecog", "dbs")
_REQUIRED_OPTIONS: dict[str, dict[str, Any]] = {"Nicolet": {"ch_type": "eeg"}, "BCI2000": {"preload": True}}
_ROLES = {"stim": "marker", "syst": "status", "ias": "status", "chpi": "status", "exci": "status"}


def _open_raw(path: Path, format: Format) -> Any:
    """The file as an `mne.io.Raw`, whose samples stay on disk if its reader allows."""
    mne = import_extra("mne", "eeg", f"reading {path.name}")
    if format.needs:
        import_extra(format.needs, "formats", f"reading {path.name}")
    read = partial(mne.io.read_raw, verbose="error", **_REQUIRED_OPTIONS.get(format.name, {}))
    return brainvision.open_raw(read, path) if format.name == "BrainVision" else read(path)


def open_with_mne(path: Path, format: Format) -> Recording:
    raw = _open_raw(path, format)
    info, rate, is_brainvision = raw.info, float(raw.info["sfreq"]), format.name == "BrainVision"
    units = _units(path, format, raw)
    # MNE scales a BrainVision channel only if it knows that spelling of the unit, and keeps the factor.
    factors = [c["range"] for c in info["chs"]] if is_brainvision else [si_factor(unit) for unit in units]
    roles = dict.fromkeys(info["bads"], "bad")
    kinds = [
        "eeg" if is_brainvision and kind == "misc" and parse(unit).base == "V" else kind
        for kind, unit in zip(raw.get_channel_types(), units, strict=True)
    ]
    columns = tuple(
        Column(name, unit, kind, _ROLES.get(kind, roles.get(name, "")), position=_position(channel, kind))
        for name, channel, unit, kind in zip(raw.ch_names, info["chs"], units, kinds, strict=True)
    )
    found = raw.annotations
    notes = [
        Annotation(float(onset) - raw.first_time, float(duration), _unescaped(text), tuple(channels))
        for onset, duration, text, channels in zip(
            found.onset, found.duration, found.description, found.ch_names, strict=True
        )
    ]
    gaps = _gaps(path, format, notes, rate)
    gaps = {row: lost for row, lost in gaps.items() if 0 < row < raw.n_times and lost > 0}
    companions = [*raw.filenames, brainvision.marker_file(path) if is_brainvision else None]
    return Recording(
        path,
        columns,
        rate,
        partial(_pieces, raw, np.array(factors), gaps),
        expected_rows=int(raw.n_times),
        annotations=tuple(_after_gaps(note, gaps, rate) for note in notes),
        omissions=brainvision.omissions(path) if is_brainvision else [],
        mne_info=info if kinds == raw.get_channel_types() else None,
        started=info["meas_date"] and info["meas_date"] + timedelta(seconds=raw.first_time),
        first_sample=int(raw.first_samp),
        subject=dict(info["subject_info"] or {}),
        passband=(info["highpass"], info["lowpass"] if info["lowpass"] < rate / 2 else 0.0),
        companions=tuple(Path(name) for name in companions if name),
    )


def _units(path: Path, format: Format, raw: Any) -> list[str]:
    """MNE gives SI units. Only FIF stores those: amplifiers and their programs count in microvolts."""
    if format.name == "EEGLAB":
        return ["µV"] * len(raw.ch_names)
    if format.name == "BCI2000":  # MNE applies no gain, so these are the converter's counts
        return [""] * len(raw.ch_names)
    if format.name == "BrainVision":
        return brainvision.units(path)[: len(raw.ch_names)]
    units = [FIFF_UNITS.get(int(channel["unit"]), "") for channel in raw.info["chs"]]
    return [
        "µV" if unit == "V" and kind in _ELECTRODES and format.name != "FIF" else unit
        for unit, kind in zip(units, raw.get_channel_types(), strict=True)
    ]


def _unescaped(text: str) -> str:
    """FIF holds Latin-1, so MNE saves other letters as XML character references."""
    return re.sub(r"&#(\d{3,6});", lambda reference: chr(int(reference[1])), text)


def _position(channel: dict[str, Any], kind: str) -> tuple[float, float, float] | None:
    x, y, z = channel["loc"][:3].tolist()
    return (x, y, z) if kind == "eeg" and np.linalg.norm([x, y, z]) > 0 else None


def _gaps(path: Path, format: Format, notes: list[Annotation], rate: float) -> dict[int, int]:
    if format.name == "BrainVision":
        return brainvision.segment_gaps(path, rate)
    # EEGLAB marks a cut with a "boundary" event, half a sample early, as long as what was cut.
    cuts = [note for note in notes if note.text == "boundary" and format.name == "EEGLAB"]
    return {round(cut.onset * rate + 0.25): round(cut.duration * rate) for cut in cuts}


def _after_gaps(note: Annotation, gaps: dict[int, int], rate: float) -> Annotation:
    lost = sum(lost for row, lost in gaps.items() if row <= note.onset * rate + 0.25)
    return replace(note, onset=note.onset + lost / rate)


def _pieces(raw: Any, factors: np.ndarray, gaps: dict[int, int], recording: Recording) -> Iterator[Piece]:
    def rows(first: int, last: int) -> np.ndarray:
        table = raw.get_data(start=first, stop=last)
        if (factors != 1).any():
            table /= factors[:, None]
        return table.T

    return recording.pieces_of(rows, gaps)
