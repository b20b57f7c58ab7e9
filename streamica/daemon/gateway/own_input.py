"""The daemon's own input (a file, an LSL stream or a publisher), read on a thread so that it may block."""

import dataclasses
import logging
import queue
import secrets
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from streamica.daemon.config import Config
from streamica.daemon.gateway.lane import Lane
from streamica.daemon.gateway.registry import Registry
from streamica.daemon.logs import one_line
from streamica.errors import InputError, StreamicaError
from streamica.io.lsl import open_lsl
from streamica.io.reading import open_recording
from streamica.io.replay import replay
from streamica.net.foreign import open_publisher
from streamica.records import Block, StreamInfo

_Item = StreamInfo | Block | Exception | None  # None is the end

_AHEAD_BLOCKS = 16
_log = logging.getLogger(__name__)


class OwnInput:
    """A file is opened at once, so that a bad one is refused before anything else starts."""

    def __init__(self, config: Config, wake: Callable[[], None], resume_at: int = 0) -> None:
        self._config, self._wake, self._resume_at = config, wake, resume_at
        self._input = str(config.input)
        self.lane: Lane | None = None
        self.started = False
        self._stop = threading.Event()
        self._read: queue.Queue[_Item] = queue.Queue(_AHEAD_BLOCKS)
        self._origin = secrets.token_hex(16)
        if config.input_is_file:
            path = Path(self._input)
            self._recording = open_recording(path, config.channels, config.sample_rate, config.stream)
            self._origin = f"{path.resolve()} {path.stat().st_mtime_ns}"
            self._read.put(self._recording.info)

    def start(self) -> None:
        self.started = True
        threading.Thread(target=self._run, name="input", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def pump(self, registry: Registry) -> None:
        """Pass on what has been read, as far as the lane has room."""
        if self.lane and self.lane.refusal:
            raise InputError(self.lane.refusal)
        while not self._read.empty() and not (self.lane and self.lane.waiting_bytes > self.lane.window_bytes):
            item = self._read.get()
            if isinstance(item, Exception):
                raise item
            if isinstance(item, StreamInfo):
                self.lane = self._open(registry, item)
            elif self.lane and item:
                registry.offer(self.lane, item)
            elif self.lane:
                registry.end(self.lane)

    def _open(self, registry: Registry, info: StreamInfo) -> Lane:
        info = dataclasses.replace(info, name=self._config.name or info.name.replace("/", "_"))
        live = not self._config.input_is_file or self._config.speed > 0
        start = self._resume_at if self._config.input_is_file else 0
        lane = registry.open(info, self._config.settings_for(info.name), live, self._origin, start)
        lane.waits_for_record = self._config.input_is_file
        if lane.position and not start:
            _log.warning(
                "the record has this file up to sample %d, so the replay goes on from there. "
                "To start again, name another --record.",
                lane.position,
            )
        return lane

    def _run(self) -> None:
        try:
            for block in self._blocks():
                if len(block.samples):
                    self._put(block)
            self._put(None)
        except Exception as error:
            self._put(error)

    def _blocks(self) -> Iterator[Block]:
        config = self._config
        if config.input_is_file:
            return replay(self._recording, config.speed, self.lane.position if self.lane else 0)
        scheme, _, address = self._input.partition(":")
        opener = open_lsl if scheme == "lsl" else open_publisher
        try:
            info, blocks = opener(address, config.channels, config.sample_rate, self._stop)
        except StreamicaError:
            raise
        except Exception as error:  # a restart would meet it again
            raise InputError(f"cannot open {self._input}: {one_line(error)}.") from error
        self._put(info)
        return blocks

    def _put(self, item: _Item) -> None:
        self._read.put(item)
        self._wake()
