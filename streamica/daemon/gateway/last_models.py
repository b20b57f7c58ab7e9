"""The last model of each stream, kept while the stream is away and, with a state folder, across restarts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from streamica.io.checkpoint import Checkpoint
from streamica.io.state_folder import StateFolder
from streamica.records import Event, StreamInfo

Saved = Callable[[list[Event]], None]


class LastModels:
    """Saves on a thread of its own, off the samples' path. `post` runs an action on the caller's thread."""

    def __init__(self, folder: StateFolder | None, post: Callable[[Callable[[], object]], None]) -> None:
        self._folder = folder
        self._post = post
        self._away: dict[str, Checkpoint] = {}  # longest away first
        self._unsaved: dict[str, tuple[Checkpoint, Saved]] = {}
        self._saver = ThreadPoolExecutor(1, thread_name_prefix="checkpoints")

    def load_all(self) -> tuple[list[Checkpoint], list[Event]]:
        return self._folder.load_all() if self._folder else ([], [])

    def recall(self, info: StreamInfo) -> tuple[Checkpoint | None, list[Event]]:
        kept = self._away.pop(info.name, None)
        if kept and kept.info == info:
            return kept, []
        return self._folder.load(info) if self._folder else (None, [])

    def keep(self, checkpoint: Checkpoint, most: int) -> list[str]:
        """Hold the model of a stream that is away. Returns the streams that were let go to make room."""
        self._away[checkpoint.info.name] = checkpoint
        return [self._away.pop(name).info.name for name in list(self._away)[:-most]]

    def save(self, checkpoint: Checkpoint, then: Saved) -> None:
        """On a slow disk, a stream's newer checkpoint takes the place of one that still waits."""
        if not self._folder:
            return then([])
        name = checkpoint.info.name
        is_saving = name in self._unsaved
        self._unsaved[name] = checkpoint, then
        if not is_saving:
            self._start(name)

    def close(self) -> None:
        self._saver.shutdown()

    def _start(self, name: str) -> None:
        assert self._folder
        checkpoint, then = self._unsaved[name]
        saving = self._saver.submit(self._folder.save, checkpoint)
        saving.add_done_callback(lambda _: self._post(partial(self._finish, checkpoint, then, saving.result)))

    def _finish(self, checkpoint: Checkpoint, then: Saved, events: Callable[[], list[Event]]) -> None:
        name = checkpoint.info.name
        if self._unsaved[name][0] is checkpoint:
            del self._unsaved[name]
        else:
            self._start(name)
        then(events())
