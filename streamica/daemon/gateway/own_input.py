"""The daemon's own input (a file, a pipe, a device or a publisher), read on a thread so that it may block."""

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
from streamica.daemon.logs import Tally, one_line
from streamica.errors import InputError, StreamicaError
from streamica.io.live import board, mqtt, pipe
from streamica.io.live.request import Request, Source
from streamica.io.lsl import open_lsl
from streamica.io.reading import open_recording
from streamica.io.replay import RecordedStream, replay
from streamica.net.foreign import open_publisher
from streamica.records import Block, StreamInfo

_Item = StreamInfo | Block | Exception | None  # None is the end

_AHEAD_BLOCKS = 16
_CLOSE_S = 0.5
_log = logging.getLogger(__name__)


class OwnInput:
    """A file is opened at once, so that a bad one is refused before anything else starts."""

    def __init__(self, config: Config, wake: Callable[[], None], resume_at: int = 0) -> None:
        self._config, self._wake, self._resume_at = config, wake, resume_at
        self._input = str(config.input)
        self.lane: Lane | None = None
        self.started = False
        self.skipped = Tally()
        self.failure: Exception | None = None  # a pipe's, to be raised once what came before it is through
        self.can_wait = config.input_is_file or (config.input_is_pipe and not pipe.is_live(self._input))
        self._thread = threading.Thread(target=self._run, name="input", daemon=True)
        self._stop = threading.Event()
        self._read: queue.Queue[_Item] = queue.Queue(_AHEAD_BLOCKS)
        self._origin = secrets.token_hex(16)
        if config.input_is_file:
            path = Path(self._input)
            found = open_recording(path, config.channels, config.sample_rate, config.stream, config.names)
            self._recording = RecordedStream(found)
            self._origin = f"{path.resolve()} {path.stat().st_mtime_ns}"
            self._read.put(self._recording.info)

    def start(self) -> None:
        self.started = True
        self._thread.start()

    def close(self) -> None:
        """A device is given a moment to end its session."""
        self._stop.set()
        if self.started and not self.can_wait:
            self._thread.join(_CLOSE_S)
        if self.skipped.count:
            _log.warning("rows or messages of the input that were skipped in all: %d", self.skipped.count)

    def pump(self, registry: Registry) -> None:
        """Pass on what has been read, as far as the lane has room."""
        if self.lane and self.lane.refusal:
            raise InputError(self.lane.refusal)
        while not self._read.empty() and not (self.lane and self.lane.waiting_bytes > self.lane.window_bytes):
            item = self._read.get()
            if isinstance(item, Exception):
                if not (self.lane and self._config.input_is_pipe):
                    raise item
                self.failure, item = item, None
            if isinstance(item, StreamInfo):
                self.lane = self._open(registry, item)
            elif self.lane and item:
                registry.offer(self.lane, item)
            elif self.lane:
                registry.end(self.lane)

    def _open(self, registry: Registry, info: StreamInfo) -> Lane:
        info = dataclasses.replace(info, name=self._config.name or info.name.replace("/", "_"))
        live = self._config.speed > 0 if self._config.input_is_file else not self.can_wait
        start = self._resume_at if self._config.input_is_file else 0
        lane = registry.open(info, self._config.settings_for(info.name), live, self._origin, start)
        lane.waits_for_record = self.can_wait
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
        request = Request(config.channels, config.names, config.sample_rate, self._stop, self._skip)
        try:
            info, blocks = self._open_source(request)
        except StreamicaError:
            raise
        except Exception as error:  # a restart would meet it again
            raise InputError(f"cannot open the input: {one_line(error)}.") from error
        self._put(info)
        return blocks

    def _open_source(self, request: Request) -> Source:
        if self._config.input_is_pipe:
            return pipe.open_pipe(self._input, request)
        match self._input.partition(":"):
            case "lsl", _, name:
                return open_lsl(
                    name,
                    request.channels,
                    request.sample_rate,
                    self._stop,
                    self._config.markers,
                    names=request.names,
                )
            case "sub", _, address:
                return open_publisher(address, request)
            case "brainflow", _, address:
                return board.open_board(address, request)
        return mqtt.open_topic(self._input, request)

    def _skip(self, reason: str) -> None:
        if self.skipped.add():
            _log.warning("skipped part of the input (%d so far): %s", self.skipped.count, reason)

    def _put(self, item: _Item) -> None:
        self._read.put(item)
        self._wake()
