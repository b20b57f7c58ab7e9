"""One stream inside the gateway: its waiting samples, its model and its accounts. No sockets."""

import contextlib
import secrets
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamica import wire
from streamica.daemon.gateway.accounts import Accounts
from streamica.daemon.gateway.backlog import Backlog
from streamica.daemon.gateway.memory import queued_bytes, stream_bytes
from streamica.daemon.messages import Opening, Progress
from streamica.engine.conditioning.channels import first_statuses
from streamica.engine.demixer import Demixer
from streamica.engine.schedule import check_interval
from streamica.errors import InputError
from streamica.io.checkpoint import Checkpoint
from streamica.net.publisher import LARGEST_BLOCK_BYTES
from streamica.records import Block, Event, Model, StreamInfo
from streamica.records.channels import faults
from streamica.settings import Settings

_COMMANDED = {"remove", "bads", "frozen"}  # the settings that `ctl` can change
_MOST_AHEAD_BYTES = 8 * 2**20


class Applied(NamedTuple):
    """A block and what the model made of it. The lane's previous block ended at `after`."""

    lane: "Lane"
    block: Block
    after: int
    sources: np.ndarray | None
    cleaned: np.ndarray


class _Waiting(NamedTuple):
    """A block that has been offered."""

    pieces: Iterator[Block]  # those yet to be taken
    end: int
    cost: int
    arrived: float


