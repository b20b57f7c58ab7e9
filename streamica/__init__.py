"""Live independent component analysis for EEG and other multichannel streams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamica.engine.separator import Separator
    from streamica.errors import StreamicaError
    from streamica.estimators import LABICA, JacobiICA
    from streamica.io.saved_models import load_model, save_model
    from streamica.net.producer import Producer
    from streamica.net.subscriber import Subscriber
    from streamica.records import Event, Model

__all__ = [
    "LABICA",
    "Event",
    "JacobiICA",
    "Model",
    "Producer",
    "Separator",
    "StreamicaError",
    "Subscriber",
    "load_model",
    "save_model",
]

# Imported on first use: a subscriber should not pay for numba, nor the daemon for scikit-learn.
_HOMES = {
    "Event": "records",
    "JacobiICA": "estimators",
    "LABICA": "estimators",
    "Model": "records",
    "Producer": "net.producer",
    "Separator": "engine.separator",
    "StreamicaError": "errors",
    "Subscriber": "net.subscriber",
    "load_model": "io.saved_models",
    "save_model": "io.saved_models",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamica' has no attribute {name!r}")
    return getattr(import_module(f"streamica.{_HOMES[name]}"), name)
