"""The status message, from which the page, the metrics and `streamica status` all read."""

import logging
import os
import time
from collections.abc import Callable

from streamica.daemon.gateway.endpoints import Endpoints
from streamica.daemon.gateway.outputs import Outputs
from streamica.daemon.gateway.registry import Registry
from streamica.io.state_folder import StateFolder
from streamica.net.link import Message
from streamica.wire import Fields

_log = logging.getLogger(__name__)


class Status:
    """Gathers the gateway's figures, and those that the other stages send with their greetings."""

    def __init__(
        self,
        registry: Registry,
        outputs: Outputs,
        endpoints: Endpoints,
        folder: StateFolder | None,
        restarts: int,
        is_replay: bool,
        own_losses: Callable[[], Fields],
    ) -> None:
        self._own_losses = own_losses
        self._registry, self._outputs, self._endpoints, self._folder = registry, outputs, endpoints, folder
        self._restarts, self._is_replay = restarts, is_replay
        self._moments = endpoints.moments
        self._began = time.monotonic()
        self._overloaded = False
        self._told_solver: Fields | None = None

    def stages(self) -> Fields:
        moments = self._moments.guest_status()
        solver = self._moments.greeting.get("solver", {"alive": False, "restarts": 0, "pid": None})
        return {"moments": moments, "solver": solver | {"alive": solver["alive"] and moments["alive"]}}

    def follow_stages(self, heard: list[Message]) -> None:
        """Publish a change at once: whoever has seen a model must not be told that its solver is down."""
        joined = any(kind == "joined" for kind, _, _ in heard)
        if joined or self._moments.greeting.get("solver") != self._told_solver:
            self.publish()

    def publish(self) -> None:
        self._told_solver = self._moments.greeting.get("solver")
        streams = {lane.name: lane.status() for lane in self._registry}
        self._note_overload([name for name, stream in streams.items() if stream["overloaded"]])
        recorder = self._outputs.recorder
        status = {
            "uptime_s": time.monotonic() - self._began,
            "overloaded": self._overloaded,
            "refused_messages": self._endpoints.producers.refused + self._endpoints.control.refused,
            "subscriber_overflows": self._outputs.overflows,
            "checkpoint_failures": self._folder.failures if self._folder else 0,
            "record_failing": bool(recorder and recorder.trouble),
            "record_lost_samples": self._outputs.unrecorded,
            "record_lost_files": recorder.lost_files if recorder else 0,
            **self._own_losses(),
            "waiting_for_subscriber": self._outputs.waiting or self._outputs.waits_to_finish,
            "solver_retries": self._moments.greeting.get("solver_retries", 0),
            "stages": {
                "gateway": {"alive": True, "restarts": self._restarts, "pid": os.getpid()},
                **self.stages(),
            },
            "endpoints": self._endpoints.bound,
            "replay": self._is_replay,
            "streams": streams,
        }
        if self._outputs.waiting:
            return self._outputs.news.retain_for_those_with_room("status", "", status)
        self._outputs.news.retain("status", "", status)
        for lane in self._registry:
            self._outputs.publish_position(lane)

    def _note_overload(self, streams: list[str]) -> None:
        if streams and not self._overloaded:
            _log.warning("overloaded: refits come less often than configured, for %s first", streams[0])
        elif self._overloaded and not streams:
            _log.info("no longer overloaded")
        self._overloaded = bool(streams)
