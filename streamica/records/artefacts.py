"""What labelling has learnt of a stream's artefacts."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class ArtefactState:
    """Travels with a model, to the demixer and to the next solve. Checkpoints store it."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_format_1(cls, stored: dict[str, np.ndarray]) -> Self:
        """From the arrays that a checkpoint of format 1 holds beside its model."""
        return cls({key: array for key, array in stored.items() if key.startswith("label_")})
