"""The state folder: each stream's last model, from which a restart resumes."""

import contextlib
import hashlib
import itertools
import os
import re
from pathlib import Path
from typing import Self

from streamica.errors import InputError, StreamicaError
from streamica.io import entries
from streamica.io.checkpoint import Checkpoint, decode, encode
from streamica.records import Event, StreamInfo


class StateFolder:
    """One daemon's checkpoints. Trouble with a file is an event, and never stops separation."""

    def __init__(self, folder: Path) -> None:
        self.failures = 0
        self._folder = folder
        self._failing: set[str] = set()
        self._unmovable: set[Path] = set()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = (folder / "lock").open("ab")
        except OSError as error:
            raise InputError(f"cannot keep state in {folder}: {error.strerror}. Choose another.") from error
        if not entries.try_lock(self._lock):
            self._lock.close()
            raise InputError(
                f"another daemon keeps its state in {folder}. Stop it, or choose another folder."
            )

    def load(self, info: StreamInfo) -> tuple[Checkpoint | None, list[Event]]:
        """The stream's checkpoint, if there is one and it was learnt from the same channels."""
        path = self._path(info.name)
        checkpoint, events = self._read(path)
        if checkpoint is None:
            return None, events
        for aspect in ("channels", "sample_rate", "units"):
            if getattr(checkpoint.info, aspect) != getattr(info, aspect):
                return None, [self._set_aside(path, f"the stream's {aspect} changed")]
        return checkpoint, []

    def load_all(self) -> tuple[list[Checkpoint], list[Event]]:
        results = [self._read(path) for path in sorted(self._folder.glob("*.checkpoint"))]
        return [found for found, _ in results if found], [event for _, events in results for event in events]

    def save(self, checkpoint: Checkpoint) -> list[Event]:
        """Replace the stream's checkpoint, wholly or not at all. Events mark a failure and the recovery."""
        name, sample = checkpoint.info.name, checkpoint.model.valid_from
        was_failing = name in self._failing
        try:
            self._replace(self._path(name), encode(checkpoint))
        except OSError as error:
            self.failures += 1
            self._failing.add(name)
            message = f"cannot save state in {self._folder}: {error.strerror}. Separation goes on."
            return [] if was_failing else [Event("checkpoint_failed", sample, message)]
        self._failing.discard(name)
        return [Event("checkpoint_restored", sample, "state is being saved again")] if was_failing else []

    def close(self) -> None:
        self._lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _path(self, stream: str) -> Path:
        """The digest tells apart names that the legible part, or a case-blind file system, would not."""
        legible = re.sub(r"\W+", "_", stream, flags=re.ASCII)[:40]
        return self._folder / f"{legible}-{hashlib.sha256(stream.encode()).hexdigest()[:16]}.checkpoint"

    def _read(self, path: Path) -> tuple[Checkpoint | None, list[Event]]:
        try:
            checkpoint = decode(path.read_bytes())
        except FileNotFoundError:
            return None, []
        except (OSError, StreamicaError) as error:
            return None, [self._set_aside(path, str(error).rstrip("."))]
        if self._path(checkpoint.info.name) != path:
            return None, [self._set_aside(path, f"it was copied from stream {checkpoint.info.name!r}")]
        return checkpoint, []

    def _set_aside(self, path: Path, reason: str) -> Event:
        try:
            outcome = f"It is kept as {_move_aside(path).name}"
        except OSError as error:
            self._unmovable.add(path)
            outcome = f"It cannot be moved aside ({error.strerror})"
        return Event("checkpoint_set_aside", 0, f"{path} is not used: {reason}. {outcome}.")

    def _replace(self, path: Path, content: bytes) -> None:
        if path in self._unmovable and path.exists():
            _move_aside(path)
        self._unmovable.discard(path)
        partial = path.with_suffix(".partial")
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())  # or a power cut could leave the new name with no content
            partial.replace(path)
        except OSError:
            with contextlib.suppress(OSError):
                partial.unlink()
            raise


def _move_aside(path: Path) -> Path:
    names = (path.with_suffix(f".unused-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))
