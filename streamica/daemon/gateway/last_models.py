"""The last model of each stream, kept while the stream is away and, with a state folder, across restarts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from streamica.daemon.config import Limits
from streamica.daemon.gateway.memory import model_bytes
from streamica.io.checkpoint import Checkpoint
from streamica.io.state_folder import StateFolder
from streamica.records import Event, StreamInfo

Saved = Callable[[list[Event]], None]

_VERSIONS_KEPT = 2**16
_AWAY_SHARE = 0.125  # of limits.window_bytes


class LastModels:
    """Saves on a thread of its own, off the samples' path. `post` runs an action on the caller's thread."""

    def __init__(
        self, folder: StateFolder | None, limits: Limits, post: Callable[[Callable[[], object]], None]
    ) -> None:
        self.away_bytes = 0
        self._folder, self._limits, self._post = folder, limits, post
        self._away: dict[str, Checkpoint] = {}  # longest away first
        self._versions: dict[str, int] = {}  # each name's last since the start, least recent first
        self._forgotten_version = 0
        self._unsaved: dict[str, tuple[Checkpoint, Saved]] = {}
        self._saver = ThreadPoolExecutor(1, thread_name_prefix="checkpoints")

    def load_all(self) -> tuple[list[Checkpoint], list[Event]]:
        return self._folder.load_all(_AWAY_SHARE * self._limits.window_bytes) if self._folder else ([], [])

    def recall(self, info: StreamInfo) -> tuple[Checkpoint | None, list[Event]]:
        kept = self._let_go(info.name) if info.name in self._away else None
        if kept and kept.info == info:
            return kept, []
        return self._folder.load(info) if self._folder else (None, [])

    def last_version(self, name: str) -> int:
        """The highest that subscribers may have seen under this name, besides what `recall` has given."""
        lost = self._folder.lost_version if self._folder else 0
        return self._versions.get(name, max(lost, self._forgotten_version))

    def keep(self, checkpoint: Checkpoint) -> list[str]:
        """Hold the model of a stream that is away. Returns the streams that were let go to make room."""
        self._away[checkpoint.info.name] = checkpoint
        self.away_bytes += model_bytes(checkpoint.info)
        limits, gone = self._limits, []
        while len(self._away) > min(limits.streams, limits.absent_streams) or (
            len(self._away) > 1 and self.away_bytes > _AWAY_SHARE * limits.window_bytes
        ):
            gone.append(self._let_go(next(iter(self._away))).info.name)
        return gone

    def prune(self, present: list[str], then: Saved) -> None:
        """Keep the folder to `limits.absent_streams`."""
        if self._folder:
            pruning = self._saver.submit(self._folder.prune, present, self._limits.absent_streams)
            pruning.add_done_callback(lambda _: self._post(lambda: then(pruning.result())))

    def save(self, checkpoint: Checkpoint, then: Saved) -> None:
        """On a slow disk, a stream's newer checkpoint takes the place of one that still waits."""
        name = checkpoint.info.name
        self._versions[name] = max(self.last_version(name), checkpoint.model.version)
        self._versions[name] = self._versions.pop(name)
        if len(self._versions) > _VERSIONS_KEPT:
            oldest = self._versions.pop(next(iter(self._versions)))
            self._forgotten_version = max(self._forgotten_version, oldest)
        if not self._folder:
            return then([])
        is_saving = name in self._unsaved
        self._unsaved[name] = checkpoint, then
        if not is_saving:
            self._start(name)

    def close(self) -> None:
        self._saver.shutdown()

    def _let_go(self, name: str) -> Checkpoint:
        self.away_bytes -= model_bytes(self._away[name].info)
        return self._away.pop(name)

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
