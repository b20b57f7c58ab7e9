"""The gateway's sockets, and where each is bound."""

from pathlib import Path

import zmq

from streamica.daemon.config import Config
from streamica.daemon.gateway.requests import Requests
from streamica.net import sockets
from streamica.net.link import Host
from streamica.net.publisher import Publisher
from streamica.net.security import Guard


class Endpoints:
    """`before` holds a predecessor's endpoints: a port that was left to the system must not move."""

    def __init__(self, config: Config, context: zmq.Context, guard: Guard, before: dict[str, str]) -> None:
        self.bound: dict[str, str] = {}
        self._guard = guard
        # Clients look up the control port each time, and its old number may have been taken.
        self._before = {name: endpoint for name, endpoint in before.items() if name != "control"}

        lossless = config.is_replay and config.wait_for_subscriber
        publish = config.publish or sockets.DEFAULT_PUBLISH
        self.news = self.samples = Publisher(context, lossless)
        self._bind("publish", self.news.socket, publish)
        if config.publish_samples and config.publish_samples != self.bound["publish"]:
            self.samples = Publisher(context, lossless)
            self._bind("publish_samples", self.samples.socket, config.publish_samples)

        self.producers = Requests(context, config.limits.block_bytes)
        if config.listen or not config.input:
            self._bind("listen", self.producers.socket, config.listen or sockets.DEFAULT_LISTEN)

        # Whoever chose a socket file for its permissions must not find a port open beside it.
        beside_publish = f"{publish}.ctl" if publish.startswith("ipc://") else "tcp://127.0.0.1:*"
        self.control = Requests(context, 0)
        self._bind("control", self.control.socket, config.control or beside_publish)

        self.moments = Host(context, "moments")
        guard.bind(self.moments.socket, str(config.stages.moments))

    def _bind(self, name: str, socket: zmq.Socket, endpoint: str) -> None:
        bound = self._guard.bind(
            socket, self._before.get(name, endpoint) if endpoint.endswith("*") else endpoint
        )
        if bound.startswith("ipc://"):  # clients learn it from the status, and may work in another folder
            bound = f"ipc://{Path(bound.removeprefix('ipc://')).absolute()}"
        self.bound[name] = bound
