"""One stream inside the gateway: its waiting samples, its model and its accounts. No sockets."""

import contextlib
import secrets
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamica import wire
from streamica.daemon.gateway.accounts import Accounts
from streamica.daemon.gateway.backlog import Backlog
from streamica.daemon.messages import Opening, Progress
from streamica.engine.demixer import Demixer
from streamica.engine.schedule import check_interval, window_bytes
from streamica.errors import InputError
from streamica.io.checkpoint import Checkpoint
from streamica.net.publisher import LARGEST_BLOCK_BYTES
from streamica.records import Block, Event, Model, StreamInfo
from streamica.settings import Settings


class Applied(NamedTuple):
    """A block and what the model made of it. The lane's previous block ended at `after`."""

    lane: "Lane"
    block: Block
    after: int
    sources: np.ndarray | None
    cleaned: np.ndarray


class Lane:
    """A live lane never waits. Any other stops at each check until the refit, if one is due, is in force."""

    def __init__(self, info: StreamInfo, settings: Settings, live: bool, origin: str, start: int = 0) -> None:
        self.info, self.settings, self.live = info, settings, live
        self.name = info.name
        self.origin = origin  # who numbers the samples: a producer's session, a file
        self.run = secrets.token_hex(8)
        self.received = start  # the index after the last sample offered
        self.position = start  # the index after the last sample taken
        self.waiting_bytes = 0
        self.closing = False  # no more samples will be offered
        self.refusal = ""
        self.demixer = Demixer(info, settings.remove)
        self.newest: Model | None = None  # ahead of the demixer's model while its checkpoint is written
        self.accounts = Accounts(info)
        self.backlog = Backlog(start, live, self.accounts.dropped)
        self.window_bytes = window_bytes(info, settings)
        self._configured_remove = list(settings.remove)
        self._interval = check_interval(info, settings)
        self._waiting: deque[tuple[Iterator[Block], Block, float]] = deque()
        self._checked = start  # the last index at which a refit may have fallen due
        self._settled = start  # the samples before this index will lead to no further model

    @property
    def finished(self) -> bool:
        return bool(self.refusal) or (self.closing and self._is_settled(self.received))

    @property
    def has_work(self) -> bool:
        return bool(self._waiting) and (
            self.live or (self._is_settled(self._checked) and not self.backlog.full)
        )

    def offer(self, block: Block) -> None:
        """Queue the part of `block` that is new."""
        now = time.monotonic()
        new = block.since(self.received)
        self.accounts.offered(now, new.start - block.start)
        if not len(new.samples):
            return
        new = Block(new.start, new.samples.astype(np.float64, copy=False), new.timestamps)
        self._waiting.append((self._pieces(new), new, now))
        self.waiting_bytes += wire.cost(new.samples.nbytes)
        self.received = new.end

    def step(self) -> Applied:
        """Apply the model to the next piece of what waits."""
        pieces, whole, arrived = self._waiting[0]
        piece, after = next(pieces), self.position
        self.position = piece.end
        if piece.end == whole.end:
            self._waiting.popleft()
            self.waiting_bytes -= wire.cost(whole.samples.nbytes)
        self.accounts.taken(len(piece.samples), piece.start - after, arrived if self.live else None)
        self.backlog.add(piece)
        if piece.end % self._interval == 0 or piece.start > after:  # a gap can hide a check
            self.backlog.seal()
            self._checked = piece.end
        return Applied(self, piece, after, *self.demixer.apply(piece.samples))

    def opening(self) -> Opening:
        return Opening(self.run, self.info, self.settings, self.live, self.backlog.confirmed, self.newest)

    def take_progress(self, progress: Progress) -> Model | None:
        """Note the moments stage's report, and return its model if that is new."""
        self.backlog.confirm(progress.end)
        self.accounts.learnt(progress)
        self.refusal = progress.refusal
        if progress.settled:
            self._settled = max(self._settled, progress.end)
        if not progress.model or (self.newest and progress.model.version <= self.newest.version):
            return None
        self.newest = progress.model
        return progress.model

    def adopt(self, model: Model) -> list[Event]:
        self.accounts.adopted(self.position)
        return self.demixer.adopt(model)

    def set_remove(self, remove: tuple[int | str, ...]) -> None:
        self.demixer.set_remove(remove)
        self.settings = self.settings.model_copy(update={"remove": remove})

    def checkpoint(self, model: Model) -> Checkpoint:
        extras = {"remove": list(self.settings.remove), "configured_remove": self._configured_remove}
        return Checkpoint(self.info, model, extras)

    def resume(self, kept: Checkpoint) -> None:
        """What `ctl` asked for stands until the configuration's own list changes."""
        self.newest = kept.model
        if kept.extras.get("configured_remove") == self._configured_remove:
            with contextlib.suppress(InputError):
                self.set_remove(tuple(kept.extras["remove"]))

    def status(self) -> wire.Fields:
        model = self.demixer.model
        return {
            "channels": len(self.info.channels),
            "sample_rate": self.info.sample_rate,
            "live": self.live,
            "position": self.position,
            "model_version": model.version if model else None,
            "model_state": model.state if model else None,
            "remove": self.settings.remove,
            "removed": self.demixer.removed,
            **self.accounts.report(self.position, self.backlog.lag_s),
        }

    def _is_settled(self, index: int) -> bool:
        return self._settled >= index and self.newest is self.demixer.model

    def _pieces(self, block: Block) -> Iterator[Block]:
        """Cut at each check, and small enough to publish, which also keeps a heavy stream's turn short."""
        for piece in block.split(self._interval):
            yield from wire.cut(piece, LARGEST_BLOCK_BYTES)
