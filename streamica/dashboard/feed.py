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
from streamica.net.subscriber import SAMPLE_KINDS, Message, Subscriber
from streamica.records import Event, Model, StreamInfo
from streamica.wire import Fields

_STATUS_EXPIRES_S = 5.0
_WATCH_EXPIRES_S = 15.0
_MOST_WATCHES = 8
_MOST_EVENTS = 5000
_POLL_S = 0.2

_log = logging.getLogger(__name__)


class _Listener:
    """Hands one subscriber's messages to `take`, on a thread and under `lock`, until it is stopped."""

    def __init__(self, subscribe: Callable[[], Subscriber], take: Callable[[Message], None]) -> None:
        self.lock = threading.Lock()
        self.stopped = threading.Event()
        self._subscribe, self._take = subscribe, take
        threading.Thread(target=self._listen, args=(subscribe(),), daemon=True).start()

    def _listen(self, subscriber: Subscriber) -> None:
        while not self.stopped.is_set():
            try:
                if message := subscriber.receive(_POLL_S):
                    with self.lock:
                        self._take(message)
                elif subscriber.finished and not self.stopped.wait(_POLL_S):  # another replay may follow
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
        self.removed: tuple[int, ...] = ()
        self.last_read = time.monotonic()
        kinds = ("stream", "model", *SAMPLE_KINDS)
        self.listener = _Listener(partial(subscribe, kinds=kinds, stream=name), self._take)

    def _take(self, message: Message) -> None:
        if message.kind == "stream" and message.value != self.info:
            self.info, self.model = message.value, None
            self.histories = {kind: History(message.value) for kind in SAMPLE_KINDS}
        elif self.info and message.kind == "model" and message.value.channels == self.info.channels:
            self.model = message.value
        elif history := self.histories.get(message.kind):
            history.add(message.value, message.fields.get("ids") if message.kind == "sources" else None)
            self.removed = tuple(message.fields.get("removed", self.removed))


class Feed:
    """Always follows status and events. A stream's samples are asked for only while a page shows them."""

    def __init__(self, publish: str, publish_samples: str | None, key: Path | None) -> None:
        self._subscribe = partial(Subscriber, publish, publish_samples, key=key)
        self._status: Fields | None = None
        self._status_time = 0.0
        self._events: deque[tuple[str, Event]] = deque(maxlen=_MOST_EVENTS)
        self._watches: dict[str, Watch] = {}  # least recently read first
        self._listener = _Listener(partial(self._subscribe, kinds=("status", "event")), self._take)

    @property
    def status(self) -> Fields | None:
        """None once the gateway has stopped reporting."""
        return self._status if time.monotonic() - self._status_time < _STATUS_EXPIRES_S else None

    def events(self, name: str) -> list[Event]:
        """The stream's events and the daemon's own, latest first."""
        with self._listener.lock:
            return [event for stream, event in reversed(self._events) if stream in (name, "")]

    def watch(self, name: str) -> Watch | None:
        """None if the daemon has no such stream."""
        if not self._status or name not in self._status["streams"]:
            return None
        watch = self._watches.pop(name) if name in self._watches else Watch(self._subscribe, name)
        self._watches[name] = watch
        watch.last_read = time.monotonic()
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
