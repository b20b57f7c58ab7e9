"""Write `--record`: every sample once, with the models that applied, however often the daemon is killed."""

import contextlib
import hashlib
import io
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from streamica import wire
from streamica.errors import InputError
from streamica.io import entries
from streamica.io.record_reader import BOOKMARK, FIRST_ENTRY, HEADING, check_heading
from streamica.records import Block, Event, Model, StreamInfo

_SUMMARY_EVERY_BYTES = 16 * 2**20  # a restart reads at most about this much, however long the record
_ENDED_TAKES_KEPT = 4096
_SYNC_EVERY_S = 1.0


@dataclass
class _Take:
    number: int
    identity: bytes  # a digest of the stream's description and origin
    end: int = 0  # the index after the last sample
    info: StreamInfo | None = None  # None once the stream has left
    described: bool = False
    unwritten_model: bytes = b""  # the entry of the model in force, which must precede its samples
    failing: bool = False
    lost_samples: int = 0  # since it began to fail


class Recorder:
    """Appends to a record. What a call wrote outlasts a kill at once, and a power cut within a second."""

    def __init__(self, path: Path) -> None:
        self.lost_samples = 0
        self._path = path
        self._takes: dict[str, _Take] = {}  # each name's latest, least recent first
        self._last_number = 0
        self._sync_error: OSError | None = None
        with contextlib.ExitStack() as on_failure:
            try:
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666)
                self._file = on_failure.enter_context(io.FileIO(descriptor, "r+"))
                if not entries.try_lock(self._file):
                    raise InputError(f"another daemon records to {path}. Stop it, or name another file.")
                self._size = self._summarised_size = self._recover()
            except OSError as error:
                raise InputError(f"cannot record to {path}: {error.strerror}. Name another file.") from error
            on_failure.pop_all()
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, name="recorder", daemon=True)
        self._syncer.start()

    @property
    def failing(self) -> bool:
        """Whether some open stream's latest samples could not be recorded."""
        return any(take.failing for take in self._takes.values() if take.info)

    def begin(self, info: StreamInfo, origin: str) -> int:
        """Continue the stream's take if `origin` made that too, or start one. Returns its next index."""
        identity = hashlib.sha256(entries.pack("take", {"info": info, "origin": origin})).digest()[:16]
        take = self._takes.pop(info.name, None)
        if take is None or take.identity != identity:
            self._last_number += 1
            take = _Take(self._last_number, identity)
        take.info = info
        self._takes[info.name] = take
        return take.end

    def end(self, name: str) -> None:
        self._takes[name].info = None
        ended = [name for name, take in self._takes.items() if take.info is None]
        for name in ended[:-_ENDED_TAKES_KEPT]:
            del self._takes[name]

    def write_block(self, name: str, block: Block) -> list[Event]:
        """A full disk is no error. Events mark where the stream's record fails, and where it goes on."""
        take = self._takes[name]
        block = block.since(take.end)
        if not len(block.samples):
            return []
        error = self._append(take, entries.pack("block", wire.block_fields(block, take.end), take.number))
        take.end = block.end
        if error:
            self.lost_samples += len(block.samples)
            take.lost_samples += len(block.samples)
        elif self._size - self._summarised_size >= _SUMMARY_EVERY_BYTES:
            self._summarise()
        return self._changes(take, block.start, error or self._sync_error)

    def write_model(self, name: str, model: Model, first_sample: int, removed: Iterable[int]) -> None:
        take, fields = self._takes[name], model.published()
        fields |= {"first_sample": first_sample, "removed": [*removed]}
        take.unwritten_model = entries.pack("model", fields, take.number)
        self._append(take, b"")

    def write_event(self, name: str, event: Event) -> None:
        take = self._takes[name]
        self._append(take, entries.pack("event", wire.fields_of(event), take.number))

    def close(self) -> None:
        self._closing.set()
        self._syncer.join()
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _changes(self, take: _Take, sample: int, error: OSError | None) -> list[Event]:
        was_failing, take.failing = take.failing, error is not None
        if error and not was_failing:
            message = f"cannot record to {self._path}: {error.strerror}. Separation goes on."
            return [Event("record_failed", sample, message)]
        if was_failing and not error:
            lost, take.lost_samples = take.lost_samples, 0
            loss = f"{lost} samples could not be written" if lost else "some samples may not have been kept"
            return [Event("record_restored", sample, f"recording again; {loss}")]
        return []

    def _append(self, take: _Take, entry: bytes) -> OSError | None:
        """Write the entry and whatever must precede it, wholly or not at all."""
        content = take.unwritten_model + entry
        if not take.described:
            description = {"info": take.info, "identity": take.identity}
            content = entries.pack("take", description, take.number) + content
        try:
            self._write(content)
        except OSError as error:
            return error
        take.described, take.unwritten_model = True, b""
        return None

    def _write(self, content: bytes) -> None:
        rest = memoryview(content)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            self._file.seek(self._size)
            self._file.truncate()
            raise
        self._size += len(content)

    def _summarise(self) -> None:
        offset = self._summarised_size = self._size
        takes = {name: (take.number, take.identity, take.end) for name, take in self._takes.items()}
        with contextlib.suppress(OSError):  # the next start then reads from an older summary
            self._write(entries.pack("summary", {"takes": takes, "last_number": self._last_number}))
            self._file.seek(len(HEADING))
            self._file.write(BOOKMARK.pack(offset))
        self._file.seek(self._size)
        for take in self._takes.values():
            take.described = False  # repeated, so that damage to one description cannot cost a whole take

    def _recover(self) -> int:
        """Find each take's end, and cut off a half-written entry. Returns the file's size."""
        if not self._file.seek(0, os.SEEK_END):
            self._file.write(HEADING + BOOKMARK.pack(FIRST_ENTRY))
        check_heading(self._file, self._path)
        (size,) = BOOKMARK.unpack(self._file.read(BOOKMARK.size).ljust(BOOKMARK.size))
        first = next(entries.scan(self._file, size), None)
        if first is None or first.kind != "summary":
            size = FIRST_ENTRY
        last_blocks: dict[int, entries.Entry] = {}
        for entry in entries.scan(self._file, size):
            size = entry.end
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
        self._file.seek(size)
        return self._file.truncate()

    def _keep_synced(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_SYNC_EVERY_S)
            try:
                os.fsync(self._file.fileno())
                self._sync_error = None
            except OSError as error:  # a network file system may take the writes, and be found full only now
                self._sync_error = error
