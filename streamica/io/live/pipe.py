"""Standard input as a source, and standard output or a file as a sink."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from streamica.errors import InputError
from streamica.io.live.decoding import Decoder, Message
from streamica.io.live.encoding import BARE_TYPES
from streamica.io.live.request import Request, Source, check_choice, split_options

_OPTIONS = {"format": "text", "live": "false"}
_READ_BYTES = 2**16
_LONGEST_LINE = 2**22


def open_pipe(address: str, request: Request) -> Source:
    """`-?format=FORMAT`. The blocks end with the input."""
    form = split_options(address, "--input -", _OPTIONS)[1]["format"]
    check_choice("--input -", "format", form, ("text", "json", *BARE_TYPES))
    decoder = Decoder("standard input", form, request)
    pipe = take_standard_stream(0)
    bodies = _whole_rows(pipe, decoder.row_bytes) if form in BARE_TYPES else _whole_lines(pipe, request.skip)
    if form == "json":
        bodies = (line for lines in bodies for line in lines.splitlines() if line.strip())
    messages: Iterator[Message] = ((b"", body) for body in bodies)
    return decoder.open(messages)


def is_live(address: str) -> bool:
    """Whether the user says that the pipe must never wait for a refit."""
    live = split_options(address, "--input -", _OPTIONS)[1]["live"]
    return check_choice("--input -", "live", live, ("true", "false")) == "true"


def take_standard_stream(number: int) -> int:
    """A descriptor for standard input (0) or output (1), which no library can then reach.

    One that prints would garble the samples. And on Windows, loading SciPy waits for a read of input to end.
    """
    if number == 0 and _is_own_terminal():
        raise InputError("--input - would read the keyboard. Pipe samples in: DEVICE | streamica run ...")
    taken = os.dup(number)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(2 if number else nothing.fileno(), number)
    return taken


@contextlib.contextmanager
def writing(target: Path | int) -> Iterator[Callable[[bytes], None]]:
    """Append to a file, which is made for its owner alone, or write to a descriptor."""
    if isinstance(target, Path):
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        target = os.open(target, flags, 0o600)
    with io.FileIO(target, "w") as file:

        def write(data: bytes) -> None:
            try:
                while data:
                    data = data[os.write(file.fileno(), data) :]
            except OSError as error:
                if sys.platform == "win32" and error.errno == errno.EINVAL:  # its word for a broken pipe
                    raise BrokenPipeError from error
                raise

        yield write


def _is_own_terminal() -> bool:
    """A serial port is a terminal too, but not this process's."""
    if sys.platform == "win32":
        return isinstance(sys.stdin.buffer.raw, io._WindowsConsoleIO)
    with contextlib.suppress(OSError):
        return os.tcgetpgrp(0) > 0
    return False


def _chunks(pipe: int) -> Iterator[bytes]:
    try:
        yield from iter(lambda: os.read(pipe, _READ_BYTES), b"")
    except OSError as error:
        raise InputError(f"standard input cannot be read: {error.strerror}. Check its device.") from error
    finally:
        os.close(pipe)


def _whole_rows(pipe: int, row_bytes: int) -> Iterator[bytes]:
    rest = b""
    for chunk in _chunks(pipe):
        rest += chunk
        if cut := len(rest) - len(rest) % row_bytes:
            yield rest[:cut]
            rest = rest[cut:]
    if rest:
        yield rest


def _whole_lines(pipe: int, skip: Callable[[str], object]) -> Iterator[bytes]:
    rest = b""
    for chunk in _chunks(pipe):
        if cut := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
            yield rest + chunk[:cut]
            rest = b""
        rest += chunk[cut:]
        if len(rest) > _LONGEST_LINE:
            skip(f"{len(rest):,} bytes have no line end. For bare values, add ?format= and their type.")
            rest = b"?"  # so that the line's end is not taken for a row
    yield rest
