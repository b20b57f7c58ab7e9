"""A recording in MNE's terms: its `mne.Info`, and a FIF file."""

from datetime import UTC, timedelta
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from streamica.errors import import_extra
from streamica.io.extent import measure, without_gaps
from streamica.io.formats.ascii_names import ascii_names
from streamica.io.formats.mne_reader import FIFF_UNITS
from streamica.io.recording import SKIP, Annotation, Column, Recording, piece_rows
from streamica.io.roles import with_eeg_units
from streamica.montage import on_head, positions
from streamica.units import parse, si_factor

_UNIT_CODES = {unit: code for code, unit in FIFF_UNITS.items() if unit != "M"}  # elsewhere M may be metres


def make_info(columns: list[Column], sample_rate: float, original: Any = None) -> Any:
    """An `mne.Info` for the columns: the `original` if it is theirs, or else one with standard positions."""
    mne = import_extra("mne", "eeg", "export to MNE")
    names = ascii_names(column.name for column in columns)
    if original and original["ch_names"] == [c.name for c in columns] and original["sfreq"] == sample_rate:
        info = original.copy()
        mne.rename_channels(info, dict(zip(info["ch_names"], names, strict=True)), verbose="error")
        # MNE's readers take a trigger for EEG if the file gives it the EEG's unit.
        triggers = [i for i, c in enumerate(columns) if c.is_trigger and si_factor(c.unit) != 1]
        info.set_channel_types({names[i]: "stim" for i in triggers}, on_unit_change="ignore", verbose="error")
        for index in triggers:
            info["chs"][index].update(cal=1.0, range=1.0)
    else:
        info = mne.create_info(names, sample_rate, [_mne_type(column) for column in columns], verbose="error")
        for channel, column in zip(info["chs"], columns, strict=True):
            if not column.is_trigger and parse(column.unit).base in _UNIT_CODES:
                channel["unit"] = _UNIT_CODES[parse(column.unit).base]
        info["bads"] = [name for name, column in zip(names, columns, strict=True) if column.role == "bad"]
    if not info["dig"]:
        standard = positions(names)
        # MNE cannot triangulate four exactly symmetric electrodes, such as a Muse's.
        standard[:, 0] += 1e-3 * np.abs(standard[:, 0])
        channels = zip(names, columns, on_head(standard), info.get_channel_types(), strict=True)
        places = {
            name: column.position or point
            for name, column, point, kind in channels
            if kind == "eeg" and (column.position or np.isfinite(point).all())
        }
        if places:
            montage = mne.channels.make_dig_montage(places, coord_frame="head")
            info.set_montage(montage, on_missing="ignore", verbose="error")
    return info


def _mne_type(column: Column) -> str:
    from mne.io import get_channel_type_constants

    if column.is_trigger or not column.is_measured:
        return "stim" if column.is_trigger else "misc"
    if column.type in get_channel_type_constants():
        return column.type
    # As MNE does with EDF, microvolts of no known kind count as EEG.
    return "eeg" if parse(column.unit) == ("u", "V") else "misc"


def _describe(info: Any, recording: Recording) -> None:
    """Add when the recording was made, of whom, and through which filters."""
    if recording.started and not info["meas_date"]:
        earlier = timedelta(seconds=recording.first_sample / recording.sample_rate)
        info.set_meas_date(recording.started.replace(tzinfo=UTC) - earlier)
    if recording.subject and not info["subject_info"]:
        info["subject_info"] = dict(recording.subject)
    highpass, lowpass = recording.passband
    with info._unlock():  # MNE has no public way to state a filter without applying it
        info["highpass"], info["lowpass"] = highpass, lowpass or info["lowpass"]


def write_fif(recording: Recording, path: Path) -> list[Column]:
    mne = import_extra("mne", "eeg", "writing FIF")
    extent, rate = measure(recording), recording.sample_rate
    numeric = [c for c in recording.columns if extent.ranges[c.name].is_numeric and not c.is_text]
    kept = [column for column in numeric if not column.rate and column.role != "empty"]
    columns = with_eeg_units(kept, [extent.ranges[column.name].spread for column in kept])
    info = make_info(columns, rate, recording.mne_info)
    _describe(info, recording)
    is_stim = np.array(info.get_channel_types()) == "stim"
    factors = np.where(is_stim, 1.0, [si_factor(column.unit) for column in columns])
    # MNE asks for samples by position, while a recording gives them in order, so they wait in a file.
    with TemporaryFile(dir=path.parent) as spool:
        for piece in without_gaps(recording):
            table = recording.table(piece, columns) * factors
            is_padding = any(first <= piece.start < last for first, last in extent.gaps)
            zeroed = slice(None) if is_padding else is_stim
            table[:, zeroed] = np.nan_to_num(table[:, zeroed])
            spool.write(np.ascontiguousarray(table).data)
        raw = _spooled_raw(spool, info, recording.first_sample, extent.runs[-1][1])
        names = dict(zip((column.name for column in columns), info["ch_names"], strict=True))
        skips = [Annotation(first / rate, (last - first) / rate, SKIP) for first, last in extent.gaps]
        if notes := [*recording.annotations, *skips]:
            fields = zip(*((note.onset, note.duration, note.text) for note in notes), strict=True)
            channels = [[names[name] for name in note.channels if name in names] for note in notes]
            raw.set_annotations(mne.Annotations(*fields, ch_names=channels), verbose="error")
        raw.save(path, fmt="double", buffer_size_sec=piece_rows(len(columns)) / rate, verbose="error")
    return columns


def _spooled_raw(spool: IO[bytes], info: Any, first: int, rows: int) -> Any:
    """An `mne.io.Raw` that reads from the spool as it is saved. A `RawArray` would hold it all."""
    from mne.io import BaseRaw

    class Spooled(BaseRaw):
        def _read_segment_file(self, data: Any, picks: Any, _: int, start: int, stop: int, *__: Any) -> None:
            row_bytes = 8 * info["nchan"]
            spool.seek((start - first) * row_bytes)
            data[:] = np.frombuffer(spool.read((stop - start) * row_bytes)).reshape(stop - start, -1).T[picks]

    return Spooled(
        info, first_samps=[first], last_samps=[first + rows - 1], filenames=[None], verbose="error"
    )
