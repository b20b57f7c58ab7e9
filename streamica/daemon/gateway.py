"""The gateway stage: takes samples in, applies each stream's latest model, and publishes."""

import logging
import math
import time
from contextlib import ExitStack, closing
from functools import partial

import zmq
from streamz import Stream

from streamica.daemon import status
from streamica.daemon.config import Config
from streamica.daemon.control import take_command
from streamica.daemon.feed import Feed
from streamica.daemon.ingest import Ingest
from streamica.daemon.lane import Lane
from streamica.daemon.lanes import Lanes
from streamica.daemon.lifeline import BEAT_S, Lifeline
from streamica.daemon.loop import Loop
from streamica.daemon.memory import Memory
from streamica.daemon.outputs import Outputs
from streamica.daemon.requests import Requests
from streamica.io.checkpoint import StateFolder
from streamica.io.recorder import Recorder
from streamica.net import sockets
from streamica.net.link import Host
from streamica.net.publisher import Publisher
from streamica.net.security import Guard
from streamica.records import Event

_TICK_S = 0.02
_STATUS_S = 1.0
_JOIN_S = 0.3  # a subscriber that was waiting for the daemon connects within 0.2 s
_FAREWELL_S = 8.0
_log = logging.getLogger(__name__)


def serve(config: Config, lifeline: Lifeline, context: zmq.Context, guard: Guard) -> None:
    with ExitStack() as stack:
        _Gateway(config, lifeline, context, guard, stack).run()


