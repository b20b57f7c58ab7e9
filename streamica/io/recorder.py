"""Write `--record`: every sample once, with the models that applied, however often the daemon is killed."""

import contextlib
import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from streamica import wire
from streamica.errors import InputError, StreamicaError
from streamica.io import entries
from streamica.io.record_file import RecordFile, latest_entries
from streamica.io.record_parts import finished_parts, next_part
from streamica.io.record_reader import FIRST_ENTRY
from streamica.records import Block, Event, Marker, Model, StreamInfo

_FEWEST_PARTS = 8  # so that deleting the oldest leaves most of what the limit allows
_SUMMARY_EVERY_BYTES = 16 * 2**20  # a restart reads at most about this much, however long the record
_SECTOR_BYTES = 4096
_ENDED_TAKES_KEPT = 4096


class RecordError(StreamicaError):
    """Samples were not written."""


@dataclass
class _Take:
    number: int
    identity: bytes  # a digest of the stream's description and origin
    end: int = 0  # the index after the last sample
    description: bytes = b""  # as an entry; empty once the stream has left
    model: bytes = b""  # the entry of the model in force, which must precede its samples in each part
    model_is_written: bool = True
    describe_at: int = 0  # the offset from which the description is due again
    spacing: int = _SECTOR_BYTES


