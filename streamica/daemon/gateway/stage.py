"""Wires the gateway together: its sockets, its graph and its timers."""

import logging
import math
import time
from contextlib import ExitStack, closing
from functools import partial

import zmq
from streamz import Stream

from streamica import kernels
from streamica.daemon.config import Config
from streamica.daemon.gateway.commands import take_command
from streamica.daemon.gateway.endpoints import Endpoints
from streamica.daemon.gateway.ingest import Ingest
from streamica.daemon.gateway.lane import Applied, Lane
from streamica.daemon.gateway.last_models import LastModels
from streamica.daemon.gateway.outputs import Outputs
from streamica.daemon.gateway.own_input import OwnInput
from streamica.daemon.gateway.own_output import OwnOutput
from streamica.daemon.gateway.registry import Registry
from streamica.daemon.gateway.requests import Handler, Requests
from streamica.daemon.gateway.status import Status
from streamica.daemon.lifeline import BEAT_S, Lifeline
from streamica.daemon.logs import Tally
from streamica.daemon.loop import Loop
from streamica.errors import import_extra
from streamica.io.recorder import Recorder, RecordError
from streamica.io.state_folder import StateFolder
from streamica.net import sockets
from streamica.net.security import Guard
from streamica.records import Event

_TICK_S = 0.02
_STARVED_S = _TICK_S / 4  # if samples wait this long for a core in one tick, learning is to give way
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
        inherited = lifeline.inherited
        if config.lsl.cleaned or config.lsl.sources:  # now, not when a producer first comes
            import_extra("pylsl", "eeg", "--lsl")
        self._input = OwnInput(config, loop.post, inherited.get("position", 0)) if config.input else None
        self._output = OwnOutput(config, loop.post, lifeline.restarts > 0) if config.output else None
        stack.callback(self._close_own_ends)
        self._endpoints = endpoints = Endpoints(config, context, guard, inherited.get("endpoints", {}))
        folder = stack.enter_context(StateFolder(config.state)) if config.state else None
        recorder = None
        if config.record:
            recorder = stack.enter_context(Recorder(config.record, config.record_part, config.record_limit))
        last_models = stack.enter_context(closing(LastModels(folder, config.limits, loop.post)))
        self._outputs = outputs = Outputs(endpoints.news, endpoints.samples, recorder, config.lsl)
        stack.callback(outputs.close)
        self._registry = registry = Registry(config, outputs, last_models, endpoints.moments)
        self._ingest = Ingest(config, registry, endpoints.producers.send)
        self._status = Status(
            registry, outputs, endpoints, folder, lifeline.restarts, config.is_replay, self._own_losses
        )
        self._joined_by = math.inf
        self._starved_s = 0.0
        self._faults = Tally()

        self._turns, from_moments = Stream(), Stream()
        # A node costs each block about as much as unmixing it, so there is none that has nothing to do.
        applied = (self._turns.filter(outputs.record_next) if recorder else self._turns).map(Lane.step)
        applied.sink(outputs.publish_samples)
        if config.lsl.cleaned or config.lsl.sources:
            applied.sink(outputs.push_to_outlets)
        if self._output:
            applied.sink(partial(self._write, self._output))
        accepted = from_moments.map(endpoints.moments.accept)
        accepted.sink(self._status.follow_stages)
        reports = accepted.flatten()
        reports.sink(lambda report: registry.take_from_moments(*report))

        handlers: dict[Requests, Handler] = {
            endpoints.producers: self._ingest.take,
            endpoints.control: partial(take_command, registry),
        }
        for requests, handle in handlers.items():
            loop.read(requests.socket, partial(requests.take, handle), sockets.receive_raw)
            loop.every(_TICK_S, requests.cut_off_endless_messages)
        loop.read(endpoints.moments.socket, from_moments.emit)
        for publisher in outputs.publishers:
            loop.read(publisher.socket, publisher.take_subscription, sockets.receive_raw)
        loop.every(BEAT_S, self._beat)
        loop.every(BEAT_S, guard.restore_socket_files)
        loop.every(_STATUS_S, self._keep_house)
        loop.every(_TICK_S, self._tick)

    def run(self) -> None:
        # Or every stream would wait for them when one first removes something.
        kernels.prepare(kernels.CLEANING, alone=False)
        if self._input:
            self._input.pump(self._registry)
        if not self._config.is_replay:
            self._registry.restore()
        self._loop.run(self._work)

    def _close_own_ends(self) -> None:
        if self._input:
            self._input.close()
        if self._output:
            self._output.close()

    def _write(self, output: OwnOutput, applied: Applied) -> None:
        if self._input and applied.lane is self._input.lane:
            output.put(applied, may_drop=not self._input.can_wait)
        elif not self._input and self._config.name in (None, applied.lane.name):
            output.put(applied, may_drop=True)

    def _work(self) -> bool:
        if self._input and not (self._input.can_wait and self._output and self._output.is_behind):
            self._input.pump(self._registry)
        return not self._outputs.waiting and self._registry.give_turns(self._take_turn)

    def _take_turn(self, lane: Lane) -> None:
        try:
            self._turns.emit(lane)
        except Exception as error:  # one stream's fault must not end the others
            if self._faults.add():
                _log.exception("%s: a block could not be processed", lane.name)
                self._outputs.tell(lane, [Event("fault", lane.position, f"a block was lost to {error!r}")])

    def _tick(self) -> None:
        before, self._starved_s = self._starved_s, self._loop.starved_s
        if self._starved_s - before > _STARVED_S:
            self._endpoints.moments.send("slow_down", "", {})
        self._ingest.acknowledge()
        for publisher in self._outputs.publishers:
            publisher.flush()
        if self._output:
            self._output.check()
            if self._output.has_ended:
                self._finish()
        if not self._input:
            return
        # A file can wait for the other stages and for subscribers. A device cannot, nor a pipe unless asked.
        waits = self._config.input_is_file or (self._config.is_replay and self._config.wait_for_subscriber)
        if not self._input.started and (not waits or self._all_have_joined()):
            self._input.start()
        if self._input.failure and self._input.lane:
            if self._is_through(self._input.lane):
                raise self._input.failure
        elif self._config.is_replay and self._input.lane:
            self._end_with(self._input.lane)

    def _end_with(self, lane: Lane) -> None:
        """Stop once a replay's lane has closed, its record is whole, and subscribers have been told."""
        if lane.is_held_up:
            raise RecordError(f"{lane.record_trouble} Run it again to go on from sample {lane.position}.")
        if self._is_through(lane) and not lane.refusal and self._outputs.finish(lane):
            if self._outputs.recorder:
                self._outputs.recorder.finish()
            self._finish()

    def _is_through(self, lane: Lane) -> bool:
        return not self._registry.is_open(lane) and (not self._output or self._output.is_flushed)

    def _finish(self) -> None:
        self._lifeline.beat(finished=True)
        self._loop.stop()

    def _own_losses(self) -> dict[str, int]:
        return {
            "skipped_input": self._input.skipped.count if self._input else 0,
            "output_lost_samples": self._output.lost_samples if self._output else 0,
        }

    def _all_have_joined(self) -> bool:
        heard = any(publisher.has_audience for publisher in self._outputs.publishers)
        if heard or not self._config.wait_for_subscriber:
            self._joined_by = min(self._joined_by, time.monotonic() + _JOIN_S)
        return time.monotonic() > self._joined_by and self._status.stages()["solver"]["alive"]

    def _keep_house(self) -> None:
        self._ingest.expire()
        self._registry.keep_house()
        self._outputs.check_record()
        self._status.publish()

    def _beat(self) -> None:
        lane = self._input.lane if self._input else None
        self._lifeline.beat(endpoints=self._endpoints.bound, position=lane.position if lane else 0)
