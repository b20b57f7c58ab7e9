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
    """`known` holds a predecessor's endpoints: a port that was left to the system must not move."""

    def __init__(
        self, config: Config, context: zmq.Context, guard: Guard, known: dict[str, str], lossless: bool
    ) -> None:
        self.endpoints: dict[str, str] = {}

        def bind(name: str, socket: zmq.Socket, endpoint: str) -> None:
            bound = guard.bind(socket, known.get(name, endpoint) if endpoint.endswith("*") else endpoint)
            # Clients learn it from the status, and may work in another folder.
            self.endpoints[name] = (
                f"ipc://{Path(bound[6:]).absolute()}" if bound.startswith("ipc://") else bound
            )

        publish = config.publish or sockets.DEFAULT_PUBLISH
        self.news = self.samples = Publisher(context, lossless)
        bind("publish", self.news.socket, publish)
        if config.publish_samples not in (None, self.endpoints["publish"]):
            self.samples = Publisher(context, lossless)
            bind("publish_samples", self.samples.socket, str(config.publish_samples))
        self.producers = Requests(context, config.limits.block_bytes)
        if config.listen or not config.input:
            bind("listen", self.producers.socket, config.listen or sockets.DEFAULT_LISTEN)
        # Whoever chose a socket file for its permissions must not find a port open beside it.
        beside_publish = f"{publish}.ctl" if publish.startswith("ipc://") else "tcp://127.0.0.1:*"
        self.commands = Requests(context, 0)
        known = {}  # clients look this one up each time, and its old port may have been taken
        bind("control", self.commands.socket, config.control or beside_publish)
        self.moments = Host(context, "moments")
        guard.bind(self.moments.socket, str(config.stages.moments))
