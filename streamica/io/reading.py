"""Opening a recording of any format, and choosing the channels to separate."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from streamica.errors import InputError, StreamicaError
from streamica.io import roles
from streamica.io.arrays import open_npy, open_sound
from streamica.io.edf import open_edf
from streamica.io.mne_formats import open_with_mne
from streamica.io.multistream import open_xdf
from streamica.io.recording import SKIP, Column, Piece, Recording


def open_recording(
    path: str | Path,
    channels: Sequence[str] | None = None,
    sample_rate: float | None = None,
    stream: str | None = None,
) -> Recording:
    """Open a file. `channels` and `sample_rate` override what it states or implies.

    Each of `channels` is a name, a pattern such as "EEG*", a column number from 1, or a range such as "2-9".
    `stream` chooses among the streams of an XDF file or a daemon's record.
    """
    path = Path(path)
    if sample_rate is not None and not 0 < sample_rate < math.inf:
        raise InputError(f"the sample rate must be above 0, not {sample_rate:g}.")
    with _naming_the_file(path):
        if path.stat().st_size == 0:
            raise InputError(f"{path.name} is empty. Export or copy it again.")
        found = _open_format(path, sample_rate, stream)
    if found.expected_rows == 0:
        raise InputError(f"{path.name} holds no samples. Export or copy it again.")
    columns = _with_unique_names(found.columns)
    columns = _select(path, columns, channels) if channels else columns
    columns, own_rate = _at_one_rate(path, columns, chosen=bool(channels))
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
        columns=tuple(
            replace(c, rate=None if c.rate in (None, own_rate) else c.rate / stretch) for c in columns
        ),
        sample_rate=float(rate),
        read=partial(_checked_pieces, found, sorted(skips)),
        annotations=tuple(
            replace(note, onset=note.onset * stretch, duration=note.duration * stretch)
            for note in found.annotations
            if note.text != SKIP
        ),
    )
    recording.info  # noqa: B018  (refuses a stream past the limits now, rather than at first use)
    return recording


def _open_format(path: Path, sample_rate: float | None, stream: str | None) -> Recording:
    match path.name.lower().removesuffix(".gz").rpartition(".")[2]:
        case "edf" | "bdf" | "rec":
            found = open_edf(path)
        case "vhdr" | "set" | "fif":
            found = open_with_mne(path)
        case "wav" | "flac" | "w64" | "rf64" | "aiff":
            found = open_sound(path)
        case "npy":
            found = open_npy(path)
        case "xdf" | "xdfz":
            found = open_xdf(path, stream)
        case _:
            from streamica.io.text import open_text  # pandas takes a third of a second to import

            return open_text(path, sample_rate)
    return replace(found, columns=tuple(roles.by_name(found.columns)))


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
        raise InputError(f"{path.name} is damaged, or not what its extension says: {reason}.") from error


def _checked_pieces(found: Recording, skips: list[tuple[int, int]], recording: Recording) -> Iterator[Piece]:
    """The format's pieces, less the rows that only pad a gap."""
    with _naming_the_file(found.path):
        for piece in found.read(recording):
            start = piece.start
            for first, last in [*(s for s in skips if s[0] < piece.end), (piece.end, piece.end)]:
                if first > start:
                    yield piece.cut(start - piece.start, first - piece.start, start)
                start = max(start, last)


def _with_unique_names(columns: Sequence[Column]) -> list[Column]:
    taken, seen = {column.name for column in columns}, set()
    unique = []
    for number, column in enumerate(columns, 1):
        name = stem = column.name or (column.role if column.role in ("time", "counter") else f"ch{number}")
        copy = 1
        while name in seen or (name != column.name and name in taken):
            copy += 1
            name = f"{stem} ({copy})"
        seen.add(name)
        unique.append(replace(column, name=name))
    return unique


def _select(path: Path, columns: list[Column], channels: Sequence[str]) -> list[Column]:
    names = [column.name for column in columns]
    chosen: set[str] = set()
    for wanted in channels:
        matches = _matching(names, wanted)
        if not matches:
            raise InputError(f"{path.name} has no channel {wanted!r}. It has {_listed(names)}.")
        chosen.update(matches)
    if texts := [column.name for column in columns if column.is_text and column.name in chosen]:
        raise InputError(
            f"{_listed(texts)} in {path.name} holds text, not numbers. Leave it out of --channels."
        )
    return [replace(c, role="" if c.name in chosen else c.role or "not selected") for c in columns]


def _matching(names: list[str], wanted: str) -> list[str]:
    if wanted in names:
        return [wanted]
    loose = wanted.strip(". ").lower()
    if matches := [name for name in names if fnmatchcase(name.strip(". ").lower(), loose)]:
        return matches
    first, _, last = wanted.partition("-")
    last = last or first
    if first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= len(names):
        return names[int(first) - 1 : int(last)]
    return []


def _at_one_rate(path: Path, columns: list[Column], chosen: bool) -> tuple[list[Column], float | None]:
    """Unless the user chose the channels, those at the rate that most share are separated."""
    signals = [column for column in columns if not column.role]
    if not signals:
        found = _listed([f"{column.name} ({column.role})" for column in columns])
        raise InputError(f"{path.name} has no signal to separate, only {found}. Pass --channels.")
    rates = Counter(column.rate for column in signals)
    rate, count = rates.most_common(1)[0]
    if len(rates) > 1 and (chosen or 2 * count <= len(signals)):
        groups = "; ".join(f"{_listed([c.name for c in signals if c.rate == r])} at {r:g} Hz" for r in rates)
        raise InputError(f"{path.name} mixes sample rates: {groups}. Pass --channels with those of one rate.")
    return [c if c.role or c.rate == rate else replace(c, role="other rate") for c in columns], rate


def _listed(names: Sequence[str], most: int = 40) -> str:
    return ", ".join(map(repr, names[:most])) + (
        f" and {len(names) - most} more" if len(names) > most else ""
    )
