"""A stage's tie to whatever watches over it: `streamica run`, systemd, or nobody."""

import contextlib
import json
import logging
import os
import shutil
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import connection
from typing import Any

from streamica.daemon.logs import COMPILING

BEAT_S = 0.25

_MOST_UNSENT_BEATS = 16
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
        self._fifths_compiled = -1

    def tell_compiling(self, share: float) -> None:
        """Before the first beat: this share of the kernels is ready."""
        if int(5 * share) > self._fifths_compiled:
            self._fifths_compiled = int(5 * share)
            _log.info("%s: %.0f%%", COMPILING, 100 * share)

    def beat(self, **news: Any) -> None:
        notify_systemd("READY=1\nWATCHDOG=1")
        if not self._ready:
            self._ready = True
            log_endpoints(news.get("endpoints", {}))


class SupervisedLifeline(Lifeline):
    """Messages of JSON over an inherited connection, which leaves the standard streams to samples.

    The first brings the orders, and any more asks the stage to stop. Beats go the other way.
    """

    def __init__(self, handle: int) -> None:
        super().__init__()
        self._connection = _inherited(handle)
        orders = json.loads(self._connection.recv_bytes())
        self.config_json: str = orders["config"]
        self.log_level: int = orders["log_level"]
        self.inherited, self.restarts = orders["inherited"], orders["restarts"]
        # A suspended supervisor must not stop the samples. Python waits for this thread before it exits.
        self._sender = ThreadPoolExecutor(1, "beats")
        self._room = threading.Semaphore(_MOST_UNSENT_BEATS)
        threading.Thread(target=self._obey, args=[orders["folder"]], daemon=True).start()

    def tell_compiling(self, share: float) -> None:
        super().tell_compiling(share)
        self.beat(compiling=share)

    def beat(self, **news: Any) -> None:
        if self._room.acquire(blocking=False):
            sent = self._sender.submit(self._connection.send_bytes, json.dumps(news).encode())
            sent.add_done_callback(lambda _: self._room.release())

    def _obey(self, folder: str) -> None:
        with contextlib.suppress(EOFError, OSError):  # the other end has closed, which no kill can prevent
            while self._connection.recv_bytes():
                terminate_self()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)


def terminate_self() -> None:
    """Run this process's handler for SIGTERM. On Windows `os.kill` runs none, whoever calls it."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)  # unlike the above, it also wakes the main thread


def _inherited(handle: int) -> Any:
    """One end of a `multiprocessing.Pipe`, which this stage's own children are not to hold open."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, False)
        return connection.PipeConnection(handle)
    os.set_inheritable(handle, False)
    return connection.Connection(handle)