class Lane:
    """A live lane never waits. Any other stops at each check until the refit, if one is due, is in force."""

    def __init__(self, info: StreamInfo, settings: Settings, live: bool, origin: str, start: int = 0) -> None:
        self.info, self.settings, self.live = info, settings, live
        self.name = info.name
        self.configured = settings  # before any command changed them
        self.origin = origin  # who numbers the samples: a producer's session, a file
        self.run = secrets.token_hex(8)
        self.received = start  # the index after the last sample offered
        self.position = start  # the index after the last sample taken
        self.waiting_bytes = 0
        self.closing = False  # no more samples will be offered
        self.may_return = False  # it closes only because its producer is silent
        self.refusal = ""
        self.last_version = 0  # the highest that its name may have had before it opened
        self.waits_for_record = not live  # rather than go on with a gap in it
        self.record_fails = False
        self.record_trouble = ""  # why it last did
        self.unrecorded = 0
        self.retry_at = 0.0
        self.marker_batch = ""  # the last that came without samples
        self.demixer = Demixer(info, settings.remove)
        self.newest: Model | None = None  # ahead of the demixer's model while its checkpoint is written
        self.started_from: str | None = None  # tells which --model its models descend from
        self.event_counts: Counter[str] = Counter()
        self.accounts = Accounts(info)
        self.backlog = Backlog(start, live, self.accounts.dropped)
        self.reserved_bytes = stream_bytes(info, settings)
        self._interval = check_interval(info, settings)
        self._waiting: deque[_Waiting] = deque()
        self._next: Block | None = None
        self._checked = start  # the last index at which a refit may have fallen due
        self._settled = start  # the samples before this index will lead to no further model

    @property
    def finished(self) -> bool:
        return bool(self.refusal) or (self.closing and self._is_settled(self.received))

    @property
    def has_work(self) -> bool:
        if not self._waiting or (self.is_held_up and time.monotonic() < self.retry_at):
            return False
        return self.live or (self._is_settled(self._checked) and not self.backlog.full)

    @property
    def is_held_up(self) -> bool:
        return self.waits_for_record and self.record_fails

    @property
    def window_bytes(self) -> int:
        """How much its source may send ahead."""
        return min(_MOST_AHEAD_BYTES, self.backlog.room // 8)

    @property
    def next_piece(self) -> Block:
        """What the next step will take."""
        if self._next is None:
            self._next = piece = next(self._waiting[0].pieces)
            if piece.samples.dtype != np.float64:
                self._next = replace(piece, samples=piece.samples.astype(np.float64))
        return self._next

    def is_continued_by(
        self, info: StreamInfo, settings: Settings, live: bool, origin: str, start: int
    ) -> bool:
        same = (self.info, self.configured, self.live, self.origin) == (info, settings, live, origin)
        return same and start <= self.received

    def offer(self, block: Block) -> None:
        """Queue the part of `block` that is new."""
        now = time.monotonic()
        new = block.since(self.received) if block.start < self.received else block
        self.accounts.offered(now, new.start - block.start)
        if not len(new.samples):
            return
        self.received, cost = new.end, queued_bytes(new)
        self._waiting.append(_Waiting(self._pieces(new), self.received, cost, now))
        self.waiting_bytes += cost

    def step(self) -> Applied:
        """Apply the model to the next piece of what waits."""
        whole, piece, after = self._waiting[0], self.next_piece, self.position
        self.position, self._next = piece.end, None
        if self.position == whole.end:
            self._waiting.popleft()
            self.waiting_bytes -= whole.cost
        self.accounts.taken(len(piece.samples), piece.start - after, whole.arrived if self.live else None)
        self.backlog.add(piece)
        if self.position % self._interval == 0 or piece.start > after:  # a gap can hide a check
            self.backlog.seal()
            self._checked = self.position
        return Applied(self, piece, after, *self.demixer.apply(piece.samples))

    def opening(self) -> Opening:
        return Opening(
            self.run,
            self.info,
            self.settings,
            self.live,
            self.backlog.confirmed,
            self.newest,
            self.last_version,
        )

    def take_progress(self, progress: Progress) -> Model | None:
        """Note the moments stage's report, and return its model if that is new."""
        self.backlog.confirm(progress.end)
        self.accounts.learnt(progress)
        self.refusal = progress.refusal
        if progress.settled:
            self._settled = max(self._settled, progress.end)
        if not progress.model or (self.newest and progress.model.version <= self.newest.version):
            return None
        if self.settings.frozen and not progress.frozen:
            return None
        self.newest = progress.model
        return progress.model

    def adopt(self, model: Model) -> list[Event]:
        self.accounts.adopted(self.position)
        return self.demixer.adopt(model)

    def change(self, **changes: object) -> None:
        """Set any of `_COMMANDED`. After an `InputError`, nothing has changed."""
        settings = Settings.checked(self.settings.model_dump() | changes)
        first_statuses(self.info, settings.bads)
        if settings.frozen and not self.newest:
            raise InputError("the stream has no model to freeze yet. Wait for its first.")
        if "remove" in changes:
            self.demixer.set_remove(settings.remove)
        self.settings = settings

    @property
    def commanded(self) -> wire.Fields:
        return self.settings.model_dump(mode="json", include=_COMMANDED)

    def checkpoint(self, model: Model) -> Checkpoint:
        configured = self.configured.model_dump(mode="json", include=_COMMANDED)
        extras = self.commanded | {f"configured_{key}": value for key, value in configured.items()}
        return Checkpoint(self.info, model, extras | {"started_from": self.started_from})

    def resume(self, kept: Checkpoint) -> None:
        """What `ctl` asked for stands until the configuration's own value changes."""
        self.newest, self.started_from = kept.model, kept.extras.get("started_from")
        for key, value in self.commanded.items():
            if kept.extras.get(f"configured_{key}") == value:
                with contextlib.suppress(InputError):
                    self.change(**{key: kept.extras[key]})

    def status(self) -> wire.Fields:
        model = self.demixer.model
        return {
            "channels": len(self.info.channels),
            "sample_rate": self.info.sample_rate,
            "live": self.live,
            "position": self.position,
            "unrecorded_samples": self.unrecorded,
            "model_version": model.version if model else None,
            "model_state": model.state if model else None,
            "quality_db": float(np.median(model.quality_db)) if model else None,
            "channel_faults": faults(model.channels, model.channel_status) if model else {},
            "events": dict(self.event_counts),
            **self.commanded,
            "removed": self.demixer.removed,
            "altered_db": self.demixer.altered_db,
            **self.accounts.report(self.position, self.backlog.lag_s),
        }

    def _is_settled(self, index: int) -> bool:
        return self._settled >= index and self.newest is self.demixer.model

    def _pieces(self, block: Block) -> Iterator[Block]:
        """Cut at each check, and small enough to publish, which also keeps a heavy stream's turn short."""
        if block.start % self._interval + len(block.samples) <= self._interval:
            return iter(wire.cut(block, LARGEST_BLOCK_BYTES))
        return (
            piece for part in block.split(self._interval) for piece in wire.cut(part, LARGEST_BLOCK_BYTES)
        )
