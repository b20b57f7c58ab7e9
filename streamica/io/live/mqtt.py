"""An MQTT topic as a source or a sink: `mqtt://USER:PASSWORD@HOST:PORT/TOPIC`, or `mqtts://` for TLS.

Paho's thread keeps the connection, and makes it again when the broker returns.
"""

import contextlib
import logging
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from streamica.errors import InputError, import_extra
from streamica.io.live.decoding import Decoder, Message
from streamica.io.live.request import Request, Source, split_options

SCHEMES = ("mqtt://", "mqtts://")
OPTIONS = {"format": "json", "ca": ""}

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_AT_LEAST_ONCE = 1
_KEEPALIVE_S = 10
_LONGEST_RETRY_S = 2
_POLL_S = 0.2
_QUEUED_MESSAGES = 16  # past these the broker holds them
_log = logging.getLogger(__name__)


def open_topic(address: str, request: Request) -> Source:
    """Wait for the first samples. The topic may hold wildcards."""
    place, options = split_options(address, "mqtt:", OPTIONS)
    link = _Link(place, options["ca"])
    return Decoder(link.name, options["format"], request).open(_messages(link, request.stop))


def _messages(link: "_Link", stop: threading.Event) -> Iterator[Message | None]:
    received: queue.Queue[Message | None] = queue.Queue(_QUEUED_MESSAGES)

    def put(message: Message | None) -> None:
        while not stop.is_set() and not link.refusal:
            with contextlib.suppress(queue.Full):
                return received.put(message, timeout=_POLL_S)

    def take(_: object, __: object, message: Any) -> None:
        if not message.retain:  # one that the broker kept is of unknown age
            put((message.topic.encode(), message.payload))

    def subscribe() -> None:
        put(None)
        try:
            link.client.subscribe(link.topic, _AT_LEAST_ONCE)
        except ValueError:
            link.refusal = f"{link.topic!r} is not a topic. A wildcard stands for a whole level."

    def subscribed(_: object, __: object, ___: object, reasons: list[Any], *____: object) -> None:
        if reasons[0].is_failure:
            link.refusal = f"{link.name} refused the subscription. Check what the user may read."
        else:
            _log.info("waiting for samples from %s", link.name)

    link.client.on_message, link.client.on_subscribe = take, subscribed
    with link.connecting(subscribe):
        while not stop.is_set():
            link.check()
            with contextlib.suppress(queue.Empty):
                yield received.get(timeout=_POLL_S)


@contextlib.contextmanager
def publishing(place: str, ca_file: str) -> Iterator[Callable[[bytes], None]]:
    """Each write returns once the broker has the message, however long it is away."""
    link, acknowledged = _Link(place, ca_file), threading.Semaphore(0)
    if set(link.topic) & set("+#"):
        raise InputError(f"{link.name} has a wildcard. Name one topic to publish to.")

    def write(body: bytes) -> None:
        link.client.publish(link.topic, body, _AT_LEAST_ONCE)
        while not acknowledged.acquire(timeout=_POLL_S):
            link.check()

    link.client.on_publish = lambda *_: acknowledged.release()
    with link.connecting():
        yield write


class _Link:
    """A client, and what the user is told of its connection. `name` leaves the password out."""

    def __init__(self, place: str, ca_file: str) -> None:
        paho = import_extra("paho.mqtt.client", "mqtt", "MQTT")
        try:
            url = urlsplit(place, allow_fragments=False)
            self._host, self._port = url.hostname, url.port or _PORTS[url.scheme]
        except ValueError:
            self._host = None
        if not self._host or not url.path[1:]:
            raise InputError("an MQTT address needs a host and a topic. Write mqtt://HOST:PORT/TOPIC.")
        self.topic = unquote(url.path[1:])
        self.name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}/{self.topic}"
        self.refusal = ""
        self._was_up = self._is_down = False
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self.client.reconnect_delay_set(1, _LONGEST_RETRY_S)
        if url.username:
            self.client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if ca_file and url.scheme != "mqtts":
            raise InputError("?ca= is for an encrypted connection. Write mqtts://.")
        if url.scheme == "mqtts":
            try:
                self.client.tls_set(ca_file or None)
            except OSError as error:
                raise InputError(f"?ca={ca_file}: {error.strerror}. Name a PEM certificate.") from error

    def check(self) -> None:
        if self.refusal:
            raise InputError(self.refusal)

    @contextlib.contextmanager
    def connecting(self, connected: Callable[[], None] = lambda: None) -> Iterator[None]:
        def answered(_: object, __: object, ___: object, reason: Any, *____: object) -> None:
            if not reason.is_failure:
                if self._is_down:
                    _log.warning("connected to %s", self.name)
                self._was_up, self._is_down = True, False
                connected()
            elif not self._was_up:  # later, it may be a broker that is still starting
                self.refusal = f"{self.name} refused the connection: {reason}. Check the user and password."

        self.client.on_connect = answered
        self.client.on_connect_fail = lambda *_: self._lost(f"cannot reach {self.name} ({sys.exception()})")
        self.client.on_disconnect = lambda *_: self._lost(f"lost {self.name}")
        self.client.connect_async(self._host, self._port, _KEEPALIVE_S)
        self.client.loop_start()
        try:
            yield
        finally:
            self.client.on_disconnect = None
            self.client.disconnect()

    def _lost(self, what: str) -> None:
        if not self._is_down and not self.refusal:
            _log.warning("%s; trying again until it answers", what)
        self._is_down = True
