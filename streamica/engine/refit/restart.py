"""Carries a model over a restart, when its window's samples are gone."""

from dataclasses import dataclass

import numpy as np

from streamica.ica.whitening import Whitening
from streamica.records import Model
from streamica.settings import Settings

_REFILL = 100  # samples a component


@dataclass(frozen=True)
class Inheritance:
    """A good model must not give way to one fitted to the first second after a restart.

    Where it has likelihood sums, they stand in for the samples that the new window does not yet have.
    Otherwise it is served, marked stale, until the window can support a fit of its own.
    """

    model: Model

    def can_blend(self, whitening: Whitening, settings: Settings) -> bool:
        rows, now = self.model.unmixing, whitening.whitener
        alike = rows.shape == now.shape and np.array_equal(rows.any(axis=0), now.any(axis=0))
        return alike and settings.solver == "jacobi" and settings.refine and "likelihood" in self.model.resume

    def outweighs(self, count: int, blended: bool) -> bool:
        """Whether it still has a part to play beside a window of `count` samples."""
        enough = self.model.window_samples
        return count < (enough if blended else min(enough, _REFILL * len(self.model.ids)))

    def blend(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A tracked snapshot's arrays, filled up to the old window's length."""
        old, length = self.model.resume, self.model.window_samples
        share = 1 - arrays["count"] / length
        return arrays | {
            "likelihood": arrays["likelihood"] + share * old["likelihood"],
            "covariance": (1 - share) * arrays["covariance"] + share * old["covariance"],
            "count": np.array(length),
        }
