import socket as sockets
import stat
import time

import pytest
import zmq
from click.testing import CliRunner
from zmq.utils.monitor import recv_monitor_message

from benchmarks._daemon import Daemon, mixture
from streamica import Producer, Subscriber
from streamica.cli import main
from streamica.errors import InputError, StreamicaError
from streamica.net import keys
from streamica.net.security import Guard, connect
from streamica.net.subscriber import KINDS

ANY_PORT = "tcp://127.0.0.1:*"
REFUSALS = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


@pytest.fixture
def context():
    with zmq.Context() as context:
        context.linger = 0
        yield context
        context.destroy()


@pytest.fixture
def folder(tmp_path):
    keys.create_folder(tmp_path / "keys")
    return tmp_path / "keys"


def receives(context, publisher, join):
    """Whether a subscriber gets a message before its handshake is refused."""
    with context.socket(zmq.SUB) as subscriber, subscriber.get_monitor_socket(REFUSALS) as monitor:
        subscriber.subscribe(b"")
        join(subscriber)
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            publisher.send(b"secret")
            if subscriber.poll(10):
                return True
            if monitor.poll(0):
                recv_monitor_message(monitor)
                return False
    pytest.fail("neither admitted nor refused")


def test_only_allowed_keys_get_anything(context, folder, tmp_path):
    alice = keys.add_client(folder, "alice")
    mallory = keys.add_client(folder, "mallory")  # knows the daemon's public key
    keys.allowed_file(folder, "mallory").unlink()
    keys.create_folder(tmp_path / "other")
    stranger = keys.add_client(tmp_path / "other", "alice")
    with Guard(context, folder) as guard, context.socket(zmq.PUB) as publisher:
        endpoint = guard.bind(publisher, ANY_PORT)
        for key, admitted in [(alice, True), (None, False), (mallory, False), (stranger, False)]:
            assert receives(context, publisher, lambda s, key=key: connect(s, endpoint, key)) == admitted
        assert receives(context, publisher, lambda s: guard.connect(s, endpoint))


def test_keys_are_added_and_revoked_while_running(context, folder, tmp_path):
    with Guard(context, folder) as guard, context.socket(zmq.PUB) as publisher:
        endpoint = guard.bind(publisher, ANY_PORT)
        key = keys.add_client(folder, "late").rename(tmp_path / "late.secret")
        assert receives(context, publisher, lambda s: connect(s, endpoint, key))
        keys.revoke_client(folder, "late")
        assert not receives(context, publisher, lambda s: connect(s, endpoint, key))


def test_a_stopped_authenticator_admits_nobody(context, folder):
    key = keys.add_client(folder, "alice")
    with context.socket(zmq.PUB) as publisher:
        publisher.handshake_ivl = 1000  # a request may reach the authenticator's socket as it closes
        with Guard(context, folder) as guard:
            endpoint = guard.bind(publisher, ANY_PORT)
        assert not receives(context, publisher, lambda s: connect(s, endpoint, key))


def test_one_socket_serves_plain_ipc_beside_encrypted_tcp(context, folder, tmp_path_factory):
    local = f"ipc://{tmp_path_factory.mktemp('s')}/s"
    with Guard(context, folder) as guard, context.socket(zmq.PUB) as publisher:
        remote = guard.bind(publisher, ANY_PORT)
        guard.bind(publisher, local)
        assert receives(context, publisher, lambda s: guard.connect(s, local))
        assert not receives(context, publisher, lambda s: connect(s, remote))


class Unreachable:
    """Has no bind or connect, so a broken guard fails the test without touching the network."""


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "192.0.2.1", "127.0.0.1.example.org"])
def test_other_addresses_need_keys(context, host):
    for attach in (Guard(context).bind, connect):
        with pytest.raises(InputError, match="needs keys"):
            attach(Unreachable(), f"tcp://{host}:5555")


@pytest.mark.parametrize(
    "endpoint",
    ["5555", "localhost:5555", "tcp://127.0.0.1", "tcp://127.0.0.1:70000", "udp://127.0.0.1:1", "ipc://"],
)
def test_malformed_endpoints_are_named(endpoint):
    with pytest.raises(InputError, match="is not an endpoint"):
        connect(Unreachable(), endpoint)


def test_a_port_in_use_is_named(context):
    guard = Guard(context)
    with context.socket(zmq.PUB) as first, context.socket(zmq.PUB) as second:
        endpoint = guard.bind(first, "tcp://localhost:*")
        with pytest.raises(InputError, match=f"{endpoint}: Address already in use"):
            guard.bind(second, endpoint)


def test_ipc_replaces_only_a_dead_socket(context, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("precious")
    with sockets.socket(sockets.AF_UNIX) as dead:
        dead.bind("dead")
    guard = Guard(context)
    with context.socket(zmq.PUB) as first, context.socket(zmq.PUB) as second:
        guard.bind(first, "ipc://dead")
        for path, reason in [("dead", "in use"), ("notes", "replace a file"), ("x" * 200, "Shorten")]:
            with pytest.raises(InputError, match=reason):
                guard.bind(second, f"ipc://{path}")
        assert receives(context, first, lambda s: connect(s, "ipc://dead"))
    assert (tmp_path / "notes").read_text() == "precious"


def test_missing_or_foreign_keys_stop_the_start(context, folder, tmp_path):
    with pytest.raises(InputError, match="streamica keys"):
        Guard(context, tmp_path / "empty")
    keys.add_client(folder, "alice")
    with pytest.raises(InputError, match="not a key file"):
        connect(Unreachable(), "tcp://127.0.0.1:1", keys.allowed_file(folder, "alice"))


def test_the_keys_command_keeps_secrets_private_and_replaces_nothing(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, ["keys", str(tmp_path / "k"), *arguments])

    assert "allowed clients: a, b" in run("a", "b").output
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert {stat.S_IMODE(path.stat().st_mode) for path in before} == {0o600}
    for name in ("a", "daemon", "../up"):
        assert run(name).exit_code == 1
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
    assert "allowed clients: b" in run("--revoke", "a").output


def test_a_daemon_with_keys_serves_only_its_clients(folder):
    key = keys.add_client(folder, "alice")
    revoked = keys.add_client(folder, "mallory")
    keys.allowed_file(folder, "mallory").unlink()
    with Daemon("--keys", folder, tcp=True) as daemon:
        daemon.key = key
        daemon.ready()
        with (
            Subscriber(daemon.publish, kinds=KINDS) as keyless,
            Subscriber(daemon.publish, kinds=KINDS, key=revoked) as refused,
            Subscriber(daemon.publish, kinds=["model"], key=key) as allowed,
            Producer(daemon.listen, 3, 100, key=key, name="alice") as producer,
        ):
            for wrong in (None, revoked):
                with pytest.raises(StreamicaError, match="key"):
                    Producer(daemon.listen, 3, 100, key=wrong, name="mallory", timeout=0.5)
            producer.send(mixture(3, 1000)[0])
            assert allowed.receive(300).stream == "alice"
            assert keyless.receive(0.2) is refused.receive(0.2) is None
            assert list(daemon.await_status(lambda status: status["streams"])["streams"]) == ["alice"]
        assert "refused a client" in daemon.log
