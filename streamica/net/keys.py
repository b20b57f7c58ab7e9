"""A folder of CURVE keys: the daemon's own, one secret file a client, and the allow-list."""

import os
import re
import secrets
import tomllib
from dataclasses import asdict, dataclass, field
from pathlib import Path

import zmq

from streamica.errors import InputError

_VERSION = 1
_DAEMON = "daemon"
_Z85_KEY = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")
_CLIENT_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)


@dataclass(frozen=True)
class Key:
    """All that one party needs to connect, as Z85 text."""

    public_key: str
    secret_key: str = field(repr=False)
    daemon_public_key: str


def daemon_key(folder: Path) -> Path:
    """The daemon's key file. Its stages also connect to one another with it."""
    return _secret_file(folder, _DAEMON)


def token_file(folder: Path) -> Path:
    return folder / "http.token"


def allowed_file(folder: Path, name: str) -> Path:
    return folder / "allowed" / f"{name}.public"


def read_key(path: Path) -> Key:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}. `streamica keys` makes key files."
        ) from error
    except ValueError:
        values = {}
    parts = [str(values.get(name)) for name in Key.__dataclass_fields__]
    if values.get("version") != _VERSION or not all(map(_Z85_KEY.fullmatch, parts)):
        raise InputError(f"{path} is not a key file. Use a .secret file that `streamica keys` made.")
    return Key(*parts)


def allowed_clients(folder: Path) -> dict[str, bytes]:
    """Each allowed client's public key. A file that cannot be read allows nobody."""
    clients = {}
    for path in sorted(folder.glob("allowed/*.public")):
        try:
            clients[path.stem] = path.read_bytes().strip()
        except OSError:
            continue
    return clients


def create_folder(folder: Path) -> list[Path]:
    """Make the daemon's key and the page's token, unless they exist. Returns the new files."""
    public, secret = (half.decode() for half in zmq.curve_keypair())
    contents = {
        daemon_key(folder): _key_text(Key(public, secret, public)),
        token_file(folder): secrets.token_urlsafe(32) + "\n",
    }
    return [_create(path, text) for path, text in contents.items() if not path.exists()]


def add_client(folder: Path, name: str) -> Path:
    """Make a client's key and allow it. Returns the file to hand to that client."""
    if not _CLIENT_NAME.fullmatch(name) or name.lower() == _DAEMON:
        raise InputError(
            f"{name!r} cannot name a client. Use letters, digits, '-' and '_', and not 'daemon'."
        )
    if allowed_file(folder, name).exists():
        raise InputError(f"{name} already has a key in {folder}. Revoke it first, or choose another name.")
    public, secret = (half.decode() for half in zmq.curve_keypair())
    key = Key(public, secret, read_key(daemon_key(folder)).public_key)
    path = _create(_secret_file(folder, name), _key_text(key))
    _create(allowed_file(folder, name), public + "\n")
    return path


def revoke_client(folder: Path, name: str) -> None:
    if name not in allowed_clients(folder):
        raise InputError(f"{folder} allows no client {name!r}. `streamica keys {folder}` lists them.")
    try:
        allowed_file(folder, name).unlink()
        _secret_file(folder, name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot delete {error.filename}: {error.strerror}.") from error


def _secret_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.secret"


def _key_text(key: Key) -> str:
    lines = [f'{name} = "{value}"' for name, value in asdict(key).items()]
    return "\n".join(["# A streamica key. Keep this file private.", f"version = {_VERSION}", *lines, ""])


def _create(path: Path, text: str) -> Path:
    """Write a new file that only its owner can ever have read."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot create {path}: {error.strerror}.") from error
    return path
