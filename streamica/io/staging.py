"""Files that take their name only once they are complete and on disk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from streamica.errors import InputError


def put_in_place(written: Path, path: Path) -> None:
    with written.open("r+b") as file:
        os.fsync(file.fileno())  # or a power cut could leave the new name with no content
    written.replace(path)


@contextmanager
def staged(path: Path, private: bool = False) -> Iterator[Path]:
    """A place to write `path`. After an error nothing is left, and what was at `path` stays."""
    try:
        # A folder, because MNE splits a large FIF into several files that name each other.
        with TemporaryDirectory(prefix=".streamica-", dir=path.parent) as folder:
            yield Path(folder) / path.name
            for part in sorted(Path(folder).iterdir(), key=lambda part: part.name == path.name):
                if private:
                    part.chmod(0o600)
                put_in_place(part, path.with_name(part.name))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from error
