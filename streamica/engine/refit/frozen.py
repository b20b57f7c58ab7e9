"""A model that is held, and what is published of it as the stream's channels come and go."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamica.engine.refit.states import GOOD_DB
from streamica.engine.refit.transfer import bridged
from streamica.records import Model, ModelState
from streamica.records.channels import LOST, ChannelStatus, named

Statuses = tuple[ChannelStatus, ...]


class Frozen:
    def __init__(self, original: Model, bads: Sequence[str]) -> None:
        self.original = original
        self.served = bridged(original, named(bads, original.channels))

    def lacks_channels(self, statuses: Statuses) -> bool:
        lost = [status in LOST for status in statuses]
        return any(lost) and bool(self.served.unmixing[:, lost].any())

    def published(self, statuses: Statuses, changed: bool) -> Model:
        return replace(self.served, state=self._state(statuses, changed))

    def differs_from(self, latest: Model, statuses: Statuses, changed: bool) -> bool:
        """Whether subscribers, who have the `latest` model, need another."""
        same = (statuses, self._state(statuses, changed)) == (latest.channel_status, latest.state)
        return not (same and np.array_equal(self.served.unmixing, latest.unmixing))

    def _state(self, statuses: Statuses, changed: bool) -> ModelState:
        """It is stale while the stream is not the one that it describes."""
        if changed or self.lacks_channels(statuses):
            return "stale"
        if self.served.state == "stale":  # it was when it was saved
            return "good" if self.served.quality_db.max() >= GOOD_DB else "undetermined"
        return self.served.state
