"""A model on disk: one file saved from a recording, or a stream's checkpoint in a daemon's state folder."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from streamica.errors import InputError, ProtocolError
from streamica.io.checkpoint import Checkpoint, decode, encode
from streamica.io.selection import choose_stream
from streamica.io.staging import staged
from streamica.records.model import SavedModel

if TYPE_CHECKING:
    from streamica.engine.separator import Separator


def holds_model(path: Path) -> bool:
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return file.read(20) == b"streamica checkpoint"


def save_model(separator: "Separator", path: str | os.PathLike[str]) -> None:
    """Save the separator's model, with what it removes. The file is replaced wholly or not at all."""
    if not hasattr(separator, "settings"):
        raise InputError(f"save_model takes a Separator, not a {type(separator).__name__}.")
    if separator.model is None:
        raise InputError("there is no model to save yet. Push more samples first.")
    extras = {"remove": list(separator.settings.remove)}
    write_checkpoint(Checkpoint(separator.info, separator.model, extras), Path(path))


def load_model(path: str | os.PathLike[str], stream: str | None = None) -> SavedModel:
    """A saved model, or the latest in a daemon's state folder. There, `stream` chooses among several."""
    return read_checkpoint(Path(path), stream).saved


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    if path.is_file() and path.stat().st_size and not holds_model(path):
        raise InputError(f"{path} exists and is not a model, so it is left as it is. Choose another name.")
    with staged(path, private=True) as temporary:
        temporary.write_bytes(encode(checkpoint))


def read_checkpoint(path: Path, stream: str | None = None) -> Checkpoint:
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
