"""The gateway's open streams: how they open, take turns, get their models and close."""

from collections.abc import Callable, Iterator
from functools import partial

from streamica import wire
from streamica.artefacts.removal import Removal
from streamica.daemon.config import Config
from streamica.daemon.gateway.lane import Lane
from streamica.daemon.gateway.last_models import LastModels
from streamica.daemon.gateway.outputs import Outputs
from streamica.daemon.messages import Progress
from streamica.engine.schedule import window_bytes
from streamica.errors import InputError
from streamica.io.checkpoint import Checkpoint
from streamica.net.link import Host
from streamica.records import Block, Event, Model, StreamInfo
from streamica.settings import Settings

_PAUSE_S = 1.0


class Registry:
    """Every open lane, by its stream's name."""

    def __init__(self, config: Config, outputs: Outputs, last_models: LastModels, moments: Host) -> None:
        self._limits = config.limits
        self._outputs, self._last_models, self._moments = outputs, last_models, moments
        self._lanes: dict[str, Lane] = {}
        self._line: dict[Lane, None] = {}  # those that may have work, in the order of their turns

    def __iter__(self) -> Iterator[Lane]:
        return iter(list(self._lanes.values()))

    def get(self, name: str) -> Lane | None:
        return self._lanes.get(name)

    def is_open(self, lane: Lane) -> bool:
        return self._lanes.get(lane.name) is lane

    # Opening and closing

    def restore(self) -> None:
        """Serve the state folder's models before their streams are back."""
        checkpoints, events = self._last_models.load_all()
        for checkpoint in checkpoints:
            if checkpoint.info.name not in self._lanes:
                self._outputs.describe(checkpoint.info, checkpoint.model)
                self._put_away(checkpoint)
        for event in events:
            self._outputs.announce("", event)

    def open(self, info: StreamInfo, settings: Settings, live: bool, origin: str, start: int = 0) -> Lane:
        """Open a lane, in place of any of that name. After an `InputError`, nothing has changed."""
        self._admit(info, settings)
        if replaced := self._lanes.get(info.name):
            self._close(replaced)
        kept, events = self._last_models.recall(info)
        start = max(start, self._outputs.begin(info, origin))
        lane = self._lanes[info.name] = Lane(info, settings, live, origin, start)
        summary = f"opened with {len(info.channels)} channels at {info.sample_rate:g} Hz, from sample {start}"
        self._outputs.tell(lane, [Event("stream_opened", start, summary), *events])
        if kept:
            lane.resume(kept)
            self._outputs.tell(lane, [Event("resumed", start, f"resumed with model {kept.model.version}")])
            self._adopt(lane, kept.model, [])
        self._send_opening(lane)
        return lane

    def end(self, lane: Lane) -> None:
        """No more samples will come. The lane closes once those that it has are learnt."""
        lane.closing = True
        self._queue(lane)

    def _admit(self, info: StreamInfo, settings: Settings) -> None:
        wire.check_name(info.name)
        Removal.parse(info, settings.remove)
        needed, limits = window_bytes(info, settings), self._limits
        others = [lane.window_bytes for lane in self if lane.name != info.name]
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

    def _close(self, lane: Lane) -> None:
        summary = f"refused: {lane.refusal}" if lane.refusal else f"closed after sample {lane.position}"
        self._outputs.tell(lane, [Event("stream_closed", lane.position, summary)])
        self._outputs.end(lane)
        self._moments.send("close", lane.name, {})
        if lane.newest:
            self._put_away(lane.checkpoint(lane.newest))
        else:
            self._outputs.forget(lane.name)
        self._line.pop(lane, None)
        del self._lanes[lane.name]

    def _put_away(self, checkpoint: Checkpoint) -> None:
        for name in self._last_models.keep(checkpoint, most=self._limits.streams):
            self._outputs.forget(name)

    # Samples, on their way to subscribers and the moments stage

    def offer(self, lane: Lane, block: Block) -> None:
        lane.offer(block)
        self._queue(lane)

    def give_turns(self, step: Callable[[Lane], object]) -> bool:
        """Let each lane in line `step` once, and send on what is to be learnt. False if none was in line."""
        line, self._line = self._line, {}
        for lane in line:
            if lane.has_work:
                step(lane)
            if lane.closing and lane.position == lane.received:
                lane.backlog.seal()
            for batch in lane.backlog.release() if self._moments.connected else ():
                self._send_batch(lane, batch)
            self._outputs.tell(lane, lane.accounts.take_events(lane.position))
            if lane.finished:
                self._close(lane)
            elif lane.has_work:
                self._queue(lane)
        return bool(line)

    def flush_paused(self) -> None:
        """Have a stream that has paused between two checks learnt to its end."""
        for lane in self:
            if lane.accounts.idle_s > _PAUSE_S:
                lane.backlog.seal()
                self._queue(lane)

    def _queue(self, lane: Lane) -> None:
        self._line[lane] = None

    def _send_opening(self, lane: Lane) -> None:
        self._moments.send("open", lane.name, wire.fields_of(lane.opening()))

    def _send_batch(self, lane: Lane, batch: Block) -> None:
        self._moments.send("block", lane.name, wire.block_fields(batch, batch.start))

    # Models, on their way back

    def take_from_moments(self, kind: str, stream: str, fields: wire.Fields) -> None:
        if kind == "joined":
            self._moments.send("joined", "", {})
            for lane in self:
                batches = lane.backlog.resend()  # first: it may move the opening's start
                self._send_opening(lane)
                for batch in batches:
                    self._send_batch(lane, batch)
                self._queue(lane)
        elif kind == "progress" and stream in self._lanes:
            lane, progress = self._lanes[stream], wire.read_record(fields, Progress)
            if progress.run == lane.run:
                self._outputs.tell(lane, progress.events)
                if model := lane.take_progress(progress):
                    self._save_and_adopt(lane, model)
                self._queue(lane)

    def set_remove(self, lane: Lane, remove: tuple[int | str, ...]) -> None:
        lane.set_remove(remove)
        self._send_opening(lane)
        self._outputs.record_model(lane)
        listed = ", ".join(map(str, remove)) or "nothing"
        self._outputs.tell(lane, [Event("remove_changed", lane.position, f"asked to remove {listed}")])
        if lane.newest:
            self._save_and_adopt(lane, lane.newest)

    def _save_and_adopt(self, lane: Lane, model: Model) -> None:
        """A model is saved before anyone sees it, so that no version is ever issued twice."""
        self._last_models.save(lane.checkpoint(model), then=partial(self._adopt, lane, model))

    def _adopt(self, lane: Lane, model: Model, events: list[Event]) -> None:
        if not self.is_open(lane):
            return
        if model is not lane.demixer.model:
            events = events + lane.adopt(model)
            self._outputs.publish_model(lane)
        self._outputs.tell(lane, events)
        self._queue(lane)
