"""Cleaning of a finished recording, which may look ahead."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from streamica.artefacts.removal import CHANNEL, CHANNEL_NOISE, Removal
from streamica.engine.demixer import Demixer
from streamica.records import Model, StreamInfo
from streamica.records.artefacts import ArtefactState

Tag = TypeVar("Tag")

_SETTLING_S = 2.0  # for which a pass that has just begun counts less
_AHEAD, _CHUNK = 3, 20  # in settling times: how far a backward pass begins ahead, and how much it cleans
_SETTLING_VALUES = 200_000  # bounds the memory


class Hindsight:
    """Cleans forward and backward in time, and takes the mean.

    A gate that opens late in one direction is still open in the other, and the passes' phase errors cancel.
    Electrodes are repaired first and only forward, because a pop is plain at its start and not at its end.
    A component named by its id goes whole, about the model's mean, which a stream cannot know ahead.
    """

    def __init__(self, info: StreamInfo, model: Model, remove: Sequence[int | str]) -> None:
        removal = Removal.parse(info, remove)
        # With channel_noise too, so that a channel that is left out gets the others' cleaning.
        others = [*removal.classes, *(f"{CHANNEL}{info.channels[c]}" for c in removal.references)]
        self._repairs = Demixer(info, removal.classes & {CHANNEL_NOISE})
        self._forward, self._backward = Demixer(info, others), Demixer(info, others)
        self._named = Demixer(info, removal.ids, about_mean=True)
        for demixer in (self._repairs, self._forward, self._backward):
            demixer.adopt(model)
        self._named.adopt(replace(model, artefacts=ArtefactState()))
        self._both_ways = bool(set(others) - {CHANNEL_NOISE})
        self._settling = max(
            64, min(round(_SETTLING_S * info.sample_rate), _SETTLING_VALUES // len(info.channels))
        )
        self.repaired: set[str] = set()  # channels that were for some time predicted from the others

    @property
    def altered_db(self) -> dict[str, float | None]:
        """As `Demixer.altered_db`, over all that has been cleaned."""
        return self._forward.altered_db | self._repairs.altered_db

    def clean(self, blocks: Iterable[tuple[Tag, np.ndarray]]) -> Iterator[tuple[Tag, np.ndarray]]:
        """Each block's samples cleaned, beside its tag, for blocks with no long gap between them."""
        for demixer in (self._repairs, self._forward, self._named):
            demixer.restart()
        owed: deque[tuple[Tag, int]] = deque()

        def repaired() -> Iterator[np.ndarray]:
            for tag, block in blocks:
                owed.append((tag, len(block)))
                for piece in np.split(block, range(self._settling, len(block), self._settling)):
                    yield self._repairs.clean(piece)
                    self.repaired.update(*(event.channels for event in self._repairs.take_events(0)))

        ready: list[np.ndarray] = []
        for chunk in self._chunks(repaired()) if self._both_ways else repaired():
            ready.append(self._named.clean(chunk))
            while owed and owed[0][1] <= sum(map(len, ready)):
                (tag, length), rows = owed.popleft(), np.concatenate(ready) if len(ready) > 1 else ready[0]
                yield tag, rows[:length]
                ready = [rows[length:]]

    def _chunks(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Cut by sample count, so that the blocks' sizes change nothing."""
        length, reach = _CHUNK * self._settling, (_CHUNK + _AHEAD) * self._settling
        waiting, done = [], 0
        for block in blocks:
            waiting.append(block)
            while sum(map(len, waiting)) > reach:
                samples = np.concatenate(waiting) if len(waiting) > 1 else waiting[0]
                yield self._mean_of_passes(samples[:reach], length, done)
                waiting, done = [samples[length:]], done + length
        if waiting:
            yield self._mean_of_passes(np.concatenate(waiting), reach, done)

    def _mean_of_passes(self, samples: np.ndarray, length: int, done: int) -> np.ndarray:
        """The first `length` of `samples`, which `done` others came before."""
        forward = self._forward.clean(samples[:length])
        self._backward.restart()
        backward = self._backward.clean(samples[::-1])[::-1][:length]
        at = np.arange(len(forward))[:, None]
        # A pass counts for nothing in its first moments, in which it cannot yet tell a dead channel.
        ages = np.array([done + at, len(samples) - at]) / self._settling
        behind, ahead = np.clip(ages - 0.25, 0, 1)
        share = ahead / np.maximum(behind + ahead, 1e-9)
        with np.errstate(invalid="ignore"):
            difference = backward - forward
        return forward + share * np.where(np.isfinite(difference), difference, 0)
