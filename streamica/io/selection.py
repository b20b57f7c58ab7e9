"""What to separate: the channels that --channels chooses, and the stream that --stream chooses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from streamica.errors import InputError
from streamica.io.recording import Column, columns_of
from streamica.io.roles import by_name
from streamica.records import StreamInfo
from streamica.records.channels import listed
from streamica.settings import MAX_CHANNELS

_NAMED_ROLES = ("time", "counter", "marker")  # name a column that has no name, so that it keeps its role


def choose_columns(
    source: str, columns: Sequence[Column], channels: Sequence[str] | None, has_roles: bool = False
) -> list[Column]:
    """Every column, with a name of its own and its final role. `source` is for messages."""
    named = _with_unique_names(columns if has_roles else by_name(columns))
    if channels:
        return _select(source, named, channels)
    if all(column.role for column in named):
        found = listed([f"{column.name} ({column.role})" for column in named])
        raise InputError(f"{source} has no signal to separate, only {found}. Pass --channels.")
    return named


def renamed(source: str, columns: Sequence[Column], names: Sequence[str], are_chosen: bool) -> list[Column]:
    """With `names` for the signals, and the types that those imply. Unless chosen, "Trigger" then passes."""
    signals = [column for column in columns if not column.role]
    if len(names) != len(signals):
        raise InputError(
            f"--names has {len(names)} names, but {source} has {len(signals)} channels to separate: "
            f"{listed([column.name for column in signals])}. Give one name for each, or pass --channels."
        )
    named = by_name([replace(column, name=name) for column, name in zip(signals, names, strict=True)])
    keeps_role = not are_chosen and not all(column.role for column in named)
    replacements = (column if keeps_role else replace(column, role="") for column in named)
    result = [column if column.role else next(replacements) for column in columns]
    name, uses = Counter(column.name for column in result).most_common(1)[0]
    if uses > 1:
        raise InputError(f"--names would give {source} two columns called {name!r}. Make each name differ.")
    return result


def with_names(info: StreamInfo, names: Sequence[str]) -> StreamInfo:
    """A stream whose signals are renamed, if there are `names`."""
    if not names:
        return info
    columns = renamed("the stream", by_name(columns_of(info)), names, are_chosen=True)
    return replace(info, channels=tuple(column.name for column in columns))


def carried(columns: Sequence[Column]) -> list[int]:
    """Which columns a stream keeps: its signals, and what passes through as numbers at their rate."""
    signals = [index for index, column in enumerate(columns) if not column.role]
    others = [
        index
        for index, column in enumerate(columns)
        if column.role not in ("", "not selected", "empty") and not (column.is_text or column.rate)
    ]
    return sorted(signals + others[: max(MAX_CHANNELS - len(signals), 0)])


def _with_unique_names(columns: Sequence[Column]) -> list[Column]:
    taken, seen = {column.name for column in columns}, set()
    unique = []
    for number, column in enumerate(columns, 1):
        name = stem = column.name or (column.role if column.role in _NAMED_ROLES else f"ch{number}")
        copy = 1
        while name in seen or (name != column.name and name in taken):
            copy += 1
            name = f"{stem} ({copy})"
        seen.add(name)
        unique.append(column if name == column.name else replace(column, name=name))
    return unique


def _select(source: str, columns: list[Column], channels: Sequence[str]) -> list[Column]:
    names = [column.name for column in columns]
    chosen: set[str] = set()
    for wanted in channels:
        matches = _matching(names, wanted)
        if not matches:
            raise InputError(f"{source} has no channel {wanted!r}. It has {listed(names)}.")
        chosen.update(matches)
    if texts := [column.name for column in columns if column.is_text and column.name in chosen]:
        raise InputError(f"{listed(texts)} in {source} holds text, not numbers. Leave it out of --channels.")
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


def choose_stream(
    path: Path, names: list[str], wanted: str | None, merits: Sequence[Any] = ()
) -> tuple[int, list[str]]:
    """The stream that is named or numbered, or else the one of most merit; and a note of the rest."""
    if not names:
        raise InputError(
            f"{path.name} holds no regularly sampled stream. Check that the device was recorded."
        )
    if wanted is None:
        found = [i for i in range(len(names)) if not merits or merits[i] == max(merits)]
    else:
        found = [i for i, name in enumerate(names) if wanted in (name, str(i + 1))]
    streams = ", ".join(f"{number} {name!r}" for number, name in enumerate(names, 1))
    if len(found) != 1:
        raise InputError(f"{path.name} holds the streams {streams}. Pass --stream with one name or number.")
    return found[0], [f"This is stream {found[0] + 1} of {streams}; --stream chooses."] * (len(names) > 1)
