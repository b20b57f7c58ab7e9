"""The default LABICA: search for each kind of source, polish, and settle what has no bound."""

import numpy as np

from streamica.ica.labica.polish import BOUNDED, Polished, polish
from streamica.ica.labica.search import search_lower_bounds, search_narrow_supports, skewness
from streamica.ica.labica.settle import settle
from streamica.ica.labica.wander import wander_to_narrow_supports

_TRIAL_STEPS = 8
_SETTLING_STEPS = 50
_SEARCH_ERROR = 0.04  # about what a search leaves in a row
_FOUND_CROSSTALK = 0.04
_CHANCE = 20.0  # more excess information than polishing finds in Gaussian data, in units of k / samples
_EXACT_INFORMATION = 1e6
_SAME_ROW = 0.95  # the cosine between a row and its start


def separate(
    signals: np.ndarray,
    start: np.ndarray | None,
    least_q: int,
    two_sided: bool,
    rng: np.random.Generator,
    max_steps: int,
    patient: bool,
) -> Polished:
    """Unmix white float32 `signals` (k, samples), searching only where the unit rows `start` do not serve."""
    count, length = signals.shape
    everything = np.arange(count)
    rows, lost = np.eye(count), everything
    if start is not None:
        rows, polished = start, polish(signals, start, everything, least_q, max_steps)
        strayed = np.sum(polished.rows * start, axis=1) < _SAME_ROW
        # A sum of two sparse sources has an exact bound too, but it correlates with the row of one of them.
        trapped = (polished.information > _EXACT_INFORMATION) & is_correlated(polished.rows, length)
        lost = np.flatnonzero(strayed | trapped | ~_is_found(polished, length))
    if start is None or len(lost) > 1:
        rows = _find(signals, rows, lost, least_q, two_sided, rng, patient, cold=start is None)
        polished = polish(signals, rows, everything, least_q, max_steps)
    blurred = np.flatnonzero(~is_sharp(polished, length, least_q))
    if not len(blurred):
        return polished
    polished.rows[blurred] = rows[blurred]
    settled = settle(signals, polished.rows, blurred, max_steps)
    polished.information[blurred], polished.residuals[blurred] = settled.information, settled.residuals
    return Polished(settled.rows, polished.information, polished.residuals, polished.steps + settled.steps)


def is_correlated(rows: np.ndarray, length: int) -> np.ndarray:
    """Which outputs correlate with the others by more than independent sources do by chance."""
    chi_square = length * (np.sum((rows @ rows.T) ** 2, axis=1) - 1)
    return chi_square > len(rows) + 4 * np.sqrt(len(rows)) + 4


def _find(
    signals: np.ndarray,
    rows: np.ndarray,
    lost: np.ndarray,
    least_q: int,
    two_sided: bool,
    rng: np.random.Generator,
    patient: bool,
    cold: bool,
) -> np.ndarray:
    """Replace the rows numbered `lost`. Each search claims its own kind of source and leaves the rest."""
    length = signals.shape[1]
    # With few samples a search often misses a source, and costs little.
    patience = 4 if length < 10 * len(rows) else 1
    search_supports = wander_to_narrow_supports if patient else search_narrow_supports
    kinds = [
        (search_lower_bounds, lambda outputs: np.abs(skewness(outputs)) > 0.3),
        (search_supports, lambda outputs: np.mean(np.square(outputs * outputs), axis=1) < 2.35),
    ]
    starts = [] if cold else [rows]
    for search, is_its_kind in kinds[1:] if two_sided else kinds:
        misses = 0
        while len(lost) > 1 and misses < patience:
            basis, trial = _complement(rows, lost), rows.copy()
            trial[lost] = search(basis.astype(np.float32) @ signals, rng) @ basis
            polished = polish(signals, trial, lost, least_q, _TRIAL_STEPS, _SEARCH_ERROR)
            found = _is_found(polished, length) & _is_distinct(polished, lost, length)
            # Judged before polishing, which can draw a spare row toward a source that already has one.
            found &= is_its_kind(trial[lost].astype(np.float32) @ signals)
            misses = 0 if found.any() else misses + 1
            if found.any():
                trial[lost[found]] = polished.rows[lost[found]]
                rows, lost, starts = trial, lost[~found], [trial]
        if cold and misses:
            starts.append(trial)  # its rows may be right, but too noisy to claim
    if not len(lost):
        return rows
    settled = [settle(signals, start, lost, _SETTLING_STEPS) for start in starts[-2:] or [rows]]
    # Chance lends every row a little information, so the strongest rows decide.
    return max(settled, key=lambda each: np.sum((each.information - 1) ** 4)).rows


def _complement(rows: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the directions that only the rows numbered `lost` cover."""
    return np.linalg.qr(np.delete(rows, lost, axis=0).T, mode="complete")[0].T[-len(lost) :]


def _is_found(polished: Polished, length: int) -> np.ndarray:
    return _evidence(polished, length) * _FOUND_CROSSTALK > len(polished.rows) / length


def _evidence(polished: Polished, length: int) -> np.ndarray:
    """Each row's excess information. It counts double where few samples keep even a clean bound faint."""
    excess, count = polished.information - 1, len(polished.rows)
    chance = _CHANCE * (count + 5) / length
    telling = np.minimum(excess, length / (4 * count)) > chance
    return excess * (1 + (telling & _is_clean(excess, length, count)))


def _is_clean(excess: np.ndarray, length: int, weights: int) -> np.ndarray:
    """A clean bound shows an excess of about samples / 4k, being blurred only by the row's own error."""
    return excess > length / (10 * weights)


def _is_distinct(polished: Polished, free: np.ndarray, length: int) -> np.ndarray:
    """Which free rows repeat no better row. A source plus some of a sparse one keeps one sharp bound."""
    information = np.full(len(polished.rows), np.inf)
    information[free] = polished.information
    alike = np.abs(polished.rows[free] @ polished.rows.T) > 0.2 + 4 / np.sqrt(length)
    return ~(alike & (information > polished.information[:, None])).any(axis=1)


def is_sharp(polished: Polished, length: int, least_q: int) -> np.ndarray:
    """Which rows their bounds determine better than an orthogonal fit to the bulk would."""
    excess = polished.information - 1
    clean = _is_clean(excess, length, max(len(polished.rows), least_q))
    # Where noise blurs a bound, the bias that it brings shows as correlation with the other outputs.
    unbiased = clean | ~is_correlated(polished.rows, length)
    beyond_chance = _evidence(polished, length) > max(BOUNDED, 2 * _CHANCE * len(excess) / length)
    return beyond_chance & unbiased & _is_distinct(polished, np.arange(len(excess)), length)
