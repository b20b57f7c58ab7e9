"""`--output`: one stream's cleaned samples or sources, written on a thread so that the reader may stall."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamica.daemon.config import Config
from streamica.daemon.gateway.lane import Applied
from streamica.daemon.gateway.memory import queued_bytes
from streamica.daemon.logs import Tally
from streamica.errors import InputError, StreamicaError
from streamica.io.live import encoding, mqtt, pipe
from streamica.io.live.request import check_choice, split_options
from streamica.io.live.source_table import SourceTable
from streamica.net.publisher import LARGEST_BLOCK_BYTES
from streamica.records import Block, StreamInfo
from streamica.roles import classify, signal_mask

MOST_BYTES = 64 * 2**20

_FLUSH_S = 2.0  # within the time that a stage is given to stop
_CSV_SUFFIXES = ("", ".csv", ".txt")
_log = logging.getLogger(__name__)


class OwnOutput:
    """It follows the first stream that it is given. `is_restart` lets it add to its file."""

    def __init__(self, config: Config, wake: Callable[[], None], is_restart: bool) -> None:
        self.lost_samples = 0
        self.has_ended = False  # its reader has left, as `head` does
        self._wake, self._drops = wake, Tally()
        self._input_has_gaps = not config.input_is_pipe
        self._has_header = False
        self._sink = self._open(str(config.output), is_restart)
        self._followed: StreamInfo | None = None
        self._table: SourceTable | None = None
        self._waiting: deque[Block] = deque()
        self._waiting_bytes = 0  # with those that are being written
        self._changed = threading.Condition()
        self._failure: Exception | None = None
        threading.Thread(target=self._run, name="output", daemon=True).start()

    @property
    def is_behind(self) -> bool:
        """Whether an input that can wait should."""
        return self._waiting_bytes > MOST_BYTES // 8

    @property
    def is_flushed(self) -> bool:
        return not self._waiting_bytes

    def put(self, applied: Applied, may_drop: bool) -> None:
        info, samples = applied.lane.info, applied.cleaned
        followed = self._followed or self._follow(info)
        if info.name != followed.name:
            return
        if (info.channels, info.sample_rate) != (followed.channels, followed.sample_rate):
            return self._drop(len(samples), "the stream has returned with other channels or another rate")
        if self._table:
            model = applied.lane.demixer.model
            sources = samples[:, :0] if applied.sources is None else applied.sources
            samples = self._table.of(sources, model.ids if model else ())
        with self._changed:
            if may_drop and self._waiting_bytes > MOST_BYTES:
                return self._drop(len(samples), f"{self._name} does not take them fast enough")
            self._waiting.append(block := Block(applied.block.start, samples, None, applied.block.markers))
            self._waiting_bytes += queued_bytes(block)
            self._changed.notify_all()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.is_flushed or self.has_ended or self._failure, _FLUSH_S)
            if not self.has_ended:
                self.lost_samples += sum(len(block.samples) for block in self._waiting)
        if self.lost_samples:
            _log.warning("samples that never reached the output, in all: %d", self.lost_samples)

    def _drop(self, count: int, reason: str) -> None:
        self.lost_samples += count
        if self._drops.add():
            _log.warning("the output has lost %d samples so far: %s", self.lost_samples, reason)

    def _open(self, address: str, is_restart: bool) -> AbstractContextManager[Callable[[bytes], None]]:
        is_mqtt = address.startswith(mqtt.SCHEMES)
        defaults = {"kind": "cleaned", "markers": "false"} | (mqtt.OPTIONS if is_mqtt else {"format": ""})
        place, options = split_options(address, "--output", defaults)
        self._kind = check_choice("--output", "kind", options["kind"], ("cleaned", "sources"))
        self._form = check_choice("--output", "format", options["format"] or "csv", encoding.FORMATS)
        self._with_markers = (
            check_choice("--output", "markers", options["markers"], ("true", "false")) == "true"
        )
        if self._with_markers and self._form in encoding.BARE_TYPES:
            raise InputError(f"{self._form} values cannot hold markers. Use format=csv or format=json.")
        if is_mqtt:
            self._name, self._has_header = "the broker", True
            return mqtt.publishing(place, options["ca"])
        if place == "-":
            self._name = "standard output"
            return pipe.writing(pipe.take_standard_stream(1))
        self._name, path = place, Path(place)
        if not options["format"] and path.suffix.lower() not in _CSV_SUFFIXES:
            raise InputError(
                f"--output would write CSV to {path.name}. Name a .csv file or add ?format=. "
                "For EDF and the like, use --record and then `streamica export`."
            )
        self._has_header = path.is_file() and path.stat().st_size > 0
        if self._has_header and not is_restart:
            raise InputError(f"{path} exists. Name another --output, or remove it.")
        return pipe.writing(path)

    def _follow(self, info: StreamInfo) -> StreamInfo:
        self._followed = self._written = info
        if self._kind == "sources":
            self._table = SourceTable(int(signal_mask(info).sum()))
            self._written = StreamInfo(self._table.names, info.sample_rate, info.name)
        roles = classify(self._written.channels, self._written.types, self._written.units)[0]
        self._with_time = self._input_has_gaps and "time" not in roles
        return info

    def _run(self) -> None:
        try:
            with self._sink as write:
                while True:
                    self._write_next(write)
        except BrokenPipeError:
            self.has_ended = True
        except OSError as error:
            self._failure = StreamicaError(f"cannot write to {self._name}: {error.strerror}.")
        except Exception as error:
            self._failure = error
        with self._changed:
            self._changed.notify_all()

    def _write_next(self, write: Callable[[bytes], None]) -> None:
        """Blocks that have gathered meanwhile go as one."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            run: list[Block] = []
            size = 0
            for block in self._waiting:
                if run and (block.start != run[-1].end or size + block.samples.nbytes > LARGEST_BLOCK_BYTES):
                    break
                if run and block.markers:  # joined, one that came late would move to an earlier row
                    break
                run.append(block)
                size += block.samples.nbytes
        joined = replace(run[0], samples=np.concatenate([block.samples for block in run]))
        columns = self._with_time, self._with_markers
        header = b"" if self._has_header else encoding.header(self._form, self._written, *columns)
        self._has_header = True
        write(header + encoding.encode(self._form, self._written, joined, *columns))
        with self._changed:
            for _ in run:
                self._waiting_bytes -= queued_bytes(self._waiting.popleft())
            self._changed.notify_all()
        self._wake()
