"""Who may use the page: this machine, or whoever has the token."""

import hmac
import ipaddress
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from streamica.errors import InputError
from streamica.net.security import is_loopback

_ADDRESS = re.compile(r"(?:(?P<host>.*):)?(?P<port>\d{1,5})", re.ASCII)
_TOKEN = re.compile(rb"[\w.~+/=-]{16,512}")


@dataclass(frozen=True)
class Access:
    host: str
    port: int
    token: str | None = field(repr=False)

    @classmethod
    def checked(cls, address: str, token_file: Path | None) -> Self:
        """`address` is HOST:PORT, or only a port on loopback."""
        parts = _ADDRESS.fullmatch(address.removeprefix("http://").removesuffix("/"))
        if not parts or int(parts["port"]) >= 2**16:
            raise InputError(f"--http takes HOST:PORT, such as 127.0.0.1:7480, not {address!r}.")
        host = (parts["host"] or "127.0.0.1").strip("[]").replace("*", "0.0.0.0").lower()
        if not token_file and not is_loopback(host):
            raise InputError(
                f"{address} is not on loopback, so the page needs --token-file. `streamica keys` makes one."
            )
        return cls(host, int(parts["port"]), _read_token(token_file) if token_file else None)

    def knows_host(self, name: str) -> bool:
        """Another site can point its own name at this machine; its pages must not read ours."""
        if is_loopback(name):
            return True
        own_name = name.partition(".")[0] == platform.node().partition(".")[0].lower()
        return self.token is not None and (name == self.host or own_name or _is_ip_address(name))

    def admits(self, token: str) -> bool:
        return self.token is None or hmac.compare_digest(token.encode(), self.token.encode())


def is_same_origin(origin: str | None, host_header: str) -> bool:
    return origin is None or origin.lower().partition("://")[2] == host_header.lower()


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return False
    return True


def _read_token(path: Path) -> str:
    try:
        token = path.read_bytes().strip()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. `streamica keys` makes a token.") from error
    if not _TOKEN.fullmatch(token):
        raise InputError(
            f"{path} must hold one word of 16 or more letters and digits. `streamica keys` makes one."
        )
    return token.decode()
