"""The part of a record that is being written: whole entries or nothing, and on disk within a second."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from streamica.errors import InputError
from streamica.io import entries, private
from streamica.io.record_reader import BOOKMARK, FIRST_ENTRY, HEADING, check_heading

_SYNC_EVERY_S = 1.0


class RecordFile:
    """Opens or makes the file, and cuts off a half-written last entry."""

    def __init__(self, path: Path) -> None:
        self.size = FIRST_ENTRY
        self.sync_error: OSError | None = None
        self._path = path
        with contextlib.ExitStack() as on_failure:
            self._file = on_failure.enter_context(private.open_private(path))
            self._identity = os.fstat(self._file.fileno())
            if not private.try_lock(self._file):
                raise InputError(f"another daemon records to {path}. Stop it, or name another file.")
            if not self._file.seek(0, os.SEEK_END):
                self.size = 0
                self.append(HEADING + BOOKMARK.pack(FIRST_ENTRY))
            for entry in latest_entries(self._file, path):
                self.size = entry.end
            self._cut()
            private.make_private(path)
            on_failure.pop_all()
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, name="recorder", daemon=True)
        self._syncer.start()

    def fate(self) -> str:
        """What another program has done to the file, if anything: "moved", "deleted" or "overwritten"."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # one call, since each block pays it
            if os.path.samestat(state := self._path.stat(), self._identity):
                return "" if state.st_size == self.size else "overwritten"
        return "moved" if os.fstat(self._file.fileno()).st_nlink else "deleted"

    def append(self, content: bytes) -> None:
        rest = memoryview(content)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            self._cut()
            raise
        self.size += len(content)

    def append_summary(self, summary: bytes) -> None:
        """A restart reads from here on."""
        offset = self.size
        self.append(summary)
        try:
            self._file.seek(len(HEADING))
            self._file.write(BOOKMARK.pack(offset))
        finally:
            self._file.seek(self.size)

    def try_room(self, size: int) -> None:
        """Raises unless that many bytes could be appended."""
        self.append(bytes(size))
        self.size -= size
        self._cut()

    def close(self) -> None:
        self._closing.set()
        self._syncer.join()
        self._file.close()

    def _cut(self) -> None:
        self._file.seek(self.size)
        self._file.truncate()

    def _keep_synced(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_SYNC_EVERY_S)
            try:
                os.fsync(self._file.fileno())
                self.sync_error = None
            except OSError as error:  # a network file system may take the writes, and be found full only now
                self.sync_error = error


def latest_entries(file: IO[bytes], path: Path) -> Iterator[entries.Entry]:
    """The entries from the last summary on, which are all that a restart needs."""
    check_heading(file, path)
    (offset,) = BOOKMARK.unpack(file.read(BOOKMARK.size).ljust(BOOKMARK.size))
    first = next(entries.scan(file, offset), None)
    return entries.scan(file, offset if first and first.kind == "summary" else FIRST_ENTRY)
