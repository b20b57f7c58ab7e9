"""One stage's process, as the supervisor sees it."""

import contextlib
import json
import logging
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
        self.started = self.heard = time.monotonic()
        self.news.pop("error", None)
        orders = {
            "config": self._config.model_dump_json(),
            "inherited": self.news,
            "restarts": self.restarts,
            "folder": self._folder,
            "log_level": logging.getLogger("streamica").getEffectiveLevel(),
        }
        # In a process group of its own, Ctrl-C passes it by, and its workers can be killed along with it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "streamica", "stage", self.name, "--supervised"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"},
            process_group=0,
            bufsize=0,
        )
        self._listener = threading.Thread(target=self._listen, args=[self._process, orders], daemon=True)
        self._listener.start()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self, grace_s: float = 0.0) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(grace_s)
        if hasattr(os, "killpg"):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._listener.join()
        for pipe in filter(None, [self._process.stdin, self._process.stdout]):
            pipe.close()

    def _listen(self, process: subprocess.Popen[bytes], orders: dict[str, Any]) -> None:
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(orders).encode() + b"\n")
        for line in process.stdout:
            self.news = self.news | json.loads(line)
            self.heard = time.monotonic()
            if not self.ready and "error" not in self.news:
                self.ready = self.ever_ready = True
                self._wake()
        self._wake()
