"""The read-only web server: the page, /metrics and /health."""

import asyncio
import contextlib
import mimetypes
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, Finish, RequestHandler, StaticFileHandler

from streamica.dashboard import health, metrics, views
from streamica.dashboard.access import Access, is_same_origin
from streamica.dashboard.feed import Feed
from streamica.errors import InputError

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_PULSE_S = 0.25


def serve(
    http: str,
    publish: str,
    publish_samples: str | None = None,
    key: Path | None = None,
    token_file: Path | None = None,
    serving: Callable[[str], None] = lambda url: None,
    stop: threading.Event | None = None,
) -> None:
    """Serve on `http` until `stop` is set. `serving` is given the page's address, as a steady pulse."""
    access = Access.checked(http, token_file)
    with contextlib.closing(Feed(publish, publish_samples, key)) as feed:
        asyncio.run(_serve(access, feed, serving, stop or threading.Event()))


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
        ("/(.*)", _Files, {"path": _STATIC, "default_filename": "index.html"}),
    ]
    # No access log: it would hold the token, and ten lines a second.
    application = Application(
        routes, access=access, feed=feed, cookie=f"streamica-{port}", log_function=lambda _: None
    )
    server = HTTPServer(application, max_body_size=1024, idle_connection_timeout=60, body_timeout=10)
    server.add_sockets(sockets)
    while not stop.is_set():
        serving(f"http://{host}:{port}/")
        feed.drop_unread()
        await asyncio.sleep(_PULSE_S)
    server.stop()
    await server.close_all_connections()


class _Guarded(RequestHandler):
    @property
    def feed(self) -> Feed:
        return self.settings["feed"]

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        access, request, cookie = self.settings["access"], self.request, self.settings["cookie"]
        if not access.knows_host(request.host_name):
            self._refuse(403, "Unknown Host. Use the address that --http names.")
        if not is_same_origin(request.headers.get("Origin"), request.host):
            self._refuse(403, "Pages from other sites may not read this one.")
        linked = self.get_query_argument("token", "")
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not any(map(access.admits, (linked, bearer, self.get_cookie(cookie, "")))):
            self.set_header("WWW-Authenticate", "Bearer")
            self._refuse(401, "This page needs its token: add ?token=TOKEN, or send it as a bearer token.")
        if linked and access.token and request.path == "/":  # takes the token out of the address bar
            self.set_cookie(cookie, access.token, httponly=True, samesite="Lax")
            self.redirect("/")

    def _refuse(self, code: int, reason: str) -> None:
        self.set_status(code)
        self.set_header("Content-Type", "text/plain")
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
        self.write(views.overview(self.feed, self.get_query_argument("stream", "", strip=False)))


class _Traces(_Guarded):
    def get(self) -> None:
        pages = [self.get_query_argument(name, "0")[:6] for name in ("channel_page", "source_page")]
        if not all(page.isdecimal() for page in pages):
            self._refuse(400, "A page is a number from 0.")
        watch = self.feed.watch(self.get_query_argument("stream", "", strip=False))
        self.write(views.traces(watch, *map(int, pages)) if watch else {})
