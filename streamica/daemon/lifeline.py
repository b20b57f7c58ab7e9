"""A stage's tie to whatever watches over it: `streamica run`, systemd, or nobody."""

import contextlib
import json
import logging
import os
import shutil
import socket
import sys
import threading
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
    """Orders come as a line of JSON on standard input, and beats go as such lines to standard output."""

    def __init__(self) -> None:
        orders = json.loads(sys.stdin.readline())
        self.config_json: str = orders["config"]
        self.log_level: int = orders["log_level"]
        self.inherited, self.restarts = orders["inherited"], orders["restarts"]
        self._beats = os.dup(1)
        os.dup2(2, 1)  # a library that prints must not garble the beats
        os.set_blocking(self._beats, False)  # nor a suspended supervisor stop the samples
        threading.Thread(target=_exit_with_supervisor, args=[orders["folder"]], daemon=True).start()

    def beat(self, **news: Any) -> None:
        with contextlib.suppress(OSError):
            os.write(self._beats, json.dumps(news).encode() + b"\n")


def _exit_with_supervisor(folder: str) -> None:
    os.read(0, 1)  # returns when the pipe's other end closes, which no kill can prevent
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
