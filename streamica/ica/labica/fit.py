"""Least absolute bound ICA (Lee, Vrins and Verleysen 2006), for sources bounded on at least one side."""

from dataclasses import dataclass, field, replace
from numbers import Integral

import numpy as np

from streamica.errors import InputError
from streamica.ica.fit import Fit, starting_rotation
from streamica.ica.labica.paper import LAST_ANGLE, deflate, paper_q
from streamica.ica.labica.polish import TOLERANCE, information_of, least_q_for
from streamica.ica.labica.search import skewness
from streamica.ica.labica.stages import is_correlated, separate
from streamica.ica.matching import match
from streamica.ica.outliers import whiten_without_glitches
from streamica.ica.quality import (
    Quality,
    bound_quality_db,
    interference_of,
    quality_of,
)
from streamica.ica.rank import whiten_sources
from streamica.ica.threads import both_cores
from streamica.ica.whitening import Whitening, whiten
from streamica.records.solver_state import Interference

_MAX_STEPS = 100
_MAX_PAPER_STEPS = 1000
# The most information that the bounds of Gaussian data show, in units of (k + 5) / samples.
_CHANCE_INFORMATION = 12.0


@dataclass(frozen=True)
class Plan:
    """How to fit. The fields are those of `fit_labica`."""

    q: int | None = None
    refine: bool = True
    two_sided: bool = False
    max_steps: int | None = None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    patient: bool = False  # search long where samples are few; a stream does better to wait for more


@both_cores()
def fit_labica(
    samples: np.ndarray,
    n_components: int | None = None,
    q: int | None = None,
    refine: bool = True,
    contrast: str = "lab",
    start: np.ndarray | None = None,
    rng: np.random.Generator | None = None,
    max_steps: int | None = None,
) -> Fit:
    """Separate finite `samples`. From an earlier unmixing `start`, rows keep their order and sign.

    Without `refine` this is the paper's algorithm: `q` extreme samples make a bound, and `Fit.residual` is
    the largest last angle. With it, `q` is the fewest that may, and `Fit.residual` is the last step as a
    share of the sampling error. The `contrast` "support" searches only for sources bounded at both ends.
    """
    if contrast not in ("lab", "support"):
        raise InputError(f"contrast {contrast!r} is not known. Use 'lab' or 'support'.")
    most_q = len(samples) // 2
    if q is not None and not (isinstance(q, Integral) and 1 <= q <= most_q):
        raise InputError(f"q must be a whole number from 1 to half the samples ({most_q}), not {q!r}.")
    plan = Plan(q, refine, contrast == "support", max_steps, rng or np.random.default_rng(0), patient=True)
    if refine:
        whitening, signals, _ = whiten_without_glitches(
            samples, lambda sound: whiten_sources(sound, n_components)
        )
        return fit_white(whitening, signals, plan, start)
    whitening = whiten(samples).strongest(n_components)
    fit = fit_white(whitening, whitening.apply(samples).T, plan, start)
    # Steps 2 and 5: directions that could not be whitened are appended as they are.
    appended = whitening.remainder[: (n_components or samples.shape[1]) - len(fit.unmixing)]
    return replace(
        fit,
        unmixing=np.vstack([fit.unmixing, appended]),
        mixing=np.pad(fit.mixing, ((0, 0), (0, len(appended)))),
        quality=Quality(*np.pad(fit.quality, ((0, 0), (0, len(appended))))),
    )


def fit_white(whitening: Whitening, signals: np.ndarray, plan: Plan, start: np.ndarray | None = None) -> Fit:
    """Separate `signals` (k, samples), which `whitening` gave. With refinement they are float32."""
    first = None if start is None else _starting_rows(whitening, start)
    if not plan.refine:
        return _fit_paper(whitening, signals.astype(np.float64, copy=False), plan, first)
    least_q = least_q_for(len(signals), signals.shape[1], plan.q)
    steps = plan.max_steps or _MAX_STEPS
    polished = separate(signals, first, least_q, plan.two_sided, plan.rng, steps, plan.patient)
    outputs = polished.rows.astype(np.float32) @ signals
    quality = _sampling_db(outputs, polished.information)
    if first is None:
        order = np.argsort(-quality, kind="stable")
        signs = np.where(skewness(outputs) < 0, -1.0, 1.0)[order]
    else:
        _, order, signs = match(first @ polished.rows.T)
    rows, residual = polished.rows[order] * signs[:, None], float(polished.residuals.max())
    unmixing, mixing = rows @ whitening.whitener, whitening.dewhitener @ np.linalg.inv(rows)
    converged = residual < TOLERANCE
    return Fit(
        whitening.mean,
        unmixing,
        mixing,
        polished.steps,
        converged,
        residual,
        *_assessed(quality[order], signals, rows, whitening),
    )


def _fit_paper(whitening: Whitening, signals: np.ndarray, plan: Plan, first: np.ndarray | None) -> Fit:
    count, length = signals.shape
    q = plan.q or min(paper_q(length), length // 2)
    rows = plan.rng.normal(size=(count, count)) if first is None else first
    rows, steps, angle = deflate(signals, rows, q, plan.two_sided, plan.max_steps or _MAX_PAPER_STEPS)
    if first is not None:
        _, order, signs = match(first @ rows.T)
        rows = rows[order] * signs[:, None]
    outputs = (rows @ signals).astype(np.float32)
    information = information_of(outputs, min(max(q, 4 * count), length // 2))
    # A row may stop on a sum of sparse sources, whose bound is as sharp as a source's.
    quality = _sampling_db(outputs, information) * ~is_correlated(rows, length)
    unmixing, mixing = rows @ whitening.whitener, whitening.dewhitener @ np.linalg.pinv(rows)
    return Fit(
        whitening.mean,
        unmixing,
        mixing,
        steps,
        angle < LAST_ANGLE,
        angle,
        *_assessed(quality, signals, rows, whitening),
    )


def _starting_rows(whitening: Whitening, start: np.ndarray) -> np.ndarray:
    """An earlier unmixing in white coordinates, left oblique as long as its rows still span them well."""
    rows = start @ whitening.dewhitener
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    usable = rows.shape[0] == rows.shape[1] and np.linalg.cond(rows) < 20
    return rows if usable else starting_rotation(whitening, start)


def _sampling_db(outputs: np.ndarray, information: np.ndarray) -> np.ndarray:
    return bound_quality_db(outputs, information, _CHANCE_INFORMATION * (len(outputs) + 5))


def _assessed(
    sampling_db: np.ndarray, signals: np.ndarray, rows: np.ndarray, whitening: Whitening
) -> tuple[Quality, Interference]:
    interference = interference_of(signals, rows, whitening)
    return quality_of(sampling_db, interference), interference
