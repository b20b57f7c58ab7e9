"""Read what `--record` wrote. A record holds takes: one for each run of each stream."""

import logging
import os
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path
from typing import IO, NamedTuple

from streamica import wire
from streamica.errors import InputError
from streamica.io import entries
from streamica.io.record_parts import finished_parts
from streamica.io.recording import (
    MARKERS_OUTSIDE,
    Annotation,
    Piece,
    Recording,
    columns_of,
    piece_rows,
    reblock,
)
from streamica.io.selection import choose_stream
from streamica.records import Block, Event, Marker, Model, StreamInfo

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
class _Stretch:
    """Where one part of a record holds one take."""

    path: Path
    state: os.stat_result
    number: int
    start: int
    end: int
    damage_before: tuple[int, int]  # the last damaged span, where a lost description would have been
    samples: int = 0
    last_index: int = 0  # after its last sample
    description: wire.Fields | None = None
    markers: dict[int | str, tuple[Marker, ...]] = field(default_factory=dict)  # by block start, or by batch


@dataclass
class Take:
    """One run of sample indices. `label` is the stream's name, with "#2" for its second take."""

    path: Path
    number: int
    label: str
    info: StreamInfo
    samples: int = 0
    _stretches: list[_Stretch] = field(default_factory=list, repr=False)

    @property
    def end(self) -> int:
        """The index after its last sample."""
        return max(stretch.last_index for stretch in self._stretches)

    def blocks(self) -> Iterator[Block]:
        return (wire.read_block(fields)[0] for fields in self._messages("block"))

    def models(self) -> Iterator[AppliedModel]:
        for fields, _ in groupby(self._messages("model")):  # each part repeats the model in force
            yield AppliedModel(
                fields["first_sample"], wire.read_record(fields, Model), tuple(fields["removed"])
            )

    def events(self) -> Iterator[Event]:
        return (wire.read_record(fields, Event) for fields in self._messages("event"))

    def markers(self) -> list[Marker]:
        """In the order of their samples."""
        batches = {key: batch for stretch in self._stretches for key, batch in stretch.markers.items()}
        return sorted(chain(*batches.values()), key=lambda marker: marker.sample)

    def _messages(self, kind: str) -> Iterator[wire.Fields]:
        for stretch in self._stretches:
            with self._open(stretch) as file:
                for entry in entries.scan(file, stretch.start):
                    if entry.end > stretch.end:
                        break
                    if entry.tag == self.number and entry.kind == kind:
                        yield entry.fields

    def _open(self, stretch: _Stretch) -> IO[bytes]:
        """The daemon may have finished and renamed the part since it was listed."""
        for path in [stretch.path, *reversed(finished_parts(self.path))]:
            with suppress(FileNotFoundError):
                file = path.open("rb")
                if os.path.samestat(os.fstat(file.fileno()), stretch.state):
                    return file
                file.close()
        raise InputError(f"{stretch.path} was moved or deleted while it was being read. Read it again.")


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
    """The takes that hold samples, in `path` and its earlier parts. The daemon may still be writing."""
    takes: dict[tuple[int, bytes], Take] = {}
    runs: Counter[str] = Counter()
    for stretch in _stretches(Path(path)):
        if not stretch.description:
            if stretch.samples:
                _log.warning(
                    "%s has %d samples whose description is damaged; they are left out",
                    stretch.path,
                    stretch.samples,
                )
            continue
        key = stretch.number, stretch.description["identity"]
        if key not in takes:
            info = wire.read(stretch.description, "info", StreamInfo)
            runs[info.name] += 1
            label = info.name if runs[info.name] == 1 else f"{info.name}#{runs[info.name]}"
            takes[key] = Take(Path(path), stretch.number, label, info)
        takes[key]._stretches.append(stretch)
        takes[key].samples += stretch.samples
    return [take for take in takes.values() if take.samples]


def _stretches(path: Path) -> Iterator[_Stretch]:
    with path.open("rb") as newest:  # first: if it is renamed meanwhile, the list below has it
        state = os.fstat(newest.fileno())
        for part in finished_parts(path):
            with suppress(FileNotFoundError), part.open("rb") as file:  # the oldest may be deleted
                if os.path.samestat(os.fstat(file.fileno()), state):
                    break
                yield from _stretches_in(file, part)
        yield from _stretches_in(newest, path)


def _stretches_in(file: IO[bytes], path: Path) -> list[_Stretch]:
    check_heading(file, path)
    state = os.fstat(file.fileno())
    found: dict[int, _Stretch] = {}
    damaged, expected, damage = 0, FIRST_ENTRY, (0, 0)
    for entry in entries.scan(file, FIRST_ENTRY):
        if entry.start > expected:
            damaged, damage = damaged + entry.start - expected, (expected, entry.start)
        expected = entry.end
        if entry.tag not in found:
            found[entry.tag] = _Stretch(path, state, entry.tag, entry.start, entry.end, damage)
        stretch = found[entry.tag]
        stretch.end = entry.end
        if entry.kind == "block":
            fields = entry.fields
            stretch.samples += fields["samples"]["shape"][0]
            stretch.last_index = fields["start"] + fields["samples"]["shape"][0]
            if "markers" in fields:
                stretch.markers[fields["start"]] = wire.read_markers(fields)
        elif entry.kind == "markers":
            stretch.markers[entry.fields["batch"]] = wire.read_markers(entry.fields)
        elif entry.kind == "take":
            stretch.description = entry.fields
    for stretch in found.values():
        if stretch.samples and not stretch.description:  # a short take may have had only the one
            mended = entries.mend(file, *stretch.damage_before)
            if mended and (mended.kind, mended.tag) == ("take", stretch.number):
                stretch.description = mended.fields
    if damaged:
        _log.warning("%s has %d damaged bytes; any samples there are read as gaps", path, damaged)
    return list(found.values())


def open_record(path: Path, wanted: str | None) -> Recording:
    """One take as a recording, counted from its first sample, with its markers as annotations."""
    takes = read_takes(path)
    index, notes = choose_stream(path, [take.label for take in takes], wanted)
    take = takes[index]
    origin, rate, markers = next(take.blocks()).start, take.info.sample_rate, take.markers()
    annotations = tuple(
        Annotation((marker.sample - origin) / rate, marker.duration, marker.text, marker.channels)
        for marker in markers
        if origin <= marker.sample <= take.end
    )
    outside = len(markers) - len(annotations)

    def pieces(recording: Recording) -> Iterator[Piece]:
        for block in reblock(take.blocks(), piece_rows(len(recording.columns))):
            yield recording.piece_of(block.start - origin, block.samples)

    return Recording(
        path,
        columns_of(take.info),
        rate,
        pieces,
        take.samples,
        annotations,
        tuple(notes),
        omissions=[MARKERS_OUTSIDE.format(outside)] * bool(outside),
    )
