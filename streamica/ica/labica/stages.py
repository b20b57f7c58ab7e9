"""The default LABICA: settle, polish, claim the rows that prove to be sources, and repeat for the rest."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import chdtri

from streamica.ica.labica.knots import chance_excess, least_q_for
from streamica.ica.labica.polish import Rows, polish
from streamica.ica.labica.settle import settle
from streamica.ica.labica.wander import wander

_MAX_STEPS = 100
_EXACT = 1e6  # an excess that only samples lying on the bound give
_SAME_ROW = 0.95  # the cosine between a row and a start that still fits
_FALSE_ALARM = 0.003  # that an independent output is called correlated
# Chosen on the papers benchmark. Blurred rows are mostly noisy ones, whose bias more information cannot cut.
_SEARCH_STEPS, _SEARCH_ERROR, _AMPLE, _AMPLE_IF_BLURRED = 50, 0.04, 2.0, 0.2


@dataclass(frozen=True)
class Plan:
    """How to fit. The fields are those of `fit_labica`."""

    q: int | None = None
    refine: bool = True
    two_sided: bool = False
    max_steps: int | None = None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    patient: bool = False  # search long where samples are few; a stream does better to wait for more


def separate(signals: np.ndarray, start: np.ndarray | None, plan: Plan, retry: bool = True) -> Rows:
    """Unmix white float32 `signals` (k, samples), searching only if the unit rows `start` do not serve."""
    count, length = signals.shape
    least_q, max_steps = least_q_for(count, length, plan.q), plan.max_steps or _MAX_STEPS
    lost = everything = np.arange(count)
    bound_error, polished, stuck = least_q / length, None, False
    if start is None:
        rows = np.linalg.qr(plan.rng.normal(size=(count, count)))[0]
    else:
        rows, polished = start.copy(), polish(signals, start, everything, least_q, max_steps, bound_error)
        # A mixture can have a fair bound too, so one row that moves ten times its error puts all in doubt.
        stayed = np.vecdot(polished.rows, start) > max(_SAME_ROW, 1 - (10 * bound_error) ** 2 / 2)
        if (stayed & _is_source(polished, lost, length)).all():
            lost = lost[:0]
    while len(lost) > 1:
        rows[lost] = _search(signals, rows, lost, plan, stuck)
        polished = polish(signals, rows, lost, least_q, max_steps, _SEARCH_ERROR)
        found = _is_source(polished, lost, length)
        if stuck and not found.any():
            break
        rows[lost[found]], lost, stuck = polished.rows[lost[found]], lost[~found], not found.any()
    if polished is None or len(polished.excess) < count:
        polished = polish(signals, rows, everything, least_q, max_steps, bound_error)
    blurred = np.flatnonzero(~is_sharp(polished.rows, polished.excess, length, least_q))
    if not len(blurred):
        return polished
    polished.rows[blurred] = rows[blurred]
    settled = settle(signals, polished.rows, blurred, max_steps, _AMPLE_IF_BLURRED)
    strayed = np.vecdot(settled.rows, rows)[blurred] < _SAME_ROW
    if retry and (settled.excess[strayed] > 2 * chance_excess(count, length)).any():
        return separate(signals, settled.rows, plan, retry=False)  # they were mixtures, and may be sharp now
    polished.excess[blurred], polished.residuals[blurred] = settled.excess, settled.residuals
    return polished._replace(rows=settled.rows, steps=polished.steps + settled.steps)


def _search(signals: np.ndarray, rows: np.ndarray, lost: np.ndarray, plan: Plan, stuck: bool) -> np.ndarray:
    """New rows for those numbered `lost`, orthogonal to the others. Once `stuck`, look for flat sources."""
    count, length, basis = len(lost), signals.shape[1], np.eye(len(rows))
    enough = 2000 + 4 * count**2  # samples, for `settle` to go straight to the sources
    if length > 2 * enough and not stuck:
        signals = signals.take(np.sort(plan.rng.integers(length, size=enough)), axis=1)
    if count < len(rows):
        basis = np.linalg.qr(np.delete(rows, lost, axis=0).T, mode="complete")[0].T[-count:]
        signals = basis.astype(np.float32) @ signals
    start = wander(signals, plan.rng) if plan.patient and not stuck else None
    skewed = start is None and not (stuck or plan.two_sided)
    start = rows[lost] @ basis.T if start is None else start
    return settle(signals, start, np.arange(count), _SEARCH_STEPS, _AMPLE, skewed).rows @ basis


def _is_source(polished: Rows, free: np.ndarray, length: int) -> np.ndarray:
    """Which of the `free` rows need no more search."""
    rows, excess, exact = polished.rows, polished.excess, polished.excess > _EXACT
    # A search finds more by chance than a fit does.
    found = (excess > 2 * chance_excess(len(free), length)) & _is_distinct(rows, excess, free, length)
    # A sum of two sparse sources has an exact bound too, but it correlates with the row of one of them.
    found[exact] &= ~is_correlated(rows[free[exact]], length)
    return found


def is_sharp(rows: np.ndarray, excess: np.ndarray, length: int, least_q: int) -> np.ndarray:
    """Which rows their bounds determine better than an orthogonal fit to the bulk would."""
    count = len(rows)
    # Blurred only by the row's own error, a uniform source has an excess of about samples / 4k.
    clean = excess > length / (10 * max(count, least_q))
    # Where noise blurs a bound, its bias shows as correlation. The unbounded Laplacian has an excess of 1.
    unbiased = clean | (excess > 2) & ~is_correlated(rows, length)
    real = excess > chance_excess(count, length)
    return unbiased & real & _is_distinct(rows, excess, np.arange(count), length)


def is_correlated(rows: np.ndarray, length: int) -> np.ndarray:
    """Which outputs correlate with the others by more than independent sources do by chance."""
    return length * (np.sum((rows @ rows.T) ** 2, axis=1) - 1) > chdtri(len(rows), _FALSE_ALARM)


def _is_distinct(rows: np.ndarray, excess: np.ndarray, free: np.ndarray, length: int) -> np.ndarray:
    """Which `free` rows repeat no better row. A source plus some of a sparse one keeps one sharp bound."""
    rivals = np.full(len(rows), np.inf)
    rivals[free] = excess
    alike = np.abs(rows[free] @ rows.T) > 0.2 + 4 / np.sqrt(length)  # four standard errors
    return ~(alike & (rivals > excess[:, None])).any(axis=1)
