"""A recording in MNE's terms: its `mne.Info`, and a FIF file."""

from datetime import UTC
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from streamica.errors import import_extra
from streamica.io.extent import measure, without_gaps
from streamica.io.formats.ascii_names import ascii_names
from streamica.io.formats.mne_reader import FIFF_UNITS
from streamica.io.recording import SKIP, Column, Recording, piece_rows
from streamica.io.roles import with_eeg_units
from streamica.montage import on_head, positions
from streamica.units import si_factor


def make_info(columns: list[Column], sample_rate: float, original: Any = None) -> Any:
    """An `mne.Info` for the columns: the `original` if it is theirs, or else one with standard positions."""
    mne = import_extra("mne", "eeg", "export to MNE")
    names = ascii_names(column.name for column in columns)
    if original and original["ch_names"] == names and original["sfreq"] == sample_rate:
        info = original.copy()
    else:
        info = mne.create_info(names, sample_rate, [_mne_type(column) for column in columns], verbose="error")
        for channel, column in zip(info["chs"], columns, strict=True):
            if si_factor(column.unit) != 1:
                base = column.unit[1:] if column.unit[1:] in FIFF_UNITS.values() else "V"
                channel["unit"] = next(code for code, unit in FIFF_UNITS.items() if unit == base)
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
    if column.role:
        return "stim" if column.role == "marker" or column.name == "Status" else "misc"
    if column.type in ("", "source"):  # as MNE does with EDF, microvolts of no known kind count as EEG
        return "eeg" if si_factor(column.unit) == 1e-6 and "v" in column.unit.lower() else "misc"
    return column.type


def write_fif(recording: Recording, path: Path) -> list[Column]:
    mne = import_extra("mne", "eeg", "writing FIF")
    extent, rate = measure(recording), recording.sample_rate
    numeric = [c for c in recording.columns if extent.ranges[c.name].is_numeric and not c.is_text]
    kept = [column for column in numeric if not column.rate and column.role != "empty"]
    columns = with_eeg_units(kept, [extent.ranges[column.name].spread for column in kept])
    factors = np.array([si_factor(column.unit) for column in columns])
    info = make_info(columns, rate, recording.mne_info)
    is_stim = np.array(info.get_channel_types()) == "stim"
    if recording.started and not info["meas_date"]:
        info.set_meas_date(recording.started.replace(tzinfo=UTC))
    # MNE asks for samples by position, while a recording gives them in order, so they wait in a file.
    with TemporaryFile(dir=path.parent) as spool:
        for piece in without_gaps(recording):
            table = recording.table(piece, columns) * factors
            table[:, is_stim] = np.nan_to_num(table[:, is_stim])
            is_padding = any(first <= piece.start < last for first, last in extent.gaps)
            spool.write(np.zeros_like(table) if is_padding else table)
        raw = _spooled_raw(spool, info, extent.runs[-1][1])
        notes = [(note.onset, note.duration, note.text) for note in recording.annotations]
        notes += [(first / rate, (last - first) / rate, SKIP) for first, last in extent.gaps]
        if notes:
            raw.set_annotations(mne.Annotations(*zip(*notes, strict=True)), verbose="error")
        raw.save(path, fmt="double", buffer_size_sec=piece_rows(len(columns)) / rate, verbose="error")
    return kept


def _spooled_raw(spool: IO[bytes], info: Any, rows: int) -> Any:
    """An `mne.io.Raw` that reads from the spool as it is saved. A `RawArray` would hold it all."""
    from mne.io import BaseRaw

    class Spooled(BaseRaw):
        def _read_segment_file(self, data: Any, picks: Any, _: int, start: int, stop: int, *__: Any) -> None:
            row_bytes = 8 * info["nchan"]
            spool.seek(start * row_bytes)
            data[:] = np.frombuffer(spool.read((stop - start) * row_bytes)).reshape(stop - start, -1).T[picks]

    return Spooled(info, last_samps=[rows - 1], filenames=[None], verbose="error")
