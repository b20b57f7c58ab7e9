"""Read what `--record` wrote. A record holds takes: one for each run of each stream."""

import logging
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from streamica import wire
from streamica.errors import InputError
from streamica.io import entries
from streamica.io.recording import Piece, Recording, columns_of, piece_rows, reblock
from streamica.io.selection import choose_stream
from streamica.records import Block, Event, Model, StreamInfo

_MAGIC = b"streamica record "
HEADING = _MAGIC + b"1\n"
BOOKMARK = struct.Struct("<Q")  # follows the heading: the offset of the writer's latest summary
FIRST_ENTRY = len(HEADING) + BOOKMARK.size

_log = logging.getLogger(__name__)


class AppliedModel(NamedTuple):
    """From `first_sample` on, `model` was in force and the components `removed` were taken out."""

    first_sample: int
    model: Model
    removed: tuple[int, ...]


@dataclass
class Take:
    """One run of sample indices. `label` is the stream's name, with "#2" for its second take."""

    path: Path
    number: int
    label: str
    info: StreamInfo
    span: tuple[int, int]  # the part of the file that holds it
    samples: int = 0

    def blocks(self) -> Iterator[Block]:
        return (wire.read_block(fields)[0] for fields in self._messages("block"))

    def models(self) -> Iterator[AppliedModel]:
        for fields in self._messages("model"):
            yield AppliedModel(
                fields["first_sample"], wire.read_record(fields, Model), tuple(fields["removed"])
            )

    def events(self) -> Iterator[Event]:
        return (wire.read_record(fields, Event) for fields in self._messages("event"))

    def _messages(self, kind: str) -> Iterator[wire.Fields]:
        with self.path.open("rb") as file:
            for entry in entries.scan(file, self.span[0]):
                if entry.end > self.span[1]:
                    return
                if entry.tag == self.number and entry.kind == kind:
                    yield entry.fields


def is_record(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def check_heading(file: IO[bytes], path: Path) -> None:
    file.seek(0)
    heading = file.read(len(HEADING))
    if not heading.startswith(_MAGIC):
        raise InputError(f"{path} is not a streamica record. Name another file.")
    if heading != HEADING:
        raise InputError(
            f"{path} is a record in another release's format. Use that release, or another file."
        )


def read_takes(path: Path) -> list[Take]:
    """The takes that hold samples, as they are now: the daemon may still be writing."""
    takes: dict[int, Take] = {}
    runs: Counter[str] = Counter()
    damaged, expected = 0, FIRST_ENTRY
    with path.open("rb") as file:
        check_heading(file, path)
        for entry in entries.scan(file, FIRST_ENTRY):
            damaged += entry.start - expected
            expected = entry.end
            if entry.kind == "take" and entry.tag not in takes:
                info = wire.read(entry.fields, "info", StreamInfo)
                runs[info.name] += 1
                label = info.name if runs[info.name] == 1 else f"{info.name}#{runs[info.name]}"
                takes[entry.tag] = Take(path, entry.tag, label, info, (entry.start, entry.end))
            elif take := takes.get(entry.tag):
                take.span = (take.span[0], entry.end)
                if entry.kind == "block":
                    take.samples += entry.fields["samples"]["shape"][0]
    if damaged:
        _log.warning("%s has %d damaged bytes; the samples there are read as gaps", path, damaged)
    return [take for take in takes.values() if take.samples]


def open_record(path: Path, wanted: str | None) -> Recording:
    """One take as a recording, counted from its first sample."""
    takes = read_takes(path)
    index, notes = choose_stream(path, [take.label for take in takes], wanted)
    take = takes[index]

    def pieces(recording: Recording) -> Iterator[Piece]:
        origin = next(take.blocks()).start
        for block in reblock(take.blocks(), piece_rows(len(recording.columns))):
            yield recording.piece_of(block.start - origin, block.samples)

    return Recording(
        path, columns_of(take.info), take.info.sample_rate, pieces, take.samples, notes=tuple(notes)
    )
