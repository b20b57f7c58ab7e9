"""The gateway's streams: how they open, get their models from the moments stage, and close."""

import contextlib
from collections.abc import Iterator
from functools import partial

from streamica import wire
from streamica.daemon.config import Config
from streamica.daemon.gateway.lane import Lane
from streamica.daemon.gateway.last_models import LastModels
from streamica.daemon.gateway.outputs import Outputs
from streamica.daemon.messages import Progress
from streamica.engine.removal import Removal
from streamica.engine.schedule import check_interval, window_bytes
from streamica.errors import InputError
from streamica.io.checkpoint import Checkpoint
from streamica.net.link import Host
from streamica.records import Block, Event, Model, StreamInfo
from streamica.settings import Settings

_PAUSE_S = 1.0


class Registry:
    """Every open lane, by its stream's name."""

    def __init__(self, config: Config, outputs: Outputs, memory: LastModels, moments: Host) -> None:
        self._limits = config.limits
        self._outputs, self._memory, self._moments = outputs, memory, moments
        self._lanes: dict[str, Lane] = {}
        self._stirred: dict[Lane, None] = {}  # those that may have work, in the order of their turns
        self._window_bytes: dict[str, int] = {}
        self._configured_remove: dict[str, list[int | str]] = {}

    def __iter__(self) -> Iterator[Lane]:
        return iter(list(self._lanes.values()))

    def get(self, name: str) -> Lane | None:
        return self._lanes.get(name)

    def restore(self) -> None:
        """Serve the state folder's models before their streams are back."""
        checkpoints, events = self._memory.folder.load_all() if self._memory.folder else ([], [])
        for checkpoint in checkpoints:
            if checkpoint.info.name not in self._lanes:
                self._outputs.describe(checkpoint.info, checkpoint.model)
                self._put_away(checkpoint)
        for event in events:
            self._outputs.announce("", event)

    def open(self, info: StreamInfo, settings: Settings, live: bool, origin: str, start: int = 0) -> Lane:
        """Open a lane, in place of any of that name. After an `InputError`, nothing has changed."""
        needed_bytes = self._admit(info, settings)
        if replaced := self._lanes.get(info.name):
            self.close(replaced)
        kept, events = self._memory.recall(info)
        start = max(start, self._outputs.begin(info, origin))
        lane = self._lanes[info.name] = Lane(info, settings, live, origin, start)
        self._window_bytes[info.name] = needed_bytes
        self._configured_remove[info.name] = list(settings.remove)
        summary = f"opened with {len(info.channels)} channels at {info.sample_rate:g} Hz, from sample {start}"
        self._outputs.events(lane, [Event("stream_opened", start, summary), *events])
        if kept:
            self._resume(lane, kept)
        self._send_opening(lane)
        return lane

    def close(self, lane: Lane) -> None:
        summary = f"refused: {lane.refusal}" if lane.refusal else f"closed after sample {lane.position}"
        self._outputs.events(lane, [Event("stream_closed", lane.position, summary)])
        self._outputs.end(lane)
        self._moments.send("close", lane.name, {})
        if lane.newest:
            self._put_away(self._checkpoint(lane, lane.newest))
        else:
            self._outputs.forget(lane.name)
        self._stirred.pop(lane, None)
        del self._lanes[lane.name], self._window_bytes[lane.name], self._configured_remove[lane.name]

    def offer(self, lane: Lane, block: Block) -> None:
        lane.offer(block)
        self.stir(lane)

    def stir(self, lane: Lane) -> None:
        self._stirred[lane] = None

    def take_stirred(self) -> list[Lane]:
        stirred, self._stirred = list(self._stirred), {}
        return stirred

    def advance(self, lane: Lane) -> None:
        """After a lane's turn: send on what is to be learnt, and give it another turn or close it."""
        if lane.closing and lane.position == lane.received:
            lane.backlog.seal()
        for batch in lane.backlog.release() if self._moments.connected else ():
            self._send_batch(lane, batch)
        if lane.finished:
            self.close(lane)
        elif lane.has_work:
            self.stir(lane)

    def flush_paused(self) -> None:
        """Have a stream that has paused between two checks learnt to its end."""
        for lane in self:
            if lane.accounts.idle_s > _PAUSE_S:
                lane.backlog.seal()
                self.stir(lane)

    def set_remove(self, lane: Lane, remove: tuple[int | str, ...]) -> None:
        lane.set_remove(remove)
        self._send_opening(lane)
        self._outputs.record_model(lane)
        listed = ", ".join(map(str, remove)) or "nothing"
        self._outputs.events(lane, [Event("remove_changed", lane.position, f"asked to remove {listed}")])
        if lane.newest:
            self._save(lane, lane.newest)

    def take_from_moments(self, kind: str, stream: str, fields: wire.Fields) -> None:
        if kind == "joined":
            self._moments.send("joined", "", {})
            for lane in self:
                batches = lane.backlog.resend()
                self._send_opening(lane)
                for batch in batches:
                    self._send_batch(lane, batch)
                self.stir(lane)
        elif kind == "progress" and stream in self._lanes:
            self._take_progress(self._lanes[stream], wire.read_record(fields, Progress))

    def _admit(self, info: StreamInfo, settings: Settings) -> int:
        wire.check_name(info.name)
        Removal.parse(info, settings.remove)
        check_interval(info, settings)
        needed, limits = window_bytes(info, settings), self._limits
        others = [size for name, size in self._window_bytes.items() if name != info.name]
        if len(info.channels) > limits.channels:
            raise InputError(
                f"{len(info.channels)} channels is over the limit of {limits.channels} (limits.channels)."
            )
        if len(others) >= limits.streams:
            raise InputError(f"the daemon has its limit of {limits.streams} streams (limits.streams).")
        if sum(others) + needed > limits.window_bytes:
            raise InputError(
                f"its window needs {needed:,} bytes, and {limits.window_bytes - sum(others):,} are left "
                "(limits.window_bytes). Shorten window_s."
            )
        return needed

    def _resume(self, lane: Lane, kept: Checkpoint) -> None:
        # What `ctl` asked for stands until the configuration's own list changes.
        if kept.extras.get("configured_remove") == self._configured_remove[lane.name]:
            with contextlib.suppress(InputError):
                lane.set_remove(tuple(kept.extras["remove"]))
        resumed = Event("resumed", lane.position, f"resumed with model {kept.model.version}")
        self._outputs.events(lane, [resumed])
        self._adopt(lane, kept.model, [])

    def _take_progress(self, lane: Lane, progress: Progress) -> None:
        if progress.run == lane.run:
            self._outputs.events(lane, progress.events)
            if model := lane.take_progress(progress):
                self._save(lane, model)
            self.stir(lane)

    def _save(self, lane: Lane, model: Model) -> None:
        """A model is saved before anyone sees it, so that no version is ever issued twice."""
        self._memory.save(self._checkpoint(lane, model), then=partial(self._adopt, lane, model))

    def _adopt(self, lane: Lane, model: Model, events: list[Event]) -> None:
        if self._lanes.get(lane.name) is not lane:
            return
        if model is not lane.demixer.model:
            events = events + lane.adopt(model)
            self._outputs.model(lane)
        self._outputs.events(lane, events)
        self.stir(lane)

    def _checkpoint(self, lane: Lane, model: Model) -> Checkpoint:
        extras = {
            "remove": list(lane.settings.remove),
            "configured_remove": self._configured_remove[lane.name],
        }
        return Checkpoint(lane.info, model, extras)

    def _put_away(self, checkpoint: Checkpoint) -> None:
        for name in self._memory.keep(checkpoint, most=self._limits.streams):
            self._outputs.forget(name)

    def _send_opening(self, lane: Lane) -> None:
        self._moments.send("open", lane.name, wire.fields_of(lane.opening()))

    def _send_batch(self, lane: Lane, batch: Block) -> None:
        self._moments.send("block", lane.name, wire.block_fields(batch, batch.start))
