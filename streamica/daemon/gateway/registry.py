"""The gateway's open streams: how they open, take turns, get their models and close."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from streamica import wire
from streamica.artefacts.removal import Removal
from streamica.daemon.config import Config
from streamica.daemon.gateway import memory
from streamica.daemon.gateway.given_model import GivenModel
from streamica.daemon.gateway.lane import Lane
from streamica.daemon.gateway.last_models import LastModels
from streamica.daemon.gateway.outputs import Outputs
from streamica.daemon.messages import Progress
from streamica.engine.conditioning.channels import first_statuses
from streamica.errors import InputError
from streamica.io.checkpoint import Checkpoint
from streamica.net.link import Host
from streamica.records import Block, Event, Marker, Model, StreamInfo
from streamica.settings import Settings

_PAUSE_S = 1.0
_LONGEST_REST_S = 2 * 86400.0  # so that a logger may upload daily


class Registry:
    """Every open lane, by its stream's name.

    A lane that closed because its producer was silent *rests*: the moments stage keeps its window, until
    the producer returns or another stream needs the place.
    """

    def __init__(self, config: Config, outputs: Outputs, last_models: LastModels, moments: Host) -> None:
        self.keeps_state = config.state is not None  # whether models and commands outlast the gateway
        self._limits = config.limits
        self._given = GivenModel(config.model, config.stream) if config.model else None
        self._outputs, self._last_models, self._moments = outputs, last_models, moments
        self._lanes: dict[str, Lane] = {}
        self._resting: dict[str, Lane] = {}  # longest first
        self._has_closed_any = False  # since the state folder was last pruned
        self._line: dict[Lane, None] = {}  # those that may have work, in the order of their turns

    def __iter__(self) -> Iterator[Lane]:
        return iter(list(self._lanes.values()))

    def get(self, name: str) -> Lane | None:
        return self._lanes.get(name)

    def is_open(self, lane: Lane) -> bool:
        return self._lanes.get(lane.name) is lane

    def is_resting(self, lane: Lane) -> bool:
        return self._resting.get(lane.name) is lane

    # Opening and closing

    def restore(self) -> None:
        """Serve the state folder's models before their streams are back."""
        checkpoints, events = self._last_models.load_all()
        for checkpoint in checkpoints:
            if checkpoint.info.name not in self._lanes:
                self._outputs.describe(checkpoint.info, checkpoint.model)
                self._put_away(checkpoint)
        self._announce(events)
        self._has_closed_any = True

    def open(self, info: StreamInfo, settings: Settings, live: bool, origin: str, start: int = 0) -> Lane:
        """Open a lane, in place of any of that name. After an `InputError`, nothing has changed."""
        self._admit(info, settings)
        given, differences = self._given.for_stream(info, settings, start) if self._given else (None, [])
        if replaced := self._lanes.get(info.name):
            replaced.may_return = False
            self._close(replaced)
        before = replaced or self._resting.get(info.name)
        if before and (before.origin, before.info) == (origin, info):
            start = max(start, before.position)
        kept, events = self._last_models.recall(info)
        if settings.frozen and not (kept or given):
            raise InputError("a frozen stream needs a model. Give one with --model or --state.")
        start = max(start, self._outputs.begin(info, origin))
        lane = self._woken(info, settings, live, origin, start) or Lane(info, settings, live, origin, start)
        self._lanes[info.name] = lane
        lane.last_version = self._last_models.last_version(info.name)
        summary = f"opened with {len(info.channels)} channels at {info.sample_rate:g} Hz, from sample {start}"
        self._outputs.tell(lane, [Event("stream_opened", start, summary), *events])
        if lane.newest:
            self._outputs.publish_model(lane)
        elif given and not (kept and kept.extras.get("started_from") == given.extras["started_from"]):
            version = max(lane.last_version, kept.model.version if kept else 0) + 1
            model = replace(given.model, version=version, valid_from=start)
            lane.resume(replace(given, model=model))
            self._outputs.tell(lane, [Event("model_loaded", start, "started from the given model")])
            self._adopt(lane, model, differences)
            self._save_and_adopt(lane, model)
        elif kept:
            lane.resume(kept)
            self._outputs.tell(lane, [Event("resumed", start, f"resumed with model {kept.model.version}")])
            self._adopt(lane, kept.model, [])
        self._share_memory()
        self._send_opening(lane)
        return lane

    def end(self, lane: Lane, may_return: bool = False) -> None:
        """No more samples will come, for now. The lane closes once those that it has are learnt."""
        lane.closing, lane.may_return = True, may_return
        self._queue(lane)
        if self.is_resting(lane) and not may_return:
            self._drop_window(lane.name)

    def keep_house(self) -> None:
        """Every second or so."""
        for lane in self:
            if lane.accounts.idle_s > _PAUSE_S:  # it has paused between two checks, and is learnt to its end
                lane.backlog.seal()
            self._queue(lane)
        for name in [name for name, lane in self._resting.items() if lane.accounts.idle_s > _LONGEST_REST_S]:
            self._drop_window(name)
        self._share_memory()
        if self._has_closed_any:
            self._has_closed_any = False
            self._last_models.prune([*self._lanes, *self._resting], then=self._announce)

    def _admit(self, info: StreamInfo, settings: Settings) -> None:
        wire.check_name(info.name)
        Removal.parse(info, settings.remove)
        first_statuses(info, settings.bads)
        needed, limits = memory.stream_bytes(info, settings), self._limits
        others = [lane.reserved_bytes for lane in self if lane.name != info.name]
        if len(info.channels) > limits.channels:
            raise InputError(
                f"{len(info.channels)} channels is over the limit of {limits.channels} (limits.channels)."
            )
        if len(others) >= limits.streams:
            raise InputError(f"the daemon has its limit of {limits.streams} streams (limits.streams).")
        if sum(others) + needed > limits.window_bytes:
            raise InputError(
                f"its window, models and queues need {needed:,} bytes, and "
                f"{limits.window_bytes - sum(others):,} are left (limits.window_bytes). "
                "Shorten window_s, or send fewer channels."
            )

    def _woken(
        self, info: StreamInfo, settings: Settings, live: bool, origin: str, start: int
    ) -> Lane | None:
        """The lane that rests under this name, if this is its stream going on."""
        if not (lane := self._resting.get(info.name)):
            return None
        if not lane.is_continued_by(info, settings, live, origin, start):
            self._drop_window(lane.name)
            return None
        lane.closing = False
        return self._resting.pop(lane.name)

    def _share_memory(self) -> None:
        """Resting lanes give way to open ones, whose queues share what is then left of the limit."""
        limits = self._limits
        left = limits.window_bytes - self._last_models.away_bytes
        left -= sum(lane.reserved_bytes for lane in [*self, *self._resting.values()])
        for name, lane in list(self._resting.items()):
            if left < 0 or len(self._lanes) + len(self._resting) > limits.streams:
                left += lane.reserved_bytes
                self._drop_window(name)
        for lane in self:
            room = memory.least_room(lane.info) + max(left, 0) // len(self._lanes)
            lane.backlog.room = min(room, memory.MOST_ROOM_BYTES)

    def _close(self, lane: Lane) -> None:
        summary = f"refused: {lane.refusal}" if lane.refusal else f"closed after sample {lane.position}"
        self._outputs.tell(lane, [Event("stream_closed", lane.position, summary)])
        self._outputs.end(lane)
        if lane.may_return and not lane.refusal:
            self._resting[lane.name] = lane
        else:
            self._drop_window(lane.name)
        if lane.newest:
            self._put_away(lane.checkpoint(lane.newest))
        else:
            self._outputs.forget(lane.name)
        self._has_closed_any = True
        self._line.pop(lane, None)
        del self._lanes[lane.name]

    def _drop_window(self, name: str) -> None:
        self._resting.pop(name, None)
        self._moments.send("close", name, {})

    def _put_away(self, checkpoint: Checkpoint) -> None:
        for name in self._last_models.keep(checkpoint):
            self._outputs.forget(name)

    def _announce(self, events: list[Event]) -> None:
        for event in events:
            self._outputs.announce("", event)

    # Samples, on their way to subscribers and the moments stage

    def offer(self, lane: Lane, block: Block) -> None:
        lane.offer(block)
        self._queue(lane)

    def mark(self, lane: Lane, markers: tuple[Marker, ...], batch: str) -> None:
        self._outputs.mark(lane, markers, batch)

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

    def _queue(self, lane: Lane) -> None:
        if self.is_open(lane):
            self._line[lane] = None

    def _send_opening(self, lane: Lane) -> None:
        self._moments.send("open", lane.name, wire.fields_of(lane.opening()))

    def _send_batch(self, lane: Lane, batch: Block) -> None:
        self._moments.send("block", lane.name, wire.block_fields(batch, batch.start))

    # Models, on their way back

    def take_from_moments(self, kind: str, stream: str, fields: wire.Fields) -> None:
        if kind == "joined":
            self._moments.send("joined", "", {})
            for lane in self._resting.values():  # or their windows would be let go as orphans
                self._send_opening(lane)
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

    def change(self, lane: Lane, event: Event, **changes: object) -> None:
        """Carry out a command, and tell of it unless all stays as it is."""
        before = lane.settings
        lane.change(**changes)
        if lane.settings == before:
            return
        self._send_opening(lane)
        self._outputs.record_model(lane)
        self._outputs.tell(lane, [event])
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
