"""A text file in runs of whole lines. They stay bytes for pandas: decoding first costs up to a third more."""

import gzip
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, eq=False)
class Lines:
    path: Path
    offset: int  # in bytes
    end: int
    raw: bytes

    @property
    def text(self) -> str:
        return io.TextIOWrapper(io.BytesIO(self.raw), "utf-8-sig", "replace").read()

    def numbered(self) -> list[tuple[int, str]]:
        """The lines that are not blank, numbered. It reads the file again: use it for messages."""
        before = 0
        for earlier in runs_of_lines(self.path, 0, 2**20):
            before += len(earlier.raw[: max(0, self.offset - earlier.offset)].splitlines())
            if earlier.end >= self.offset:
                break
        return [
            (number, line) for number, line in enumerate(self.text.split("\n"), before + 1) if line.strip(" ")
        ]


def runs_of_lines(path: Path, offset: int, size: int) -> Iterator[Lines]:
    """About `size` bytes at a time, from `offset` on. Only a longer line than that is cut."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        file.seek(offset)
        rest = b""
        while raw := rest + file.read(size):
            cut = _last_line_end(raw) if len(raw) == len(rest) + size else len(raw)
            yield Lines(path, offset, offset + cut, raw[:cut])
            offset, rest = offset + cut, raw[cut:]


def _last_line_end(raw: bytes) -> int:
    cut = raw.rfind(b"\n") + 1 or raw.rfind(b"\r", 0, -1) + 1 or len(raw)
    if b'"' in raw and raw.count(b'"', 0, cut) % 2:  # a quoted cell may hold line ends
        before_quote = raw.rfind(b"\n", 0, raw.rfind(b'"', 0, cut)) + 1
        return before_quote if 2 * before_quote > cut else cut
    return cut
