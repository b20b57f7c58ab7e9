"""Who is served, and what the health check says, with a bare socket in the gateway's place."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from queue import Queue
from urllib.parse import urlsplit

import pytest
import zmq

from streamica import wire
from streamica.dashboard import feed
from streamica.dashboard.access import Access
from streamica.dashboard.server import serve
from streamica.errors import InputError
from streamica.net import sockets

TOKEN = "0123456789+abcdef"
PATHS = ["/", "/page.js", "/api/overview", "/api/traces", "/api/component", "/metrics", "/health"]


@pytest.fixture
def gateway():
    with sockets.create(zmq.PUB) as socket:
        socket.bind("tcp://127.0.0.1:*")
        yield socket


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\r\n")
    return tmp_path / "token"


@contextmanager
def served(gateway, token_file=None):
    urls, stop = Queue(), threading.Event()
    with ThreadPoolExecutor(1) as thread:
        publish = gateway.last_endpoint.decode()
        serving = thread.submit(serve, "127.0.0.1:0", publish, None, None, token_file, urls.put, stop)

        def ask(path, method="GET", body=None, **headers):
            with closing(HTTPConnection(ask.address, timeout=60)) as connection:
                connection.request(method, path, body, headers)
                answer = connection.getresponse()
                answer.body = answer.read().decode()
                return answer

        try:
            ask.address = urlsplit(urls.get(timeout=60)).netloc
            yield ask
        finally:
            stop.set()
            serving.result()


def test_other_sites_get_nothing(gateway):
    with served(gateway) as ask:
        for path in PATHS:
            assert ask(path, Origin=f"http://{ask.address}").status in (200, 503)
            assert ask(path, Host="localhost:9000").status in (200, 503)  # through an ssh tunnel
            for host in ("example.org", "127.0.0.1.example.org", "localhost.example.org"):
                assert ask(path, Host=host).status == 403
            for origin in ("http://example.org", "null", "http://127.0.0.1:1"):
                assert ask(path, Origin=origin).status == 403


def test_it_serves_only_its_own_files(gateway):
    with served(gateway) as ask:
        assert {ask(path, method).status for path in PATHS for method in ("POST", "PUT", "DELETE")} == {405}
        assert {ask(path).status for path in ("/../server.py", "/%2e%2e/server.py")} <= {403, 404}
        assert ask("/api/traces?channel_page=x").status == 400


def test_a_command_needs_the_token_this_origin_and_json(gateway, token_file):
    def post(body='{"stream": "s", "kind": "freeze"}', **headers):
        usual = {"Content-Type": "application/json", "Authorization": f"Bearer {TOKEN}"}
        return ask("/api/command", "POST", body, **usual | headers).status

    with served(gateway, token_file) as ask:
        assert post() == 503  # let through, to a gateway that says nothing
        assert post(Authorization="") == 401
        assert post(Origin="http://127.0.0.1:1") == post(Host="example.org") == 403
        assert post(**{"Content-Type": "text/plain"}) == 415
        assert post("[") == post('{"stream": "", "kind": "save"}') == post('{"stream": "s"}') == 400
        assert ask("/api/command", Authorization=f"Bearer {TOKEN}").status == 405


def test_the_page_opens_no_way_round_a_socket_files_permissions(tmp_path):
    with sockets.create(zmq.PUB) as gateway:
        gateway.bind(f"ipc://{tmp_path}/publish")
        with served(gateway) as ask:
            answer = ask("/api/command", "POST", "{}", **{"Content-Type": "application/json"})
            assert answer.status == 403 and "--token-file" in answer.body
            assert json.loads(ask("/api/overview").body)["read_only"] == answer.body.strip()


def test_a_token_guards_every_path(gateway, token_file):
    with served(gateway, token_file) as ask:
        for path in ("/", "/index.html"):
            login = ask(f"{path}?token={TOKEN}")
            assert (login.status, login.headers["Location"]) == (302, "/")
            cookie = login.headers["Set-Cookie"].partition(";")[0]
        assert "needs its token" in ask("/").body and "wrong" in ask("/?token=x", Cookie=cookie).body
        for path in PATHS:
            assert ask(path).status == ask(f"{path}?token=wr%C3%B6ng").status == 401
            assert ask(path, Authorization=f"Bearer {TOKEN[:-1]}").status == 401
            assert ask(path, Authorization=f"Bearer {TOKEN}").status in (200, 503)
            assert ask(path, Cookie=cookie, Host="192.0.2.1:7480").status in (200, 503)
            assert ask(path, Cookie=cookie, Host="example.org").status == 403


@pytest.mark.parametrize("address", ["0.0.0.0:7480", "*:7480", "[::]:7480", "lab-server:7480"])
def test_off_loopback_needs_a_real_token(address, token_file):
    with pytest.raises(InputError, match="--token-file"):
        Access.checked(address, None)
    assert Access.checked(address, token_file).token == TOKEN
    token_file.write_text("\n")
    with pytest.raises(InputError, match="16 or more"):
        Access.checked(address, token_file)


def test_a_bad_or_taken_address_is_named(gateway):
    assert Access.checked("7480", None) == Access.checked("http://127.0.0.1:7480/", None)
    with pytest.raises(InputError, match="HOST:PORT"):
        Access.checked("localhost", None)
    with served(gateway) as ask, pytest.raises(InputError, match="already in use"):
        serve(ask.address, gateway.last_endpoint.decode())


def test_health_follows_the_stages_and_fails_on_silence(gateway, monkeypatch):
    def await_faults(faults, solver_alive=None):
        status = {"stages": {"solver": {"alive": solver_alive, "pid": 7}}, "streams": {}, "endpoints": {}}
        status |= {
            "overloaded": True,
            "checkpoint_failures": 0,
            "record_failing": False,
            "record_lost_samples": 0,
            "record_lost_files": 0,
            "skipped_input": 0,
            "output_lost_samples": 0,
            "waiting_for_subscriber": False,
        }
        deadline = time.monotonic() + 60
        while json.loads((answer := ask("/health")).body)["faults"] != faults:
            assert time.monotonic() < deadline
            if solver_alive is not None:
                gateway.send_multipart([b"status//", b"not msgpack"])
                gateway.send_multipart(wire.encode("status", "", status))
            time.sleep(0.02)
        return answer

    monkeypatch.setattr(feed, "_STATUS_EXPIRES_S", 0.5)
    with served(gateway) as ask:
        healthy = await_faults([], solver_alive=True)
        assert healthy.status == 200 and "overloaded" in healthy.body
        assert await_faults(["the solver stage is down"], solver_alive=False).status == 503
        assert await_faults(["the gateway is not reporting"]).status == 503
        assert ask("/metrics").body.splitlines()[2:] == ["streamica_up 0.0"]
