"""What the user asks of a live source or sink."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from streamica.errors import InputError
from streamica.io.recording import Column, info_of
from streamica.io.selection import carried, choose_columns, renamed
from streamica.records import Block, StreamInfo

Source = tuple[StreamInfo, Iterator[Block]]


@dataclass(frozen=True)
class Request:
    """The flags that describe a source. It ends once `stop` is set, and tells `skip` of each bad item."""

    channels: Sequence[str] = ()
    names: Sequence[str] = ()
    sample_rate: float | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    skip: Callable[[str], object] = lambda reason: None

    def choose(
        self, source: str, columns: Sequence[Column], sample_rate: float, has_roles: bool = False
    ) -> tuple[StreamInfo, list[int]]:
        """The stream that the flags make of named columns, as of a file's, and which of them it holds."""
        columns = choose_columns(source, columns, self.channels, has_roles)
        if self.names:
            columns = renamed(source, columns, self.names, bool(self.channels))
        kept = carried(columns)
        return info_of([columns[index] for index in kept], self.sample_rate or sample_rate), kept


def split_options(address: str, what: str, defaults: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """`PLACE?KEY=VALUE&...` as the place, and a value for each key of `defaults`."""
    place, _, query = address.partition("?")
    given = dict(parse_qsl(query, keep_blank_values=True))
    if unknown := [name for name in given if name not in defaults]:
        raise InputError(f"{what} has no option {unknown[0]!r}. It has {', '.join(defaults)}.")
    return place, {**defaults, **given}


def check_choice(what: str, option: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise InputError(f"{what} has no {option} {value!r}. It has {', '.join(choices)}.")
    return value
