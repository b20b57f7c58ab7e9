"""Gives components the ids, order, signs and scales that they had in the previous model."""

import math
from dataclasses import dataclass

import numpy as np

from streamica.ica.matching import cosines, match
from streamica.records import Model

# After a change in the mixing, a component keeps its id only if its pattern is this much as it was.
_SAME_PATTERN = 0.75
_RESCALING_WINDOWS = 8.0
_QUIET = 0.5  # a standard deviation


@dataclass(frozen=True, eq=False)
class Identity:
    """Row `order[i]` of a new answer, times `signs[i]`, is the component `ids[i]`."""

    ids: tuple[int, ...]
    next_id: int  # ids are never used twice
    order: np.ndarray
    signs: np.ndarray

    def arrange(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.order] * self.signs[:, None]


def identify(
    unmixing: np.ndarray, mixing: np.ndarray, covariance: np.ndarray, previous: Model | None, changed: bool
) -> Identity:
    """Known components first, as they were; then new ones, strongest first and with their peak positive."""
    scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
    patterns = mixing.T / scale
    ids, new, signs = [], np.empty(0, np.intp), np.empty(0)
    if previous:
        if changed:  # the old filters mean nothing now, but a moved sensor leaves most of each pattern
            old, new, signs = match(cosines(previous.mixing.T / scale, patterns), _SAME_PATTERN)
        else:
            carried = previous.unmixing @ mixing
            old, new, signs = match(cosines(carried, np.eye(len(unmixing))))
        ids = [previous.ids[row] for row in old]
    fresh = np.argsort(-np.sum(patterns**2, axis=1))
    fresh = fresh[~np.isin(fresh, new)]
    peaks = patterns[fresh, np.abs(patterns[fresh]).argmax(axis=1)]
    first = previous.resume.next_id if previous else 0
    ids += range(first, first + len(fresh))
    return Identity(
        tuple(ids), first + len(fresh), np.r_[new, fresh], np.r_[signs, np.where(peaks < 0, -1, 1)]
    )


def steady_spreads(
    previous: Model, ids: tuple[int, ...], covariance: np.ndarray, windows: float
) -> np.ndarray:
    """The standard deviation to give each of `ids`, so that its gain is what it was so many `windows` ago.

    Unit variance at every refit would modulate a source by its own loudness, which no unmixing can undo.
    So a spread returns to 1 only over many windows, and a source that has gone quiet is not amplified.
    """
    spreads = np.sqrt(np.vecdot(previous.unmixing.dot(covariance), previous.unmixing) + 1e-12)
    np.power(spreads, math.exp(-abs(windows) / _RESCALING_WINDOWS), out=spreads, where=spreads > _QUIET)
    if ids == previous.ids:
        return spreads
    known = dict(zip(previous.ids, spreads.tolist(), strict=True))
    return np.array([known.get(component, 1.0) for component in ids])
