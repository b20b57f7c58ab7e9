"""What checkpoints and records are made of: a versioned heading, then checksummed wire messages."""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from streamica import wire

_MARKER = b"\xf5SE\n"
_PREFIX = struct.Struct("<4sI")  # marker, CRC-32 of all that follows
_SIZES = struct.Struct("<IHI")  # tag, topic bytes, map bytes
_SEARCH_BYTES = 2**16
_MOST_MENDED_BYTES = 2**15  # trying every bit of that many takes a few seconds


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


def mend(file: IO[bytes], start: int, end: int) -> Entry | None:
    """The entry that fills this span but for one flipped bit. At such sizes, only one bit fits the CRC."""
    if end - start > _MOST_MENDED_BYTES:
        return None
    file.seek(start)
    content = io.BytesIO(file.read(end - start))
    with content.getbuffer() as view:
        for bit in range(8 * len(view)):
            view[bit // 8] ^= 1 << bit % 8
            if entry := _entry_at(content, 0, len(view)):
                return entry._replace(start=start, end=end)
            view[bit // 8] ^= 1 << bit % 8
    return None
