"""Everything that leaves the gateway: to subscribers, the record, LSL outlets and the log."""

import logging
import math
import time
from collections.abc import Iterable

from streamica import wire
from streamica.daemon.config import LslOutlets
from streamica.daemon.gateway.lane import Applied, Lane
from streamica.io.lsl import Outlets
from streamica.io.recorder import Recorder, RecordError
from streamica.net.publisher import Publisher
from streamica.records import Event, Marker, Model, StreamInfo

_FINISH_S = 8.0  # how long the end of a replay waits for a slow subscriber
_RETRY_S = 0.5
_LOSSES = (
    "record_failed",
    "record_moved",
    "record_deleted",
    "checkpoint_failed",
    "checkpoint_set_aside",
    "checkpoints_lost",
    "checkpoints_expired",
    "dropped",
)
_log = logging.getLogger(__name__)


class Outputs:
    """`news` carries models, events and status. It may be the same publisher as `samples`."""

    def __init__(
        self, news: Publisher, samples: Publisher, recorder: Recorder | None, lsl: LslOutlets
    ) -> None:
        self.news, self.samples, self.recorder = news, samples, recorder
        self.publishers = [news] if news is samples else [news, samples]
        self.unrecorded = 0
        self.waits_to_finish = False
        self._lsl = lsl
        self._outlets: dict[str, Outlets] = {}
        self._finish_by = math.inf
        self._told_finished = False

    @property
    def waiting(self) -> bool:
        """Whether a subscriber is being waited for."""
        return self.news.waiting or self.samples.waiting

    @property
    def overflows(self) -> int:
        return sum(publisher.overflows for publisher in self.publishers)

    def begin(self, info: StreamInfo, origin: str) -> int:
        """Make ready for a stream, and return how far the record has it already."""
        if self._lsl.cleaned or self._lsl.sources:
            self._outlets[info.name] = Outlets(info, self._lsl.cleaned, self._lsl.sources)
        self.describe(info)
        return self.recorder.begin(info, origin) if self.recorder else 0

    def end(self, lane: Lane) -> None:
        self.publish_position(lane)
        if outlets := self._outlets.pop(lane.name, None):
            outlets.close()
        if self.recorder:
            self.recorder.end(lane.name)

    def close(self) -> None:
        """Lets the LSL outlets of streams that are still open send what they hold."""
        while self._outlets:
            self._outlets.popitem()[1].close()

    def finish(self, lane: Lane) -> bool:
        """Say that the replay is over. True once subscribers have it all, or the time for them has run out.

        A subscriber whose queue has overflowed hears nothing until it catches up, so this may be repeated.
        """
        if self.waiting:
            return False
        now, was_told = time.monotonic(), self._told_finished
        self._finish_by = min(self._finish_by, now + _FINISH_S)
        is_late = now > self._finish_by and not self.news.lossless
        is_drained = all(publisher.is_drained for publisher in self.publishers)
        self.waits_to_finish = not is_drained
        if is_drained or is_late or not (was_told or self.news.lossless):
            self._told_finished = True
            self.publish_position(lane)
            for publisher in self.publishers:
                publisher.publish("finished", "", {})
                publisher.socket.linger = -1 if publisher.lossless else 1000
        return is_late or (was_told and is_drained and not self.waiting and not self.overflows)

    def describe(self, info: StreamInfo, model: Model | None = None) -> None:
        """Tell subscribers, now and later, what a stream is and its last model."""
        self.news.forget(info.name)
        self.news.retain("stream", info.name, wire.fields_of(info))
        if model:
            self.news.retain("model", info.name, _model_fields(info, model))

    def forget(self, stream: str) -> None:
        for publisher in self.publishers:
            publisher.forget(stream)

    def publish_model(self, lane: Lane) -> None:
        if model := lane.demixer.published:
            self.record_model(lane)
            self.news.retain("model", lane.name, _model_fields(lane.info, model))

    def record_model(self, lane: Lane) -> None:
        if self.recorder and (model := lane.demixer.published):
            self.recorder.write_model(lane.name, model, lane.position, lane.demixer.removed)

    def tell(self, lane: Lane, events: Iterable[Event]) -> None:
        """Announce a stream's events, and record them."""
        for event in events:
            lane.event_counts[event.kind] += 1
            self.announce(lane.name, event)
            if self.recorder:
                self.recorder.write_event(lane.name, event)

    def announce(self, stream: str, event: Event) -> None:
        """Log and publish an event. With no stream, it concerns the whole daemon."""
        level = logging.WARNING if event.kind in _LOSSES else logging.INFO
        _log.log(level, "%s%s", f"{stream}: " if stream else "", event.message)
        self.news.publish("event", stream, wire.fields_of(event))

    def publish_position(self, lane: Lane) -> None:
        """Lets a subscriber see that it missed the last samples, which no later block would reveal."""
        self.samples.publish("position", lane.name, {"end": lane.position, "version": _version(lane)})

    def record_next(self, lane: Lane) -> bool:
        """Record the lane's next piece. Returns whether it may go on, which only a device must regardless."""
        assert self.recorder
        piece, was_failing = lane.next_piece, lane.record_fails
        try:
            self.recorder.write_block(lane.name, piece)
        except RecordError as error:
            lane.record_fails, lane.record_trouble = True, str(error)
            if lane.waits_for_record:
                lane.retry_at, outcome = time.monotonic() + _RETRY_S, "The stream waits."
            else:
                lane.unrecorded += len(piece.samples)
                self.unrecorded += len(piece.samples)
                outcome = "Separation goes on, and the record has a gap."
            if not was_failing:
                self.tell(lane, [Event("record_failed", piece.start, f"{error} {outcome}")])
            return not lane.waits_for_record
        lane.record_fails = False
        if was_failing:
            loss = (
                f"{lane.unrecorded} samples could not be written" if lane.unrecorded else "nothing was lost"
            )
            self.tell(lane, [Event("record_restored", piece.start, f"recording again; so far, {loss}")])
        return True

    def check_record(self) -> None:
        for event in self.recorder.check() if self.recorder else ():
            self.announce("", event)

    def publish_samples(self, applied: Applied) -> None:
        lane, block, after, sources, cleaned = applied
        if block.markers:
            self._publish_markers(lane, block.markers)
        publisher, name, model = self.samples, lane.name, lane.demixer.model
        fields = wire.block_fields(block, after)
        fields["version"] = _version(lane)
        if model and publisher.wants("sources", name):
            publisher.publish("sources", name, fields | {"samples": sources, "ids": model.ids})
        if publisher.wants("cleaned", name):
            publisher.publish("cleaned", name, fields | {"samples": cleaned, "removed": lane.demixer.removed})
        publisher.publish("input", name, fields)

    def push_to_outlets(self, applied: Applied) -> None:
        if outlets := self._outlets.get(applied.lane.name):
            model = applied.lane.demixer.model
            outlets.push(applied.block, applied.cleaned, applied.sources, model.ids if model else ())

    def mark(self, lane: Lane, markers: tuple[Marker, ...], batch: str) -> None:
        """Publish and record markers that came without samples."""
        self._publish_markers(lane, markers)
        if outlets := self._outlets.get(lane.name):
            outlets.push_markers(markers)
        try:
            if self.recorder:
                self.recorder.write_markers(lane.name, markers, batch)
        except RecordError as error:
            raise RecordError(f"{len(markers)} markers were published, but it {error}") from error

    def _publish_markers(self, lane: Lane, markers: Iterable[Marker]) -> None:
        for marker in markers:
            self.news.publish("marker", lane.name, wire.fields_of(marker))


def _version(lane: Lane) -> int | None:
    return lane.demixer.model.version if lane.demixer.model else None


def _model_fields(info: StreamInfo, model: Model) -> wire.Fields:
    return model.published() | {"sample_rate": info.sample_rate}