class _Gateway:
    def __init__(
        self, config: Config, lifeline: Lifeline, context: zmq.Context, guard: Guard, stack: ExitStack
    ) -> None:
        self._config, self._lifeline, self._guard = config, lifeline, guard
        self._loop = loop = Loop()
        self._feed = Feed(config, loop.post, lifeline.inherited.get("position", 0)) if config.input else None
        self._is_replay = bool(self._feed and self._feed.is_file and not config.listen)
        self._endpoints: dict[str, str] = {}
        self._ready_at = self._farewell_at = math.inf
        self._faults = 0

        lossless = self._is_replay and config.wait_for_subscriber
        news = samples = Publisher(context, lossless)
        self._bind("publish", news.socket, config.publish or sockets.DEFAULT_PUBLISH)
        if config.publish_samples not in (None, config.publish) or str(config.publish_samples).endswith("*"):
            samples = Publisher(context, lossless)
            self._bind("publish_samples", samples.socket, config.publish_samples)
        producers, commands = Requests(context, config.limits.block_bytes), Requests(context, 0)
        self._bind(
            "listen", producers.socket, config.listen or (None if config.input else sockets.DEFAULT_LISTEN)
        )
        self._bind("control", commands.socket, config.control or "tcp://127.0.0.1:*")
        self._moments = Host(context, "moments")
        guard.bind(self._moments.socket, str(config.stages.moments))

        folder = stack.enter_context(StateFolder(config.state)) if config.state else None
        recorder = stack.enter_context(Recorder(config.record)) if config.record else None
        self._outputs = outputs = Outputs(news, samples, recorder, config.lsl)
        memory = stack.enter_context(closing(Memory(folder, loop.post)))
        self._lanes = lanes = Lanes(config, outputs, memory, self._moments)
        self._ingest = Ingest(config, lanes, producers.send)
        self._status = status.Reporter(lanes, outputs, self._moments, folder, [producers, commands])

        self._turns = Stream()
        applied = self._turns.map(Lane.step)
        applied.sink(outputs.record_samples)  # first: what was published is never missing from the record
        applied.sink(outputs.publish_samples)
        applied.sink(outputs.push_to_outlets)

        from_moments = Stream()
        from_moments.map(self._moments.accept).flatten().sink(
            lambda message: lanes.take_from_moments(*message)
        )

        if "listen" in self._endpoints:
            loop.read(producers.socket, partial(producers.take, self._ingest.take))
        loop.read(commands.socket, partial(commands.take, partial(take_command, lanes)))
        loop.read(self._moments.socket, from_moments.emit)
        for publisher in outputs.publishers:
            loop.read(publisher.socket, publisher.take_subscription)

    def run(self) -> None:
        if self._feed:
            self._feed.pump(self._lanes)
        if not self._is_replay:
            self._lanes.restore()
        self._loop.every(BEAT_S, self._beat)
        self._loop.every(_STATUS_S, self._keep_house)
        self._loop.every(_TICK_S, self._tick)
        self._loop.run(self._work)
        self._ingest.acknowledge()
        if self._feed:
            self._feed.stop()

    def _bind(self, name: str, socket: zmq.Socket, endpoint: str | None) -> None:
        if endpoint:  # after a restart, a port that was left to the system is the one that clients know
            known = self._lifeline.inherited.get("endpoints", {}).get(name)
            self._endpoints[name] = self._guard.bind(socket, known or endpoint)

    def _work(self) -> bool:
        """Give one turn to each lane that may have work."""
        if self._feed:
            self._feed.pump(self._lanes)
        if self._outputs.news.held or self._outputs.samples.held:
            return False
        stirred = self._lanes.take_stirred()
        for lane in stirred:
            if lane.has_work:
                self._take_turn(lane)
            self._lanes.advance(lane)
        return bool(stirred)

    def _take_turn(self, lane: Lane) -> None:
        try:
            self._turns.emit(lane)
        except Exception as error:  # one stream's fault must not end the others
            self._faults += 1
            if self._faults.bit_count() == 1:  # the first, second, fourth, ...
                _log.exception("%s: a block could not be processed", lane.name)
                self._outputs.events(lane, [Event("fault", lane.position, f"a block was lost to {error!r}")])

    def _tick(self) -> None:
        self._ingest.acknowledge()
        for publisher in self._outputs.publishers:
            publisher.flush()
        if self._feed and not self._feed.started and self._may_start(self._feed):
            self._feed.start()
        if self._is_replay and self._feed and self._feed.lane and not any(self._lanes):
            self._finish(self._feed.lane)

    def _may_start(self, feed: Feed) -> bool:
        """A file can wait for the other stages and for subscribers. A device cannot."""
        if not feed.is_file:
            return True
        heard = any(publisher.has_audience for publisher in self._outputs.publishers)
        if heard or not self._config.wait_for_subscriber:
            self._ready_at = min(self._ready_at, time.monotonic() + _JOIN_S)
        return time.monotonic() > self._ready_at and self._status.stages()["solver"]["alive"]

    def _finish(self, lane: Lane) -> None:
        """End a replay. A subscriber that has overflowed hears nothing until it catches up, so repeat."""
        publishers, now = self._outputs.publishers, time.monotonic()
        if any(publisher.held for publisher in publishers):
            return
        self._farewell_at = min(self._farewell_at, now + _FAREWELL_S)
        self._outputs.position(lane)
        for publisher in publishers:
            publisher.publish("finished", "", {})
        if any(publisher.held for publisher in publishers):
            return
        if now > self._farewell_at or not any(publisher.overflows for publisher in publishers):
            linger_ms = -1 if self._config.wait_for_subscriber else max(self._farewell_at - now, 1) * 1000
            for publisher in publishers:
                publisher.socket.linger = int(linger_ms)
            self._lifeline.beat(finished=True)
            self._loop.stop()

    def _keep_house(self) -> None:
        self._ingest.expire()
        recorder = self._outputs.recorder
        for event in recorder.take_events() if recorder else ():
            self._outputs.announce("", event)
        for lane in self._lanes:
            if time.monotonic() - lane.accounts.last_offer > _STATUS_S:
                lane.backlog.seal()  # a stream that has paused is learnt to its end
                self._lanes.stir(lane)
        self._status.publish(
            self._lifeline.restarts, {"endpoints": self._endpoints, "replay": self._is_replay}
        )

    def _beat(self) -> None:
        lane = self._feed.lane if self._feed else None
        self._lifeline.beat(endpoints=self._endpoints, position=lane.position if lane else 0)
