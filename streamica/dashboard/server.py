"""The web server: the page and its commands, /metrics and /health."""

import asyncio
import contextlib
import mimetypes
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from pydantic import BaseModel, Field, StrictInt, StrictStr, ValidationError
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, Finish, RequestHandler, StaticFileHandler

from streamica.dashboard import health, metrics, views
from streamica.dashboard.access import Access, is_same_origin
from streamica.dashboard.feed import Feed
from streamica.errors import InputError, ProtocolError, StreamicaError

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_PULSE_S = 0.25
_FAREWELL_S = 1.5  # an open page asks twice a second
_LARGEST_COMMAND = 2**14
_NEEDS_TOKEN = (
    "This daemon's commands are guarded by keys or a socket file, so the page only shows. "
    "Start it with --token-file to act from here."
)


def serve(
    http: str,
    publish: str,
    publish_samples: str | None = None,
    key: Path | None = None,
    token_file: Path | None = None,
    serving: Callable[[str], None] = lambda url: None,
    stop: threading.Event | None = None,
) -> None:
    """Serve on `http` until `stop` is set, or else a signal comes.

    `serving` is given the page's address, as a steady pulse.
    """
    access = Access.checked(http, token_file)
    stopped = stop or threading.Event()
    if stop is None and threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopped.set())
    with contextlib.closing(Feed(publish, publish_samples, key)) as feed:
        asyncio.run(_serve(access, feed, serving, stopped))


async def _serve(access: Access, feed: Feed, serving: Callable[[str], None], stop: threading.Event) -> None:
    host = f"[{access.host}]" if ":" in access.host else access.host
    try:
        sockets = bind_sockets(access.port, access.host)
    except OSError as error:
        raise InputError(f"cannot serve on {host}:{access.port}: {error.strerror}. Change --http.") from error
    port = sockets[0].getsockname()[1]
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which browsers will not run
    routes: list[Any] = [
        ("/health", _Health),
        ("/metrics", _Metrics),
        ("/api/overview", _Overview),
        ("/api/traces", _Traces),
        ("/api/component", _Component),
        ("/api/command", _Command),
        ("/(.*)", _Files, {"path": _STATIC, "default_filename": "index.html"}),
    ]
    # No access log: it would hold the token, and ten lines a second.
    application = Application(
        routes, access=access, feed=feed, cookie=f"streamica-{port}", log_function=lambda _: None
    )
    server = HTTPServer(
        application, max_body_size=_LARGEST_COMMAND, idle_connection_timeout=60, body_timeout=10
    )
    server.add_sockets(sockets)
    while not stop.is_set():
        serving(f"http://{host}:{port}/")
        feed.drop_unread()
        await asyncio.sleep(_PULSE_S)
    if feed.finished and time.monotonic() - application.settings.get("last_visit", 0) < _FAREWELL_S:
        await asyncio.sleep(_FAREWELL_S)  # or open pages could not tell the end of a replay from a crash
    server.stop()
    await server.close_all_connections()


class _Guarded(RequestHandler):
    @property
    def feed(self) -> Feed:
        return self.settings["feed"]

    @property
    def stream(self) -> str:
        return self.get_query_argument("stream", "", strip=False)

    @property
    def why_read_only(self) -> str:
        """The page must not let in anyone whom `streamica ctl` would turn away."""
        return "" if self.settings["access"].token or self.feed.is_open_to_all else _NEEDS_TOKEN

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        access, request, cookie = self.settings["access"], self.request, self.settings["cookie"]
        if not access.knows_host(request.host_name):
            self._refuse(403, "Unknown Host. Use the address that --http names.")
        if not is_same_origin(request.headers.get("Origin"), request.host):
            self._refuse(403, "Pages from other sites may not use this one.")
        linked = self.get_query_argument("token", "").replace(" ", "+")  # a URL reads + as a space
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        offered = [linked] if linked else [bearer, self.get_cookie(cookie, "")]
        if not any(map(access.admits, offered)):
            self.set_header("WWW-Authenticate", "Bearer")
            fault = "That token is wrong." if any(offered) else "This page needs its token."
            self._refuse(
                401, f"{fault} Add ?token= and the word in --token-file, or send that as a bearer token."
            )
        if (
            linked and access.token and request.path in ("/", "/index.html")
        ):  # takes it out of the address bar
            self.set_cookie(cookie, access.token, httponly=True, samesite="Lax")
            self.redirect("/")

    def _number(self, name: str) -> int:
        text = self.get_query_argument(name, "0")
        if not text.isdecimal() or len(text) > 18:
            self._refuse(400, f"{name} is a number from 0.")
        return int(text)

    def _refuse(self, code: int, reason: str) -> NoReturn:
        self.set_status(code)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        raise Finish(reason + "\n")


class _Files(_Guarded, StaticFileHandler):
    pass


class _Health(_Guarded):
    def get(self) -> None:
        status = self.feed.status
        faults = health.faults(status)
        self.set_status(503 if faults else 200)
        self.write(
            {"healthy": not faults, "faults": faults, "warnings": health.warnings(status) if status else []}
        )

    head = get


class _Metrics(_Guarded):
    def get(self) -> None:
        self.set_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.write(metrics.exposition(self.feed.status))


class _Overview(_Guarded):
    def get(self) -> None:
        self.settings["last_visit"] = time.monotonic()
        self.write(views.overview(self.feed, self.stream) | {"read_only": self.why_read_only})


class _Traces(_Guarded):
    def get(self) -> None:
        pages = self._number("channel_page"), self._number("source_page")
        watch = self.feed.watch(self.stream)
        self.write(views.traces(watch, *pages) if watch else {})


class _Component(_Guarded):
    def get(self) -> None:
        id_, watch = self._number("id"), self.feed.watch(self.stream)
        self.write(views.component(watch, id_) if watch else {})


class _Order(BaseModel):
    stream: str = Field(min_length=1, pattern="^[^/]+$")  # never "the only one", which may have changed
    kind: str = Field(pattern="^[a-z_]+$")
    entries: list[StrictInt | StrictStr] = []


class _Command(_Guarded):
    """A saved model goes to the visitor's own downloads: no command names a path on this machine."""

    async def post(self) -> None:
        # Beside the check of Origin: a browser sends this type to another site only if that site agrees.
        if self.request.headers.get("Content-Type", "").partition(";")[0] != "application/json":
            self._refuse(415, "Send a command as application/json.")
        status = self.feed.status  # first: it tells how the commands are guarded
        if self.why_read_only:
            self._refuse(403, self.why_read_only)
        try:
            order = _Order.model_validate_json(self.request.body)
            if status is None:
                raise StreamicaError("the gateway is not reporting. Try again when it is back.")
            done = await asyncio.to_thread(self.feed.command, status, order.kind, order.stream, order.entries)
        except (ValidationError, OverflowError):
            self._refuse(400, 'A command is {"stream": NAME, "kind": KIND, "entries": [...]}.')
        except StreamicaError as error:
            self._refuse(409 if isinstance(error, ProtocolError) else 503, str(error))
        if "model" in done:
            self.set_header("Content-Type", "application/octet-stream")
        self.write(done.get("model", done))
