"""What labelling has learnt of a stream's artefacts. Arrays cover all n channels, in the input's units."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Background:
    """The signal between artefacts, as (n, n) covariances in the bands of `artefacts.bands`."""

    spread: np.ndarray  # (n,) standard deviations; 0 for a channel of which nothing is known
    broad: np.ndarray
    low: np.ndarray
    high: np.ndarray
    emg: np.ndarray
    imputed: tuple[int, ...]  # channels that were left out or noisy, and so were predicted from the others
    imputation: np.ndarray  # (imputed, n) the weights of that prediction


@dataclass(frozen=True, eq=False)
class Hum:
    """The mains and those of its harmonics that show."""

    frequencies: np.ndarray  # (lines,) in Hz
    floors: np.ndarray  # (lines, n) the power that each channel has there without the hum


@dataclass(frozen=True, eq=False)
class Transient:
    """An artefact that recurs with one pattern. It is `samples @ filters.T @ patterns`."""

    template: np.ndarray  # (lags, n) the mean of those seen
    count: float  # how many that mean is worth
    patterns: np.ndarray  # (r, n), each at a typical peak
    filters: np.ndarray  # (r, n); the first one's output tells when the artefact is active
    height: float  # that peak, over the output's spread between peaks


@dataclass(frozen=True, eq=False)
class ArtefactState:
    """Travels with a model, to the demixer and to the next solve. Checkpoints store it."""

    looked_at: int | None = None  # the sample index of the last look at the samples
    background: Background | None = None
    hum: Hum | None = None
    blink: Transient | None = None
    saccade: Transient | None = None
    heartbeat: Transient | None = None
    covered: tuple[int, ...] = ()  # labelled components that the above deal with; any other goes whole

    def for_stream(self, take: np.ndarray, give: np.ndarray, rate_ratio: float) -> Self:
        """For a new stream, whose values are the old ones `@ take.T` and give those back `@ give.T`."""

        def moved(found: Transient) -> Transient:
            # At another rate the template no longer lines up with new events.
            template, count = (found.template, found.count) if rate_ratio == 1 else (found.patterns[:1], 0.0)
            return Transient(
                template @ take.T, count, found.patterns @ take.T, found.filters @ give, found.height
            )

        if quiet := self.background:
            imputed = np.flatnonzero(take[:, quiet.imputed].any(axis=1))
            broad, low, high, emg = (
                take @ band @ take.T for band in (quiet.broad, quiet.low, quiet.high, quiet.emg)
            )
            imputation = take[imputed][:, quiet.imputed] @ quiet.imputation @ give
            quiet = Background(
                take @ quiet.spread, broad, low, high, emg, tuple(imputed.tolist()), imputation
            )
        hum = self.hum if rate_ratio >= 1 else None  # a line might now lie above half the rate
        return replace(
            self,
            looked_at=None,
            background=quiet,
            hum=hum and replace(hum, floors=hum.floors @ np.square(take).T),
            blink=self.blink and moved(self.blink),
            saccade=self.saccade and moved(self.saccade),
            heartbeat=self.heartbeat and moved(self.heartbeat),
        )

    @classmethod
    def from_format_1(cls, stored: dict[str, np.ndarray]) -> Self:
        """From the arrays that a checkpoint of format 1 holds beside its model."""
        if "label_eye_pattern" not in stored:
            return cls()
        pattern, weights, rest, component = (
            stored[f"label_eye_{name}"] for name in ("pattern", "weights", "rest", "component")
        )
        blink = Transient(pattern[None], 0.0, pattern[None], weights[None], 1 / float(rest))
        return cls(blink=blink, covered=(int(component),))
