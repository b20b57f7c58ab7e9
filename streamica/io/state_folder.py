"""The state folder: each stream's last model, from which a restart resumes."""

import contextlib
import hashlib
import io
import math
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Self

from streamica.engine.refit.transfer import transfer
from streamica.errors import InputError, StreamicaError
from streamica.io import private
from streamica.io.checkpoint import Checkpoint, decode, encode
from streamica.io.staging import put_in_place
from streamica.io.version_marks import VersionMarks
from streamica.records import Event, StreamInfo
from streamica.roles import signal_mask

_OWN_FILE = re.compile(r"\w*-[0-9a-f]{16}\.(checkpoint|partial|unused-\d+)")
_UNUSED_KEPT = 3  # for each stream


class StateFolder:
    """One daemon's checkpoints. Trouble with a file is an event, and never stops separation."""

    def __init__(self, folder: Path) -> None:
        self.failures = 0
        self._folder = folder
        self._failing: set[str] = set()
        self._unmovable: set[Path] = set()
        try:
            self._lock = self._take_folder()
            self._marks = VersionMarks(folder)
            for path in self._own_files():
                private.make_private(path)
        except OSError as error:
            raise InputError(f"cannot keep state in {folder}: {error.strerror}. Choose another.") from error

    @property
    def lost_version(self) -> int:
        """No version above this has been issued, except up to that of its stream's checkpoint."""
        return self._marks.lost

    def load(self, info: StreamInfo) -> tuple[Checkpoint | None, list[Event]]:
        """The stream's checkpoint, if there is one and it was learnt from the same channels."""
        path = self._path(info.name)
        checkpoint, events = self._read(path)
        if checkpoint is None:
            return None, events
        comparable = _without_new_passthrough(info, checkpoint.info)
        for aspect in ("channels", "sample_rate", "units"):
            if getattr(checkpoint.info, aspect) != getattr(comparable, aspect):
                return None, [self._set_aside(path, f"the stream's {aspect} changed", checkpoint)]
        if comparable.channels != info.channels:
            model, _ = transfer(checkpoint.model, info, start=checkpoint.model.valid_from)
            checkpoint = replace(checkpoint, info=info, model=model)
        return checkpoint, []

    def load_all(self, most_bytes: float = math.inf) -> tuple[list[Checkpoint], list[Event]]:
        """The latest checkpoints that fit in `most_bytes`, oldest first."""
        chosen: list[Path] = []
        for path, state in reversed(_by_age(self._folder.glob("*.checkpoint"))):
            most_bytes -= state.st_size
            if most_bytes < 0:
                break
            chosen.append(path)
        results = [self._read(path) for path in reversed(chosen)]
        return [found for found, _ in results if found], [event for _, events in results for event in events]

    def save(self, checkpoint: Checkpoint) -> list[Event]:
        """Replace the stream's checkpoint, wholly or not at all. Events mark a failure and the recovery."""
        name, model = checkpoint.info.name, checkpoint.model
        told: list[tuple[str, str]] = []
        try:
            if self._make_again():
                told.append(("checkpoints_lost", f"{self._folder} was deleted or moved, and is made again"))
            self._marks.issue(model.version)
            self._replace(self._path(name), encode(checkpoint))
        except (OSError, InputError) as error:
            self._marks.lose(model.version)
            self.failures += 1
            if name not in self._failing:
                reason = f"{error.strerror}." if isinstance(error, OSError) else error
                message = f"cannot save state in {self._folder}: {reason} Separation goes on."
                told.append(("checkpoint_failed", message))
            self._failing.add(name)
        else:
            if name in self._failing:
                told.append(("checkpoint_restored", "state is being saved again"))
            self._failing.discard(name)
        return [Event(kind, model.valid_from, message) for kind, message in told]

    def prune(self, present: Iterable[str], most_absent: int) -> list[Event]:
        """Delete the files of the streams that have been absent longest."""
        spared = {self._path(name).stem for name in present}
        absent: dict[str, list[Path]] = {}
        with contextlib.suppress(OSError):  # the next save tells of a folder that is in trouble
            for path, _ in _by_age(path for path in self._own_files() if path.stem not in spared):
                absent[path.stem] = [*absent.pop(path.stem, []), path]
        expired = list(absent.values())[:-most_absent]
        for paths in expired:
            for path in paths:
                if path.suffix == ".checkpoint":
                    self._marks.lose(_version_in(path))
                with contextlib.suppress(OSError):
                    path.unlink()
        message = f"deleted the state of the {len(expired)} longest absent streams (limits.absent_streams)"
        return [Event("checkpoints_expired", 0, message)] if expired else []

    def close(self) -> None:
        self._lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take_folder(self) -> io.FileIO:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = private.open_private(self._folder / "lock")
        if not private.try_lock(lock):
            lock.close()
            raise InputError(
                f"another daemon keeps its state in {self._folder}. Stop it, or choose another folder."
            )
        return lock

    def _make_again(self) -> bool:
        """Returns whether the folder had gone."""
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat((self._folder / "lock").stat(), os.fstat(self._lock.fileno())):
                return False
        lock = self._take_folder()
        self._lock.close()
        self._lock = lock
        self._marks.lose(None)
        return True

    def _own_files(self) -> list[Path]:
        return [path for path in self._folder.iterdir() if _OWN_FILE.fullmatch(path.name)]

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

    def _set_aside(self, path: Path, reason: str, held: Checkpoint | None = None) -> Event:
        self._marks.lose(held.model.version if held else None)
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
        partial = path.with_suffix(".partial")  # one name, so that kills cannot heap such files up
        try:
            with io.BufferedWriter(private.open_private(partial)) as file:
                file.write(content)
                file.truncate()
            put_in_place(partial, path)
        except OSError:
            with contextlib.suppress(OSError):
                partial.unlink()
            raise


def _without_new_passthrough(info: StreamInfo, earlier: StreamInfo) -> StreamInfo:
    """A trigger or counter that a stream has gained is no reason to learn anew."""
    kept = signal_mask(info) | [name in earlier.channels for name in info.channels]
    if kept.all():
        return info
    units = tuple(compress(info.units, kept))
    return StreamInfo(tuple(compress(info.channels, kept)), info.sample_rate, units=units * any(units))


def _move_aside(path: Path) -> Path:
    siblings = (other for other in path.parent.iterdir() if other.stem == path.stem)
    numbers = sorted(int(m[1]) for other in siblings if (m := re.fullmatch(r"\.unused-(\d+)", other.suffix)))
    moved = path.rename(path.with_suffix(f".unused-{max(numbers, default=0) + 1}"))
    for number in numbers[: 1 - _UNUSED_KEPT]:
        path.with_suffix(f".unused-{number}").unlink(missing_ok=True)
    return moved


def _by_age(paths: Iterable[Path]) -> list[tuple[Path, os.stat_result]]:
    """Those that still exist, oldest first."""
    found = []
    for path in paths:
        with contextlib.suppress(OSError):
            found.append((path, path.stat()))
    return sorted(found, key=lambda pair: (pair[1].st_mtime_ns, pair[0]))


def _version_in(path: Path) -> int | None:
    with contextlib.suppress(OSError, StreamicaError):
        return decode(path.read_bytes()).model.version
    return None
