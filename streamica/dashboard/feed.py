"""What the page shows, kept current by subscribing to the daemon like anyone else."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from streamica.dashboard.traces import History
from streamica.errors import ProtocolError
from streamica.net import sockets
from streamica.net.commands import send_command
from streamica.net.subscriber import SAMPLE_KINDS, Message, Subscriber
from streamica.records import Event, Marker, Model, StreamInfo
from streamica.wire import Fields

_STATUS_EXPIRES_S = 5.0
_WATCH_EXPIRES_S = 15.0
_MOST_WATCHES = 8
_MOST_EVENTS = 5000
_MOST_MARKERS = 2000
_MOST_NAMES = 10_000
_POLL_S = 0.2

_log = logging.getLogger(__name__)


class _Listener:
    """Hands one subscriber's messages to `take`, on a thread and under `lock`, until it is stopped."""

    def __init__(self, subscribe: Callable[[], Subscriber], take: Callable[[Message], None]) -> None:
        self.finished = False  # the last that was heard is that a replay is over
        self.lock = threading.Lock()
        self.stopped = threading.Event()
        self._subscribe, self._take = subscribe, take
        threading.Thread(target=self._listen, args=(subscribe(),), daemon=True).start()

    def _listen(self, subscriber: Subscriber) -> None:
        while not self.stopped.is_set():
            try:
                if message := subscriber.receive(_POLL_S):
                    with self.lock:
                        self.finished = False
                        self._take(message)
                elif subscriber.finished:
                    self.finished = True
                    self.stopped.wait(_POLL_S)  # another replay may follow
                    subscriber.close()
                    subscriber = self._subscribe()
            except ProtocolError as error:
                _log.warning("the page ignored a message: %s", error)
        subscriber.close()


class Watch:
    """One stream's model and latest samples. Hold `listener.lock` while reading them."""

    def __init__(self, subscribe: Callable[..., Subscriber], name: str) -> None:
        self.info: StreamInfo | None = None
        self.model: Model | None = None
        self.histories: dict[str, History] = {}
        self.markers: deque[Marker] = deque(maxlen=_MOST_MARKERS)
        self.status: Fields = {}  # the stream's own
        self.last_read = time.monotonic()
        kinds = ("stream", "model", "marker", *SAMPLE_KINDS)
        self.listener = _Listener(partial(subscribe, kinds=kinds, stream=name), self._take)

    def _take(self, message: Message) -> None:
        if message.kind == "stream" and message.value != self.info:
            self.info, self.model = message.value, None
            self.histories = {kind: History(message.value) for kind in SAMPLE_KINDS}
            self.markers.clear()
        elif message.kind == "marker":
            self.markers.append(message.value)
        elif self.info and message.kind == "model" and message.value.channels == self.info.channels:
            self.model = message.value
        elif history := self.histories.get(message.kind):
            if message.kind == "cleaned" and message.value.start < history.end:  # the indices begin again
                self.markers = deque(message.value.markers, _MOST_MARKERS)
            history.add(message.value, message.fields.get("ids") if message.kind == "sources" else None)


class Feed:
    """Always follows status and events. A stream's samples are asked for only while a page shows them."""

    def __init__(self, publish: str, publish_samples: str | None, key: Path | None) -> None:
        self._subscribe = partial(Subscriber, publish, publish_samples, key=key)
        self._publish, self._key = publish, key
        self._status: Fields | None = None
        self._status_time = time.monotonic()
        self._seen: dict[str, None] = {}  # the names of streams, least recent first
        self._events: deque[tuple[str, Event]] = deque(maxlen=_MOST_EVENTS)
        self._watches: dict[str, Watch] = {}  # least recently read first
        self._listener = _Listener(partial(self._subscribe, kinds=("status", "event")), self._take)

    @property
    def status(self) -> Fields | None:
        """None once the gateway has stopped reporting."""
        return self._status if time.monotonic() - self._status_time < _STATUS_EXPIRES_S else None

    @property
    def is_connecting(self) -> bool:
        return self._status is None and time.monotonic() - self._status_time < _STATUS_EXPIRES_S

    @property
    def finished(self) -> bool:
        return self._listener.finished

    @property
    def is_open_to_all(self) -> bool:
        """Whether anyone on this machine can use `streamica ctl`, with no key or file's permission."""
        control = self._status["endpoints"]["control"] if self._status else self._publish
        return self._key is None and control.startswith("tcp:") and self._publish.startswith("tcp:")

    def has_seen(self, name: str) -> bool:
        return name in self._seen

    def command(self, status: Fields, kind: str, stream: str, entries: list[int | str]) -> Fields:
        """As `streamica ctl` sends it. It waits for the answer, so call it on a thread."""
        control = sockets.beside(self._publish, status["endpoints"]["control"])
        done = send_command(control, kind, stream, entries, self._key)
        if known := status["streams"].get(stream):  # the next status may be a second away
            known |= {key: done[key] for key in done.keys() & known.keys()}
        return done

    def events(self, name: str) -> list[Event]:
        """The stream's events and the daemon's own, latest first."""
        with self._listener.lock:
            return [event for stream, event in reversed(self._events) if stream in (name, "")]

    def watch(self, name: str) -> Watch | None:
        """None if the daemon has no such stream."""
        status = self._status
        if not status or name not in status["streams"]:
            if ended := self._watches.pop(name, None):  # nothing of it is to be shown if the name returns
                ended.listener.stopped.set()
            return None
        watch = self._watches.pop(name) if name in self._watches else Watch(self._subscribe, name)
        self._watches[name] = watch
        watch.last_read, watch.status = time.monotonic(), status["streams"][name]
        self.drop_unread()
        return watch

    def drop_unread(self) -> None:
        for name, watch in list(self._watches.items()):
            if len(self._watches) > _MOST_WATCHES or time.monotonic() - watch.last_read > _WATCH_EXPIRES_S:
                self._watches.pop(name).listener.stopped.set()

    def close(self) -> None:
        for listener in [self._listener, *(watch.listener for watch in self._watches.values())]:
            listener.stopped.set()

    def _take(self, message: Message) -> None:
        if message.kind == "status":
            self._status, self._status_time = message.value, time.monotonic()
        else:
            self._events.append((message.stream, message.value))
        for name in message.value["streams"] if message.kind == "status" else [message.stream]:
            self._seen[name] = self._seen.pop(name, None)
        while len(self._seen) > _MOST_NAMES:
            del self._seen[next(iter(self._seen))]