class Recorder:
    """Appends to a record. What a call wrote outlasts a kill at once, and a power cut within a second.

    A file that reaches `part_bytes` is renamed, and another begun. With `most_bytes`, the oldest go.
    """

    def __init__(self, path: Path, part_bytes: float = math.inf, most_bytes: int | None = None) -> None:
        self.trouble = ""  # why the last write failed, until one as large has succeeded
        self.lost_files = 0
        self._path, self._most_bytes = path, most_bytes
        self._part_bytes = min(part_bytes, most_bytes // _FEWEST_PARTS) if most_bytes else part_bytes
        self._takes: dict[str, _Take] = {}  # each name's latest, least recent first
        self._last_number = self._refused_bytes = 0
        self._preamble_bytes = FIRST_ENTRY  # the heading and first summary, which alone do not fill a part
        self._events: list[Event] = []
        try:
            file = RecordFile(path)
            self._recover(path if file.size > FIRST_ENTRY else [path, *finished_parts(path)][-1])
        except OSError as error:
            raise InputError(f"cannot record to {path}: {error.strerror}. Name another file.") from error
        self._file: RecordFile | None = file
        self._summary_due = 0 if file.size == FIRST_ENTRY else file.size + _SUMMARY_EVERY_BYTES

    def begin(self, info: StreamInfo, origin: str) -> int:
        """Continue the stream's take if `origin` made that too, or start one. Returns its next index."""
        known_by = {"info": wire.fields_of(info, without="positions"), "origin": origin}
        identity = hashlib.sha256(entries.pack("take", known_by)).digest()[:16]
        take = self._takes.pop(info.name, None)
        if take is None or take.identity != identity:
            self._last_number += 1
            take = _Take(self._last_number, identity)
        take.description = entries.pack("take", {"info": info, "identity": identity}, take.number)
        self._takes[info.name] = take
        return take.end

    def end(self, name: str) -> None:
        take = self._takes[name]
        take.describe_at = 0
        with contextlib.suppress(RecordError):
            self._append(take, b"")
        self._takes[name] = _Take(take.number, take.identity, take.end)
        ended = [name for name, take in self._takes.items() if not take.description]
        for name in ended[:-_ENDED_TAKES_KEPT]:
            del self._takes[name]

    def write_block(self, name: str, block: Block) -> None:
        """After a `RecordError`, none of the block is written. It may be tried again, or left as a gap."""
        take = self._takes[name]
        block = block.since(take.end)
        if len(block.samples):
            self._append(take, entries.pack("block", wire.block_fields(block, take.end), take.number))
            take.end = block.end

    def write_markers(self, name: str, markers: tuple[Marker, ...], batch: str) -> None:
        """Markers that no block carries. A batch that is written twice is read once."""
        take = self._takes[name]
        self._append(take, entries.pack("markers", {"markers": markers, "batch": batch}, take.number))

    def write_model(self, name: str, model: Model, first_sample: int, removed: Iterable[int]) -> None:
        take, fields = self._takes[name], model.published()
        fields |= {"first_sample": first_sample, "removed": [*removed]}
        take.model, take.model_is_written = entries.pack("model", fields, take.number), False
        with contextlib.suppress(RecordError):  # it goes with the next samples
            self._append(take, b"")

    def write_event(self, name: str, event: Event) -> None:
        take = self._takes[name]
        with contextlib.suppress(RecordError):
            self._append(take, entries.pack("event", wire.fields_of(event), take.number))

    def check(self) -> list[Event]:
        """Look at the file though nothing is being written. Returns what became of it since the last call."""
        with contextlib.suppress(RecordError), self._writing() as file:
            if self.trouble:
                file.try_room(self._refused_bytes)
                self.trouble, self._refused_bytes = "", 0
        events, self._events = self._events, []
        return events

    def finish(self) -> None:
        """Close, and raise unless all that was written is on disk."""
        self.check()
        with self._writing() as file:
            self.close()
            if file.sync_error:
                raise file.sync_error
        if self.lost_files:
            raise RecordError(f"{self._path} was deleted or overwritten while it was written. Record again.")

    def close(self) -> None:
        if file := self._file:
            self._file = None
            file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _append(self, take: _Take, entry: bytes) -> None:
        """Write the entry and whatever must precede it, wholly or not at all."""
        with self._writing() as file:
            describes = file.size >= take.describe_at
            content = take.description * describes + take.model * (not take.model_is_written) + entry
            try:
                file.append(content)
            except OSError:
                self._refused_bytes = max(self._refused_bytes, len(content))
                raise
        take.model_is_written = True
        if describes:  # at growing distances, so that no one stretch of damage holds every copy
            take.describe_at = file.size + take.spacing
            take.spacing = min(16 * take.spacing, _SUMMARY_EVERY_BYTES)
        if len(content) >= self._refused_bytes:
            self.trouble, self._refused_bytes = "", 0

    @contextlib.contextmanager
    def _writing(self) -> Iterator[RecordFile]:
        """The file to write to now. Whatever fails in or before the block becomes a `RecordError`."""
        try:
            yield self._current_file()
        except (OSError, InputError) as error:
            reason = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            self.trouble = f"cannot record to {self._path}: {reason}"
            raise RecordError(self.trouble) from error

    def _current_file(self) -> RecordFile:
        if self._file and (fate := self._file.fate()):
            self.close()
            self.lost_files += fate != "moved"
            kind = "record_moved" if fate == "moved" else "record_deleted"
            self._events.append(Event(kind, 0, f"{self._path} was {fate}; recording goes on in a new file"))
        if self._file and self._file.sync_error:
            raise self._file.sync_error
        if self._file and self._file.size > max(self._part_bytes, self._preamble_bytes):
            self.close()
        file = self._file or self._begin_part()
        if file.size >= self._summary_due:
            self._summarise(file)
        return file

    def _begin_part(self) -> RecordFile:
        """A record that stands at the path is kept as a part. Any other file is left alone."""
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = RecordFile(self._path)
        if file.size > FIRST_ENTRY:
            file.close()
            self._prune(room=file.size + self._part_bytes)
            self._path.rename(next_part(self._path))
            file = RecordFile(self._path)
        self._file, self._summary_due = file, 0
        for take in self._takes.values():  # so that each part can be read alone
            take.describe_at, take.spacing, take.model_is_written = 0, _SECTOR_BYTES, False
        return file

    def _prune(self, room: float) -> None:
        """Delete the oldest parts until `room` is left under the limit."""
        if not self._most_bytes:
            return
        sizes = {part: part.stat().st_size for part in finished_parts(self._path)}
        for part in list(sizes):
            if sum(sizes.values()) + room > self._most_bytes:
                part.unlink()
                del sizes[part]
                self._events.append(Event("record_pruned", 0, f"{part} was deleted to keep to record_limit"))

    def _summarise(self, file: RecordFile) -> None:
        is_first = file.size == FIRST_ENTRY
        takes = {name: (take.number, take.identity, take.end) for name, take in self._takes.items()}
        if takes:
            file.append_summary(entries.pack("summary", {"takes": takes, "last_number": self._last_number}))
        self._summary_due = file.size + _SUMMARY_EVERY_BYTES
        if is_first:
            self._preamble_bytes = file.size

    def _recover(self, path: Path) -> None:
        """Find each take's end."""
        last_blocks: dict[int, entries.Entry] = {}
        with path.open("rb") as file:
            for entry in latest_entries(file, path):
                self._last_number = max(self._last_number, entry.tag)
                if entry.kind == "block":
                    last_blocks[entry.tag] = entry
                elif entry.kind == "summary":
                    summary = entry.fields
                    self._last_number = summary["last_number"]
                    self._takes = {name: _Take(*values) for name, values in summary["takes"].items()}
                    last_blocks.clear()
                elif entry.kind == "take":
                    fields = entry.fields
                    name = fields["info"]["name"]
                    if name not in self._takes or self._takes[name].number != entry.tag:
                        self._takes[name] = _Take(entry.tag, fields["identity"])
        for take in self._takes.values():
            if take.number in last_blocks:
                take.end = wire.read_block(last_blocks[take.number].fields)[0].end
