"""Errors whose one-line message names the cause and the remedy."""

from importlib import import_module
from types import ModuleType


class StreamicaError(Exception):
    """Anything that the command line prints as one line, with no traceback."""


class InputError(StreamicaError, ValueError):
    """The caller's fault: a bad argument, setting, array or file."""


class ProtocolError(StreamicaError):
    """The peer's fault: a malformed or refused message."""


class MissingExtraError(StreamicaError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module}. In the streamica checkout, run: pip install '.[{extra}]'"
        ) from error
    except (OSError, RuntimeError) as error:  # as pylsl raises when it finds no liblsl
        reason = " ".join(str(error).split())[:300].rstrip(".")
        raise MissingExtraError(
            f"{purpose} needs {module}, which is installed but cannot load: {reason}."
        ) from error
