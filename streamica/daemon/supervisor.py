"""`streamica run`: starts the stages as processes, and restarts any that dies or hangs."""

import logging
import os
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from streamica.daemon.child import Child
from streamica.daemon.config import Config, Stages
from streamica.daemon.lifeline import log_endpoints, notify_systemd
from streamica.daemon.logs import fate_of
from streamica.errors import StreamicaError

_STAGES = ("gateway", "moments", "solver")
_LOOK_S = 0.1
_STARTUP_S = 600.0  # the first run compiles kernels
_FAILED_STARTS = 5
_LONGEST_PAUSE_S = 10.0
_GRACE_S = 3.0
_log = logging.getLogger(__name__)


class Supervisor:
    """Runs until `stop`, or until a replay has finished.

    While kernels are compiled, `tell_compiling` is given the share of them that are ready.
    """

    def __init__(self, config: Config, tell_compiling: Callable[[float], object] = lambda _: None) -> None:
        # Whole paths can be made again even if the working folder itself is deleted.
        paths = {
            key: path.absolute() for key in ("model", "state", "record") if (path := getattr(config, key))
        }
        self._config = config.model_copy(update=paths)
        self._folder = Path()  # of the sockets between stages
        self._children: dict[str, Child] = {}
        self._hang_s = dict.fromkeys((*_STAGES, "dashboard"), config.hang_s)
        self._restart_at: dict[str, float] = {}
        self._woken = threading.Event()
        self._tell_compiling = tell_compiling
        self._stopping = False

    def stop(self, *_: object) -> None:
        """Safe in a signal handler and from another thread."""
        self._stopping = True

    def run(self, ready: Callable[[dict[str, str]], object] = lambda _: None) -> None:
        """`ready` is given the gateway's endpoints, and the page's address, once they can be reached."""
        with tempfile.TemporaryDirectory(prefix="streamica-") as folder:
            self._folder = Path(folder)
            config = self._config.model_copy(update={"stages": _links(self._config.stages, folder)})
            try:
                for name in _STAGES:
                    self._children[name] = Child(name, config, folder, self._woken.set)
                if endpoints := self._await_endpoints(config, folder):
                    log_endpoints(endpoints)
                    ready(endpoints)
                while self._watch():
                    notify_systemd("READY=1\nWATCHDOG=1")
            finally:
                for child in self._children.values():
                    child.ask_to_stop()
                for child in self._children.values():
                    child.kill(_GRACE_S)

    def _await_endpoints(self, config: Config, folder: str) -> dict[str, str] | None:
        if not self._await(gateway := self._children["gateway"]):
            return None
        endpoints = gateway.news["endpoints"]
        if not config.http:
            return endpoints
        page = Child("dashboard", config.model_copy(update=endpoints), folder, self._woken.set)
        self._children[page.name] = page
        return endpoints | page.news["endpoints"] if self._await(page) else None

    def _await(self, child: Child) -> bool:
        while not child.ever_ready and self._watch():
            pass
        return child.ever_ready

    def _watch(self) -> bool:
        """Look once at each stage. False when the daemon is to end."""
        began = time.monotonic()
        self._woken.wait(_LOOK_S)
        self._woken.clear()
        gateway = self._children["gateway"]
        if gateway.news.get("finished"):
            return gateway.exit_code is None and not self._stopping
        was_suspended = time.monotonic() - began > 10 * _LOOK_S
        self._restore_folder()
        for child in self._children.values():
            if was_suspended:  # its beats have not been read yet
                child.heard = time.monotonic()
            if not self._stopping:
                self._look_at(child)
        if (share := self._children["moments"].compiling) is not None:
            self._tell_compiling(share)
        return not self._stopping

    def _restore_folder(self) -> None:
        """Systems clear out their temporary folder. The stages then make their socket files again."""
        with suppress(OSError):  # it is there, or cannot be made yet
            self._folder.mkdir(mode=0o700, parents=True)
        with suppress(OSError):
            if hasattr(os, "geteuid") and self._folder.lstat().st_uid != os.geteuid():
                raise StreamicaError(f"{self._folder} now belongs to another user. Start the daemon again.")

    def _look_at(self, child: Child) -> None:
        now = time.monotonic()
        silence_s = now - child.heard
        if child.name in self._restart_at:
            if now >= self._restart_at[child.name]:
                del self._restart_at[child.name]
                child.start()
        elif (code := child.exit_code) is not None:
            if not child.news.get("finished"):
                self._replace(child, fate_of(code))
        elif not child.ready and silence_s > _STARTUP_S:
            self._replace(child, f"did not start in {silence_s:.0f} s")
        elif child.ready and silence_s > self._hang_s[child.name]:
            # In case it was only slow, and will be as slow again.
            self._hang_s[child.name] = min(1.5 * silence_s, 6 * self._config.hang_s)
            self._replace(child, f"hung for {silence_s:.0f} s")

    def _replace(self, child: Child, fate: str) -> None:
        child.kill()
        error = child.news.get("error")
        # No restart mends bad input or a bad setting. But a cluster that has gone may come back.
        if error and (child.name == "gateway" or not child.ever_ready):
            raise StreamicaError(error)
        if child.name == "gateway" and (self._config.input_is_pipe or self._config.output_is_pipe):
            raise StreamicaError(f"the gateway {fate}, and its place in the pipe is lost. Start it again.")
        child.failed_starts = 0 if child.ready else child.failed_starts + 1
        if child.failed_starts >= _FAILED_STARTS and not child.ever_ready:
            raise StreamicaError(f"the {child.name} stage cannot start: it {fate}. See its output above.")
        _log.warning("the %s stage %s; restarting it", child.name, f"failed: {error}" if error else fate)
        self._restart_at[child.name] = time.monotonic() + min(child.failed_starts / 2, _LONGEST_PAUSE_S)
        self._woken.set()


@contextmanager
def running(
    config: Config, tell_compiling: Callable[[float], object] = lambda _: None
) -> Iterator[dict[str, str]]:
    """A daemon beside the calling program, for as long as the block lasts."""
    supervisor = Supervisor(config, tell_compiling)
    endpoints: Future[dict[str, str]] = Future()
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(supervisor.run, endpoints.set_result)
        try:
            while not endpoints.done():
                with suppress(TimeoutError):
                    run.result(_LOOK_S)
            yield endpoints.result()
        finally:
            supervisor.stop()
            run.result()


def _links(given: Stages, folder: str) -> Stages:
    """Sockets in a folder that only this user can enter; loopback ports where there are no such sockets."""

    def private(name: str) -> str:
        if hasattr(socket, "AF_UNIX") and len(folder) < 90:
            return f"ipc://{folder}/{name}"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return f"tcp://127.0.0.1:{probe.getsockname()[1]}"

    return Stages(moments=given.moments or private("moments"), solver=given.solver or private("solver"))
