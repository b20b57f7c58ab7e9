"""Files that hold people's signals: only their owner can read them, and one process writes them."""

import contextlib
import io
import os
import stat
import sys
from pathlib import Path


def open_private(path: Path) -> io.FileIO:
    """Open for reading and writing, unbuffered. A new file is made for its owner alone."""
    return io.FileIO(os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600), "r+")


def make_private(path: Path) -> None:
    """Close a file that anyone can read. One that is open only to a group was shared on purpose."""
    with contextlib.suppress(OSError):  # it is another user's, or the file system has no permissions
        if path.stat().st_mode & stat.S_IROTH:
            path.chmod(0o600)


def try_lock(file: io.FileIO) -> bool:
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
