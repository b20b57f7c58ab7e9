"""What one solve hands to the next. It travels with the model, so the solver keeps nothing itself."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Scores:
    """What the likelihood assumes of each of k sources. The first three are float32."""

    coefficients: np.ndarray  # (k, shapes) of each score function
    spectra: np.ndarray  # (k, bands); no bands where the order of the samples tells nothing
    band_weights: np.ndarray  # (bands,)
    sample_weights: np.ndarray  # (k,) the share of each one's samples that count as independent
    smooth: bool = False  # the channels take so few values that a sharp score would only find their grid

    @property
    def frame(self) -> int:
        """The length of the frames that the spectra are of, or 0."""
        return 4 * len(self.band_weights)


@dataclass(frozen=True, eq=False)
class Interference:
    """What is in each output beside its source and the sampling error, as a share of its power."""

    drift: np.ndarray  # (k,)
    misfit: np.ndarray  # (k,) what no instantaneous unmixing can take out
    noise: np.ndarray  # (k,) the sensors', as far as it is known
    delayed: bool = False  # the mixing is not instantaneous


@dataclass(frozen=True, eq=False)
class WindowSums:
    """A window without its samples: enough to go on from after a restart."""

    likelihood: np.ndarray  # laid out by `ica.likelihood.sums`
    covariance: np.ndarray  # (n, n)
    mixing: np.ndarray  # (n, k) of the model under which the likelihood's sums stand


@dataclass(frozen=True, eq=False)
class SolverState:
    """Checkpoints store this, so a change to its layout is a new version of their format."""

    next_id: int = 0  # ids are never used twice
    generation: int = -1  # of the window that was solved; it rises whenever that starts over
    spreads: np.ndarray | None = None  # (k,) each output's standard deviation over the window; None for 1
    tracked: bool = False  # one step from the previous model, not a full solve
    pair_mixed: bool | None = None  # IJO's latest verdict, if it has looked at this model
    scores: Scores | None = None  # None without refinement, and for LABICA
    dispersion: np.ndarray | None = None  # (k,) the gradient's real variance over the likelihood's
    interference: Interference | None = None
    delay_told: bool = False
    sums: WindowSums | None = None
    change_baseline: np.ndarray | None = None  # the change detector's record of ordinary spans
