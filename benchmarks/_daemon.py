"""A real `streamica run`, and the clients around it, for the daemon's benchmarks and tests."""

import contextlib
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import psutil

from streamica import StreamicaError, Subscriber, simulate
from streamica.net.subscriber import Message, fetch_status

STREAMICA = [sys.executable, "-m", "streamica"]
PATIENCE_S = 300.0  # enough for a first compilation on a busy machine


def wait_until(condition: Callable[[], Any], what: str) -> Any:
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


def refusal_of(call: Callable[[], object]) -> str:
    """The error of a client that gives up quickly. It tries again if the daemon was too slow to answer."""

    def attempt() -> str | None:
        try:
            call()
        except StreamicaError as error:
            return None if str(error).startswith("no answer") else str(error)
        raise AssertionError("it was not refused")

    return wait_until(attempt, "a refusal")


def mixture(channels: int, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Mixed Laplacian sources, and their mixing."""
    rng = np.random.default_rng(seed)
    mixing = simulate.mixing(channels, rng)
    return simulate.sources(["laplace"] * channels, count, rng) @ mixing.T, mixing


def is_running(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


class Daemon:
    """Works in a folder of its own. Its endpoints are socket files there, unless `tcp`."""

    def __init__(self, *flags: object, config: str = "", listen: bool = True, tcp: bool = False) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        self.publish, self.listen = (
            "tcp://127.0.0.1:*" if tcp else f"ipc://{self.folder}/{name}" for name in ("publish", "listen")
        )
        self.key: Path | None = None
        self.processes: list[subprocess.Popen[bytes]] = []
        self._flags = [*map(str, flags), "--publish", self.publish, *(["--listen", self.listen] * listen)]
        (self.folder / "daemon.toml").write_text(config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if error and self.processes:
            error.add_note(f"The daemon's log ends:\n{self.log[-3000:]}")
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.wait()
        self._scratch.cleanup()

    @property
    def process(self) -> subprocess.Popen[bytes]:
        return self.processes[-1]

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    def launch(self, *command: object) -> subprocess.Popen[bytes]:
        """Start a process that logs to `log` and ends with this object."""
        with (self.folder / "log").open("ab") as log:
            self.processes.append(subprocess.Popen(list(map(str, command)), cwd=self.folder, stderr=log))
        return self.process

    def start(self) -> Self:
        self.launch(*STREAMICA, "run", "daemon.toml", *self._flags)
        return self

    def ready(self) -> Self:
        """Start if need be, and wait until every stage is alive."""
        if not self.processes:
            self.start()
        if self.publish.endswith("*"):
            pattern = r"serving: publish (\S+), listen (\S+),"
            self.publish, self.listen = wait_until(lambda: re.search(pattern, self.log), "endpoints").groups()
        self.await_status(lambda status: all(stage["alive"] for stage in status["stages"].values()))
        return self

    def status(self) -> dict[str, Any]:
        return fetch_status(self.publish, self.key, PATIENCE_S)

    def await_status(self, condition: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
        with Subscriber(self.publish, kinds=["status"], key=self.key) as subscriber:

            def met() -> dict[str, Any] | None:
                message = subscriber.receive(1)
                if self.process.poll() is not None:
                    raise RuntimeError(f"the daemon has ended:\n{self.log}")
                return message.value if message and condition(message.value) else None

            return wait_until(met, "a status")

    def family(self) -> dict[str, psutil.Process]:
        """The supervisor, the stages and the solver's workers, by name."""
        found = {}
        with contextlib.suppress(psutil.NoSuchProcess):
            found["supervisor"] = supervisor = psutil.Process(self.process.pid)
            for process in supervisor.children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    words = process.cmdline()
                    if "stage" in words:
                        found[words[words.index("stage") + 1]] = process
                    elif "--multiprocessing-fork" in words:
                        found["worker 2" if "worker" in found else "worker"] = process
        return found


@contextlib.contextmanager
def collecting(endpoint: str, kinds: list[str], **options: Any) -> Iterator[list[Message]]:
    """A list that fills with what a subscriber receives, from the moment that the daemon knows of it."""
    messages: list[Message] = []
    stop, joined = threading.Event(), threading.Event()

    def collect() -> None:
        with Subscriber(endpoint, kinds=[*kinds, "status"], **options) as subscriber:
            while not stop.is_set():
                if (message := subscriber.receive(0.05)) and message.kind != "status":
                    messages.append(message)
                elif message:
                    joined.set()

    thread = threading.Thread(target=collect)
    thread.start()
    try:
        wait_until(joined.is_set, "the subscription")
        yield messages
    finally:
        stop.set()
        thread.join()
