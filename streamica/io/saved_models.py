"""A model on disk: one file saved from a recording, or a stream's checkpoint in a daemon's state folder."""

from pathlib import Path

from streamica.errors import InputError, ProtocolError
from streamica.io.checkpoint import Checkpoint, decode, encode
from streamica.io.selection import choose_stream
from streamica.io.writing import staged


def holds_model(path: Path) -> bool:
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return file.read(20) == b"streamica checkpoint"


def save_model(checkpoint: Checkpoint, path: Path) -> None:
    with staged(path, private=True) as temporary:
        temporary.write_bytes(encode(checkpoint))


def load_model(path: Path, stream: str | None = None) -> Checkpoint:
    """A state folder is only read, so its daemon may go on running."""
    if not path.is_dir():
        return _read(path)
    found = [_read(file) for file in sorted(path.glob("*.checkpoint"))]
    if not found:
        raise InputError(f"{path} holds no model. Name a saved model, or the folder given to --state.")
    return found[choose_stream(path, [saved.info.name for saved in found], stream)[0]]


def holds_several_models(path: Path) -> bool:
    return len(list(path.glob("*.checkpoint"))) > 1


def _read(path: Path) -> Checkpoint:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error
    except ProtocolError as error:
        raise InputError(f"cannot use the model {path}: {str(error).rstrip('.')}. Save it again.") from error
