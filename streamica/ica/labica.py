"""Least absolute bound ICA (Lee, Vrins and Verleysen 2006), for sources that are bounded on at least one side."""

from collections.abc import Callable
from numbers import Integral

import numpy as np
from scipy.optimize import linear_sum_assignment

from streamica.errors import InputError
from streamica.ica.fit import Fit, fit_jacobi, starting_rotation
from streamica.ica.labica_paper import LAST_ANGLE, deflate, paper_q
from streamica.ica.labica_polish import TOLERANCE, Polished, information_of, polish
from streamica.ica.labica_search import search_lower_bounds, search_narrow_supports
from streamica.ica.outliers import whiten_without_glitches
from streamica.ica.quality import likelihood_quality_db
from streamica.ica.whitening import Whitening, whiten

MAX_STEPS = 60
_TRIAL_STEPS = 8
_LEAST_Q = 20
_FOUND_DB = 10.0
_SAME_ROW = 0.95  # the cosine between a row and its start


def fit_labica(
    samples: np.ndarray,
    n_components: int | None = None,
    q: int | None = None,
    refine: bool = True,
    contrast: str = "lab",
    start: np.ndarray | None = None,
    rng: np.random.Generator | None = None,
    max_steps: int = MAX_STEPS,
) -> Fit:
    """Separate finite `samples`. From an earlier unmixing `start`, rows keep their order and sign.

    Without `refine` this is the paper's algorithm: `q` extreme samples make a bound, and `Fit.residual` is
    the largest last angle. With it, `q` is the fewest that may, and `Fit.residual` is the last step as a share
    of the sampling error. The `contrast` "support" seeks only sources that are bounded at both ends.
    """
    if contrast not in ("lab", "support"):
        raise InputError(f"contrast {contrast!r} is not known. Use 'lab' or 'support'.")
    most_q = len(samples) // 2
    if q is not None and not (isinstance(q, Integral) and 1 <= q <= most_q):
        raise InputError(f"q must be a whole number from 1 to half the samples ({most_q}), not {q!r}.")
    rng = rng or np.random.default_rng(0)
    two_sided = contrast == "support"
    if not refine:
        return _fit_paper(samples, n_components, q or min(paper_q(len(samples)), most_q), two_sided, start, rng)

    whitening, signals, _ = whiten_without_glitches(samples, n_components)
    least_q = min(q or _LEAST_Q, max(1, signals.shape[1] // 4))
    everything = np.arange(len(signals))
    if start is None:
        rows, lost = np.eye(len(signals)), everything
    else:
        first = _starting_rows(whitening, start)
        polished = polish(signals, first, everything, least_q, max_steps)
        rows, quality = polished.rows, _quality_db(polished.rows, signals, polished.information)
        lost = np.flatnonzero((quality < _FOUND_DB) | (np.sum(rows * first, axis=1) < _SAME_ROW))
    if start is None or len(lost) > 1:
        rows = _find(signals, rows, lost, least_q, two_sided, rng)
        polished = polish(signals, rows, everything, least_q, max_steps)
        rows, quality = polished.rows, _quality_db(polished.rows, signals, polished.information)
    if start is None:
        order = np.argsort(-quality, kind="stable")
        signs = np.where(_moment(rows[order], signals, 3) < 0, -1.0, 1.0)
    else:
        order, signs = _match(first, rows)
    rows = rows[order] * signs[:, None]
    unmixing, mixing = rows @ whitening.whitener, whitening.dewhitener @ np.linalg.inv(rows)
    converged = polished.residual < TOLERANCE
    return Fit(whitening.mean, unmixing, mixing, polished.steps, converged, polished.residual, quality[order])


def warm_up() -> None:
    """Compile or load the kernels."""
    fit_labica(np.random.default_rng(0).normal(size=(200, 3)))


def _find(
    signals: np.ndarray, rows: np.ndarray, lost: np.ndarray, least_q: int, two_sided: bool, rng: np.random.Generator
) -> np.ndarray:
    """Replace the rows numbered `lost`. Each search claims its own kind of source and leaves the rest."""
    rows = rows.copy()

    def attempt(search: Callable[[np.ndarray], np.ndarray]) -> None:
        basis = np.linalg.qr(np.delete(rows, lost, axis=0).T, mode="complete")[0].T[-len(lost) :]
        rows[lost] = search(basis.astype(np.float32) @ signals) @ basis

    searches = [
        (search_lower_bounds, lambda found: np.abs(_moment(found, signals, 3)) > 0.3),
        (search_narrow_supports, lambda found: _moment(found, signals, 4) < 2.6),
    ]
    for search, is_its_kind in searches[two_sided:]:
        while len(lost) > 1:
            attempt(lambda rest, search=search: search(rest, rng))
            trial = polish(signals, rows, lost, least_q, _TRIAL_STEPS)
            information = np.full(len(rows), np.inf)
            information[lost] = trial.information
            found = _quality_db(trial.rows, signals, np.minimum(information, 1e12))[lost] > _FOUND_DB
            found &= is_its_kind(trial.rows[lost])
            rows[lost[found]], lost = trial.rows[lost[found]], lost[~found]
            if not found.any():
                break
    if len(lost):
        attempt(lambda rest: fit_jacobi(rest.T, robust=False, max_steps=20).unmixing)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _fit_paper(
    samples: np.ndarray,
    n_components: int | None,
    q: int,
    two_sided: bool,
    start: np.ndarray | None,
    rng: np.random.Generator,
) -> Fit:
    whitening = whiten(samples, n_components)
    signals = whitening.apply(samples).T
    count = len(signals)
    first = rng.normal(size=(count, count)) if start is None else _starting_rows(whitening, start)
    rows, steps, angle = deflate(signals, first, q, two_sided)
    if start is not None:
        order, signs = _match(first, rows)
        rows = rows[order] * signs[:, None]
    information = information_of((rows @ signals).astype(np.float32), max(q, min(count, len(samples) // 2)))
    # Steps 2 and 5: directions that could not be whitened are appended as they are.
    appended = whitening.remainder[: (n_components or samples.shape[1]) - count]
    unmixing = np.vstack([rows @ whitening.whitener, appended])
    mixing = np.pad(whitening.dewhitener @ np.linalg.pinv(rows), ((0, 0), (0, len(appended))))
    quality = np.pad(_quality_db(rows, signals, information), (0, len(appended)))
    return Fit(whitening.mean, unmixing, mixing, steps, angle < LAST_ANGLE, angle, quality)


def _starting_rows(whitening: Whitening, start: np.ndarray) -> np.ndarray:
    """An earlier unmixing in white coordinates, as it is wherever its rows still span them."""
    rows = start @ whitening.dewhitener
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    usable = rows.shape[0] == rows.shape[1] and np.linalg.cond(rows) < 20
    return rows if usable else starting_rotation(whitening, start)


def _match(first: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order and signs that bring `rows` nearest to `first`."""
    cosines = first @ rows.T
    places, order = linear_sum_assignment(np.abs(cosines), maximize=True)
    return order, np.where(cosines[places, order] < 0, -1.0, 1.0)


def _moment(rows: np.ndarray, signals: np.ndarray, power: int) -> np.ndarray:
    outputs = rows.astype(np.float32) @ signals
    squares = outputs * outputs
    return np.einsum("kt,kt->k", squares, outputs if power == 3 else squares) / signals.shape[1]


def _quality_db(rows: np.ndarray, signals: np.ndarray, information: np.ndarray) -> np.ndarray:
    count, length = signals.shape
    outputs = rows.astype(np.float32) @ signals
    autocorrelation = np.einsum("kt,kt->k", outputs[:, 1:], outputs[:, :-1]).astype(np.float64) / length
    return likelihood_quality_db(information, autocorrelation, max(1, length - count))
