"""What checkpoints and records are made of: a versioned heading, then checksummed wire messages."""

import os
import struct
import sys
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from streamica import wire

_MARKER = b"\xf5SE\n"
_PREFIX = struct.Struct("<4sI")  # marker, CRC-32 of all that follows
_SIZES = struct.Struct("<IHI")  # tag, topic bytes, map bytes
_SEARCH_BYTES = 2**16


class Entry(NamedTuple):
    start: int  # offsets in the file
    end: int
    tag: int  # the format's own number, readable without decoding
    frames: wire.Frames

    @property
    def kind(self) -> str:
        return self.frames[0].partition(b"/")[0].decode(errors="replace")

    @property
    def fields(self) -> wire.Fields:
        return wire.decode(self.frames)[2]


def pack(kind: str, fields: wire.Fields, tag: int = 0) -> bytes:
    topic, body = wire.encode(kind, "", fields)
    head = _SIZES.pack(tag, len(topic), len(body)) + topic
    return b"".join([_PREFIX.pack(_MARKER, zlib.crc32(body, zlib.crc32(head))), head, body])


def scan(file: IO[bytes], offset: int) -> Iterator[Entry]:
    """Every intact entry from `offset` on. Damage costs only the entries that it touches."""
    size = file.seek(0, os.SEEK_END)
    while offset < size:
        if entry := _entry_at(file, offset, size):
            yield entry
            offset = entry.end
        else:
            file.seek(offset + 1)
            found = file.read(_SEARCH_BYTES + len(_MARKER)).find(_MARKER)
            offset += 1 + (found if found >= 0 else _SEARCH_BYTES)


def _entry_at(file: IO[bytes], offset: int, size: int) -> Entry | None:
    file.seek(offset)
    prefix, sizes = file.read(_PREFIX.size), file.read(_SIZES.size)
    if len(sizes) < _SIZES.size:
        return None
    marker, checksum = _PREFIX.unpack(prefix)
    tag, topic_bytes, body_bytes = _SIZES.unpack(sizes)
    end = offset + _PREFIX.size + _SIZES.size + topic_bytes + body_bytes
    if marker != _MARKER or end > size:
        return None
    topic, body = file.read(topic_bytes), file.read(body_bytes)
    intact = zlib.crc32(body, zlib.crc32(sizes + topic)) == checksum
    return Entry(offset, end, tag, [topic, body]) if intact else None


def try_lock(file: IO[bytes]) -> bool:
    """Become the file's only writer. The system frees the lock however the process ends."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(2**40)  # locked bytes cannot be read there, so lock one that is not in use
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
