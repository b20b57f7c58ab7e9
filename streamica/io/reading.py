"""Opening a recording of any format, and choosing the channels to separate."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from streamica.errors import InputError, StreamicaError
from streamica.io.formats.catalogue import RECORD, format_of, is_plain_folder, whole_of
from streamica.io.formats.edf.reader import open_edf
from streamica.io.formats.mne_reader import open_with_mne
from streamica.io.formats.npy import open_npy
from streamica.io.formats.sound import open_sound
from streamica.io.formats.wfdb_reader import open_wfdb
from streamica.io.formats.xdf import open_xdf
from streamica.io.record_reader import is_record, open_record
from streamica.io.recording import SKIP, Annotation, Column, Piece, Recording
from streamica.io.selection import choose_columns, renamed
from streamica.records.channels import listed


def open_recording(
    path: str | Path,
    channels: Sequence[str] | None = None,
    sample_rate: float | None = None,
    stream: str | None = None,
    names: Sequence[str] = (),
) -> Recording:
    """Open a file. `channels` and `sample_rate` override what it states or implies.

    Each of `channels` is a name, a pattern such as "EEG*", a column number from 1, or a range such as "2-9".
    `stream` chooses among the streams of an XDF file or a daemon's record. `names` replace those of the
    channels to separate.
    """
    path = Path(path)
    if sample_rate is not None and not 0 < sample_rate < math.inf:
        raise InputError(f"the sample rate must be above 0, not {sample_rate:g}.")
    with _naming_the_file(path):
        if is_plain_folder(path):
            raise InputError(f"{path} is a folder. Name a recording in it.")
        if path.stat().st_size == 0 and not path.is_dir():
            raise InputError(f"{path.name} is empty. Export or copy it again.")
        whole = whole_of(path)
        found = _open_format(whole or path, sample_rate, stream, bool(channels))
        if whole and not any(part.exists() and part.samefile(path) for part in found.companions):
            found = _open_format(path, sample_rate, stream, bool(channels))  # it only shares the name
    if found.expected_rows == 0:
        raise InputError(f"{path.name} holds no samples. Export or copy it again.")
    columns = choose_columns(path.name, found.columns, channels, found.has_roles)
    columns, own_rate = _at_one_rate(path, columns, chosen=bool(channels))
    old_names = [column.name for column in columns]
    if names:
        columns = renamed(path.name, columns, names, bool(channels))
    new_name = {old: column.name for old, column in zip(old_names, columns, strict=True)}
    stated_rate = own_rate or found.sample_rate
    if not (rate := sample_rate or stated_rate):
        raise InputError(f"{path.name} states no sample rate. Pass --sample-rate.")
    stretch = stated_rate / rate if stated_rate else 1.0  # annotations stay on their samples
    skips = [
        (round(note.onset * stretch * rate), round((note.onset + note.duration) * stretch * rate))
        for note in found.annotations
        if note.text == SKIP
    ]
    recording = replace(
        found,
        columns=tuple(_rated(column, own_rate, stretch) for column in columns),
        sample_rate=float(rate),
        notes=(*found.notes, *found.omissions),
        read=partial(_unpadded_pieces, found, sorted(skips)),
        annotations=tuple(
            Annotation(
                note.onset * stretch,
                note.duration * stretch,
                note.text,
                tuple(new_name.get(name, name) for name in note.channels),
            )
            for note in found.annotations
            if note.text != SKIP
        ),
    )
    recording.info  # noqa: B018  (refuses a stream past the limits now, rather than at first use)
    return recording


def _open_format(path: Path, sample_rate: float | None, stream: str | None, has_chosen: bool) -> Recording:
    format = RECORD if path.is_file() and is_record(path) else format_of(path)
    match format.family if format else "text":
        case "record":
            return open_record(path, stream)
        case "edf":
            return open_edf(path)
        case "mne":
            assert format
            return open_with_mne(path, format)
        case "sound":
            return open_sound(path)
        case "npy":
            return open_npy(path)
        case "wfdb":
            return open_wfdb(path)
        case "xdf":
            return open_xdf(path, stream)
        case _:
            from streamica.io.formats.text.reader import (
                open_text,  # pandas takes a third of a second to import
            )

            return open_text(path, sample_rate, has_chosen)


@contextmanager
def _naming_the_file(path: Path) -> Iterator[None]:
    """The formats' libraries raise errors of every type for a damaged file."""
    try:
        yield
    except StreamicaError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror or error}.") from error
    except Exception as error:
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise InputError(
            f"{path.name} is damaged, or not what its extension says: {reason}. If the program that made it "
            "opens it, export it again, best as EDF."
        ) from error


def _unpadded_pieces(found: Recording, skips: list[tuple[int, int]], recording: Recording) -> Iterator[Piece]:
    """The format's pieces, less the rows that only pad a gap."""
    with _naming_the_file(found.path):
        for piece in found.read(recording):
            start = piece.start
            for first, last in [*(s for s in skips if s[0] < piece.end), (piece.end, piece.end)]:
                if first > start:
                    yield piece.cut(start - piece.start, first - piece.start, start)
                start = max(start, last)


def _at_one_rate(path: Path, columns: list[Column], chosen: bool) -> tuple[list[Column], float | None]:
    """Unless the user chose the channels, those at the rate that most share are separated."""
    signals = [column for column in columns if not column.role]
    rates = Counter(column.rate for column in signals)
    rate, count = rates.most_common(1)[0]
    if len(rates) > 1 and (chosen or 2 * count <= len(signals)):
        groups = "; ".join(f"{listed([c.name for c in signals if c.rate == r])} at {r:g} Hz" for r in rates)
        raise InputError(f"{path.name} mixes sample rates: {groups}. Pass --channels with those of one rate.")
    return [c if c.role or c.rate == rate else replace(c, role="other rate") for c in columns], rate


def _rated(column: Column, common_rate: float | None, stretch: float) -> Column:
    """From here on, only a column that differs from the signals has a rate."""
    if column.rate is None:
        return column
    return replace(column, rate=None if column.rate == common_rate else column.rate / stretch)
