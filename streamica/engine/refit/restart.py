"""Carries a model over a restart, when its window's samples are gone."""

from dataclasses import dataclass, replace

import numpy as np

from streamica.ica.likelihood.sums import carry
from streamica.ica.whitening import Whitening
from streamica.records import Model, Snapshot
from streamica.settings import Settings

_REFILL = 100  # samples a component


@dataclass(frozen=True)
class Restart:
    """A good model must not give way to one fitted to the first second after a restart.

    Where it has likelihood sums, they stand in for the samples that the new window does not yet have.
    Otherwise it is served, marked stale, until the window can support a fit of its own.
    """

    model: Model

    def can_fill(self, whitening: Whitening, settings: Settings) -> bool:
        rows, now = self.model.standardised.unmixing, whitening.whitener
        alike = rows.shape == now.shape and np.array_equal(rows.any(axis=0), now.any(axis=0))
        return alike and settings.solver == "jacobi" and settings.refine and bool(self.model.resume.sums)

    def outweighs(self, count: int, filling: bool) -> bool:
        """Whether it still has a part to play beside a window of `count` samples."""
        enough = self.model.window_samples
        return count < (enough if filling else min(enough, _REFILL * len(self.model.ids)))

    def filled(self, snapshot: Snapshot) -> Snapshot:
        """A tracked snapshot, filled up to the old window's length."""
        old, length = self.model.resume.sums, self.model.window_samples
        window, likelihood = snapshot.window, snapshot.likelihood
        assert old and window and likelihood and snapshot.previous
        share = 1 - window.count / length
        sums = share * old.likelihood
        carry(sums[None], snapshot.previous.standardised.unmixing @ old.mixing)
        covariance = (1 - share) * window.covariance + share * old.covariance
        return replace(
            snapshot,
            window=replace(window, count=length, covariance=covariance),
            likelihood=replace(likelihood, sums=likelihood.sums + sums),
        )
