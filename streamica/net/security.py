"""Every bind and connect: this machine only, unless CURVE and an allow-list protect the endpoint."""

import contextlib
import ipaddress
import logging
import os
import socket as plain_sockets
from pathlib import Path
from typing import Self

import zmq

from streamica.errors import InputError
from streamica.net.keys import Key, allowed_clients, daemon_key, read_key

_DOMAIN = "streamica"
_log = logging.getLogger(__name__)


def is_loopback(host: str) -> bool:
    """No name but localhost counts: any other could resolve to anywhere."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def connect(socket: zmq.Socket, endpoint: str, key: Path | str | None = None) -> None:
    """Connect a client. `key` is its file from `streamica keys`."""
    _connect(socket, endpoint, read_key(Path(key)) if key else None)


class Guard:
    """Binds one context's sockets. With `keys`, tcp endpoints admit only the allowed clients."""

    def __init__(self, context: zmq.Context, keys: Path | None = None) -> None:
        self._key = self._authenticator = None
        self._socket_files: dict[Path, tuple[zmq.Socket, int]] = {}  # with the owner of each one's folder
        self._made: dict[Path, os.stat_result] = {}  # tells each from a file that has taken its place
        if keys:
            from zmq.auth.thread import ThreadAuthenticator  # brings asyncio, which clients do not need

            self._key = read_key(daemon_key(keys))
            self._authenticator = ThreadAuthenticator(context)
            self._authenticator.configure_curve_callback(_DOMAIN, _AllowList(keys, self._key))
            self._authenticator.start()

    def bind(self, socket: zmq.Socket, endpoint: str) -> str:
        """Bind, and return the endpoint with any `*` port filled in."""
        address = _prepare(socket, endpoint, has_key=self._key is not None)
        if address.startswith("ipc://"):
            _refuse_taken_path(Path(address.removeprefix("ipc://")))
        socket.curve_server = False
        if self._key and address.startswith("tcp://"):
            socket.curve_server = True
            socket.curve_secretkey = self._key.secret_key.encode()
            # Without these two, a stopped authenticator would admit anyone.
            socket.zap_domain = _DOMAIN.encode()
            socket.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, 1)
        try:
            socket.bind(address)
        except zmq.ZMQError as error:
            reason = zmq.strerror(error.errno or 0)
            raise InputError(f"cannot listen on {endpoint}: {reason}. Choose another endpoint.") from error
        if address.startswith("ipc://"):
            path = Path(address.removeprefix("ipc://")).absolute()
            self._socket_files[path] = socket, path.parent.stat().st_uid
            self._made[path] = path.stat()
        return socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def restore_socket_files(self) -> None:
        """Bind again where a socket file was deleted. Its connections stand, but no new one could be made."""
        for path, (socket, owner) in self._socket_files.items():
            with contextlib.suppress(OSError, zmq.ZMQError):  # its folder is not back yet
                if not path.exists() and path.parent.stat().st_uid == owner:
                    socket.bind(f"ipc://{path}")
                    self._made[path] = path.stat()
                    _log.warning("%s was deleted, and is made again", path)

    def connect(self, socket: zmq.Socket, endpoint: str) -> None:
        """Connect to another stage, which has the same key."""
        _connect(socket, endpoint, self._key)

    def close(self) -> None:
        """Also deletes the socket files, which ZeroMQ leaves."""
        for path, made in self._made.items():
            with contextlib.suppress(OSError):
                if os.path.samestat(path.stat(), made):
                    path.unlink()
        if self._authenticator:
            self._authenticator.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _AllowList:
    """Reads the folder at each handshake, so that keys are added and revoked with no restart."""

    def __init__(self, folder: Path, own: Key) -> None:
        self._folder = folder
        self._own = own.public_key.encode()
        self._last_refused = b""

    def callback(self, domain: str, key: bytes) -> bool:
        if key == self._own or key in allowed_clients(self._folder).values():
            return True
        if key != self._last_refused:  # a refused client may try again many times a second
            _log.warning("refused a client whose key %s is not in %s", key.decode(), self._folder / "allowed")
            self._last_refused = key
        return False


def _connect(socket: zmq.Socket, endpoint: str, key: Key | None) -> None:
    address = _prepare(socket, endpoint, has_key=key is not None)
    socket.curve_server = False
    if key and address.startswith("tcp://"):
        socket.curve_serverkey = key.daemon_public_key.encode()
        socket.curve_publickey = key.public_key.encode()
        socket.curve_secretkey = key.secret_key.encode()
    try:
        socket.connect(address)
    except zmq.ZMQError as error:
        reason = zmq.strerror(error.errno or 0)
        raise InputError(f"cannot connect to {endpoint}: {reason}. Name one host and port.") from error


def _prepare(socket: zmq.Socket, endpoint: str, has_key: bool) -> str:
    """Refuse an unsafe or malformed endpoint; return it as ZeroMQ wants it spelt."""
    transport, _, address = endpoint.partition("://")
    if transport == "inproc":
        return endpoint
    if transport == "ipc" and address:
        _check_ipc_path(address)
        return endpoint
    host, _, port = address.rpartition(":")
    # ZeroMQ would take port 70000 for 4464, and "a;b" as a source and a destination.
    if transport != "tcp" or not host or ";" in host or not (port == "*" or _is_port(port)):
        raise InputError(f"{endpoint!r} is not an endpoint. Write tcp://HOST:PORT or ipc://PATH.")
    if not has_key and not is_loopback(host):
        raise InputError(
            f"{endpoint} is not on loopback, so it needs keys. Use 127.0.0.1, or run `streamica keys`."
        )
    socket.ipv6 = ":" in host
    return f"tcp://127.0.0.1:{port}" if host == "localhost" else endpoint


def _is_port(text: str) -> bool:
    return text.isascii() and text.isdecimal() and int(text) < 2**16


def _check_ipc_path(path: str) -> None:
    if not zmq.has("ipc") or not hasattr(plain_sockets, "AF_UNIX"):
        raise InputError("this system has no ipc endpoints. Use tcp://127.0.0.1:PORT.")
    if path.startswith("@"):
        raise InputError(f"ipc://{path} has no file permissions, so any user could connect. Name a file.")
    if 0 < zmq.IPC_PATH_MAX_LEN < len(path.encode()):
        raise InputError(f"the ipc path {path} is over {zmq.IPC_PATH_MAX_LEN} bytes long. Shorten it.")


def _refuse_taken_path(path: Path) -> None:
    """ZeroMQ deletes whatever is at the path. Only a dead process's socket may go."""
    if not path.exists():
        return
    if not path.is_socket():
        raise InputError(f"cannot listen on ipc://{path}: that would replace a file. Choose another path.")
    with plain_sockets.socket(plain_sockets.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            return
        except OSError:
            pass  # too busy to answer, or another user's
    raise InputError(f"cannot listen on ipc://{path}: Address already in use. Choose another endpoint.")
