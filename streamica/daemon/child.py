"""One stage's process, as the supervisor sees it."""

import contextlib
import json
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from streamica.daemon.config import Config


class Child:
    """Each start is a new process, which inherits what the last one's beats said."""

    def __init__(self, name: str, config: Config, folder: str, wake: Callable[[], None]) -> None:
        self.name = name
        self.news: dict[str, Any] = {}
        self.restarts = -1
        self.failed_starts = 0
        self.ever_ready = False
        self._config, self._folder, self._wake = config, folder, wake
        self.start()

    @property
    def exit_code(self) -> int | None:
        """None until the process has ended and its last words have been read."""
        return None if self._listener.is_alive() else self._process.poll()

    def start(self) -> None:
        self.restarts += 1
        self.ready = False
        self.compiling: float | None = None  # the share of the kernels that are ready, until all are
        self.heard = time.monotonic()
        self.news.pop("error", None)
        orders = {
            "config": self._config.model_dump_json(),
            "inherited": self.news,
            "restarts": self.restarts,
            "folder": self._folder,
            "log_level": logging.getLogger("streamica").getEffectiveLevel(),
        }
        self._lifeline, theirs = multiprocessing.Pipe()
        with theirs:
            command = ["-P", "-m", "streamica", "stage", self.name, "--lifeline", str(theirs.fileno())]
            is_gateway = self.name == "gateway"
            self._process = subprocess.Popen(
                [sys.executable, *command],
                stdin=0 if is_gateway and self._config.input_is_pipe else subprocess.DEVNULL,
                stdout=1 if is_gateway and self._config.output_is_pipe else 2,
                env={name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"},
                **_apart_with(theirs.fileno()),
            )
        self._listener = threading.Thread(target=self._listen, args=[orders], daemon=True)
        self._listener.start()

    def ask_to_stop(self) -> None:
        if not self.ready:  # it is not listening yet, and a worker that it is starting would complain
            return self._signal_group(signal.SIGTERM)
        with contextlib.suppress(OSError):  # it has ended
            self._lifeline.send_bytes(b"stop")

    def kill(self, grace_s: float = 0.0) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(grace_s)
        self._signal_group(getattr(signal, "SIGKILL", signal.SIGTERM))
        self._process.kill()
        self._process.wait()
        self._listener.join()
        self._lifeline.close()

    def _signal_group(self, number: int) -> None:
        if sys.platform == "win32":  # there, workers only end by themselves, when they see that it has
            return self._process.terminate()
        # macOS refuses to signal a group that holds only zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def _listen(self, orders: dict[str, Any]) -> None:
        with contextlib.suppress(EOFError, OSError):  # it has ended
            self._lifeline.send_bytes(json.dumps(orders).encode())
            while beat := self._lifeline.recv_bytes():
                news, self.heard = json.loads(beat), time.monotonic()
                self.compiling = news.pop("compiling", None)
                self.news = self.news | news
                if not self.ready and self.compiling is None and "error" not in self.news:
                    self.ready = self.ever_ready = True
                    self._wake()
        self._wake()


def _apart_with(handle: int) -> dict[str, Any]:
    """`Popen`'s options for a process that inherits the handle, in a group that Ctrl-C passes by."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        handles = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        return {"startupinfo": handles, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"pass_fds": [handle], "process_group": 0}
