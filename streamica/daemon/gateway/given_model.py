"""The model that --model names, from which every stream starts."""

import hashlib
from pathlib import Path

from streamica.artefacts.removal import Removal
from streamica.engine.refit.transfer import transfer
from streamica.io.checkpoint import Checkpoint
from streamica.io.saved_models import holds_several_models, load_model
from streamica.records import Event, StreamInfo
from streamica.settings import Settings


class GivenModel:
    """It is read at once, so that a bad file is refused before anything else starts."""

    def __init__(self, path: Path, stream: str | None) -> None:
        self._model = load_model(path, stream if holds_several_models(path) else None)
        self._digest = hashlib.sha256(self._model.unmixing.tobytes()).hexdigest()

    def for_stream(self, info: StreamInfo, settings: Settings, start: int) -> tuple[Checkpoint, list[Event]]:
        """As if this stream had left it. Its own checkpoint prevails if `started_from` is the same."""
        model, differences = transfer(self._model, info, settings.bads, start)
        remove = settings.remove or self._model.remove
        Removal.parse(info, remove)
        extras = {
            "remove": remove,
            "configured_remove": list(settings.remove),
            "started_from": f"{self._digest} frozen" if settings.frozen else self._digest,
        }
        return Checkpoint(info, model, extras), differences
