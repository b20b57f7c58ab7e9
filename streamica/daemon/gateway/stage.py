"""Wires the gateway together: its sockets, its graph and its timers."""

import logging
import math
import time
from contextlib import ExitStack, closing
from functools import partial

import zmq
from streamz import Stream

from streamica.daemon.config import Config
from streamica.daemon.gateway.commands import take_command
from streamica.daemon.gateway.endpoints import Endpoints
from streamica.daemon.gateway.farewell import Farewell
from streamica.daemon.gateway.ingest import Ingest
from streamica.daemon.gateway.lane import Lane
from streamica.daemon.gateway.last_models import LastModels
from streamica.daemon.gateway.outputs import Outputs
from streamica.daemon.gateway.own_input import OwnInput
from streamica.daemon.gateway.registry import Registry
from streamica.daemon.gateway.status import Reporter
from streamica.daemon.lifeline import BEAT_S, Lifeline
from streamica.daemon.logs import Tally
from streamica.daemon.loop import Loop
from streamica.io.checkpoint import StateFolder
from streamica.io.recorder import Recorder
from streamica.net.security import Guard
from streamica.records import Event

_TICK_S = 0.02
_STATUS_S = 1.0
_JOIN_S = 0.3  # a subscriber that was waiting for the daemon connects within 0.2 s
_log = logging.getLogger(__name__)


def serve(config: Config, lifeline: Lifeline, context: zmq.Context, guard: Guard) -> None:
    with ExitStack() as stack:
        _Gateway(config, lifeline, context, guard, stack).run()


class _Gateway:
    def __init__(
        self, config: Config, lifeline: Lifeline, context: zmq.Context, guard: Guard, stack: ExitStack
    ) -> None:
        self._config, self._lifeline = config, lifeline
        self._loop = loop = Loop()
        self._feed = (
            OwnInput(config, loop.post, lifeline.inherited.get("position", 0)) if config.input else None
        )
        self._is_replay = bool(self._feed and self._feed.is_file and not config.listen)
        lossless = self._is_replay and config.wait_for_subscriber
        self._doors = doors = Endpoints(
            config, context, guard, lifeline.inherited.get("endpoints", {}), lossless
        )
        folder = stack.enter_context(StateFolder(config.state)) if config.state else None
        recorder = stack.enter_context(Recorder(config.record)) if config.record else None
        memory = stack.enter_context(closing(LastModels(folder, loop.post)))
        self._outputs = outputs = Outputs(doors.news, doors.samples, recorder, config.lsl)
        self._lanes = lanes = Registry(config, outputs, memory, doors.moments)
        self._ingest = Ingest(config, lanes, doors.producers.send)
        self._status = Reporter(lanes, outputs, doors, folder, lifeline.restarts, self._is_replay)
        self._farewell = Farewell(outputs, lossless)
        self._joined_by = math.inf
        self._faults = Tally()

        self._turns, from_moments = Stream(), Stream()
        applied = self._turns.map(Lane.step)
        applied.sink(outputs.record_samples)  # first: what was published is never missing from the record
        applied.sink(outputs.publish_samples)
        applied.sink(outputs.push_to_outlets)
        reports = from_moments.map(doors.moments.accept).flatten()
        reports.sink(lambda report: lanes.take_from_moments(*report))

        loop.read(doors.producers.socket, partial(doors.producers.take, self._ingest.take))
        loop.read(doors.commands.socket, partial(doors.commands.take, partial(take_command, lanes)))
        loop.read(doors.moments.socket, from_moments.emit)
        for publisher in outputs.publishers:
            loop.read(publisher.socket, publisher.take_subscription)
        loop.every(BEAT_S, self._beat)
        loop.every(_STATUS_S, self._keep_house)
        loop.every(_TICK_S, self._tick)

    def run(self) -> None:
        if self._feed:
            self._feed.pump(self._lanes)
        if not self._is_replay:
            self._lanes.restore()
        self._loop.run(self._work)
        if self._feed:
            self._feed.stop()

    def _work(self) -> bool:
        """Give one turn to each lane that may have work."""
        if self._feed:
            self._feed.pump(self._lanes)
        stirred = [] if self._outputs.held else self._lanes.take_stirred()
        for lane in stirred:
            if lane.has_work:
                self._take_turn(lane)
            self._lanes.advance(lane)
        return bool(stirred)

    def _take_turn(self, lane: Lane) -> None:
        try:
            self._turns.emit(lane)
        except Exception as error:  # one stream's fault must not end the others
            if self._faults.add():
                _log.exception("%s: a block could not be processed", lane.name)
                self._outputs.events(lane, [Event("fault", lane.position, f"a block was lost to {error!r}")])

    def _tick(self) -> None:
        self._ingest.acknowledge()
        for publisher in self._outputs.publishers:
            publisher.flush()
        if not (feed := self._feed):
            return
        # A file can wait for the other stages and for subscribers. A device cannot.
        if not feed.started and (not feed.is_file or self._all_have_joined()):
            feed.start()
        ended = self._is_replay and feed.lane and not feed.lane.refusal and not any(self._lanes)
        if ended and feed.lane and self._farewell.say(feed.lane):
            self._lifeline.beat(finished=True)
            self._loop.stop()

    def _all_have_joined(self) -> bool:
        heard = any(publisher.has_audience for publisher in self._outputs.publishers)
        if heard or not self._config.wait_for_subscriber:
            self._joined_by = min(self._joined_by, time.monotonic() + _JOIN_S)
        return time.monotonic() > self._joined_by and self._status.stages()["solver"]["alive"]

    def _keep_house(self) -> None:
        self._ingest.expire()
        self._outputs.announce_record_trouble()
        self._lanes.flush_paused()
        self._status.publish()

    def _beat(self) -> None:
        lane = self._feed.lane if self._feed else None
        self._lifeline.beat(endpoints=self._doors.endpoints, position=lane.position if lane else 0)
