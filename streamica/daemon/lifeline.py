"""A stage's tie to whatever watches over it: `streamica run`, systemd, or nobody."""

import contextlib
import json
import logging
import os
import selectors
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Iterable
from typing import Any

BEAT_S = 0.25

_log = logging.getLogger(__name__)


def notify_systemd(state: str) -> None:
    """See sd_notify(3). Does nothing outside systemd."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


def log_endpoints(endpoints: dict[str, str]) -> None:
    if endpoints:
        _log.info("serving: %s", ", ".join(f"{name} {endpoint}" for name, endpoint in endpoints.items()))


class Lifeline:
    """For a stage that runs alone. The first beat says that it is ready."""

    def __init__(self) -> None:
        self.inherited: dict[str, Any] = {}  # what its predecessor's beats said
        self.restarts = 0
        self._ready = False

    def beat(self, **news: Any) -> None:
        notify_systemd("READY=1\nWATCHDOG=1")
        if not self._ready:
            self._ready = True
            log_endpoints(news.get("endpoints", {}))


class SupervisedLifeline(Lifeline):
    """Lines of JSON over an inherited socket, which leaves the standard streams to samples.

    The first line brings the orders, and any more asks the stage to stop. Beats go the other way.
    """

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        lines = self._socket.makefile("rb")
        orders = json.loads(lines.readline())
        self.config_json: str = orders["config"]
        self.log_level: int = orders["log_level"]
        self.inherited, self.restarts = orders["inherited"], orders["restarts"]
        self._room = selectors.DefaultSelector()
        self._room.register(self._socket, selectors.EVENT_WRITE)
        threading.Thread(target=_obey, args=[lines, orders["folder"]], daemon=True).start()

    def beat(self, **news: Any) -> None:
        with contextlib.suppress(OSError):
            if self._room.select(0):  # a suspended supervisor must not stop the samples
                self._socket.sendall(json.dumps(news).encode() + b"\n")


def terminate_self() -> None:
    """Run this process's handler for SIGTERM. On Windows `os.kill` runs none, whoever calls it."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)  # unlike the above, it also wakes the main thread


def _obey(lines: Iterable[bytes], folder: str) -> None:
    with contextlib.suppress(OSError):
        for _ in lines:  # they end when the other end closes, which no kill can prevent
            terminate_self()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
