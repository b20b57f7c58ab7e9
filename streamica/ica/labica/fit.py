"""Least absolute bound ICA (Lee, Vrins and Verleysen 2006), for sources bounded on at least one side."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from streamica.errors import InputError
from streamica.ica.fit import Fit, starting_rotation
from streamica.ica.labica.knots import chance_excess, knots_of
from streamica.ica.labica.paper import LAST_ANGLE, MAX_STEPS, deflate, paper_q
from streamica.ica.labica.stages import Plan, is_correlated, separate
from streamica.ica.matching import match
from streamica.ica.outliers import whiten_without_glitches
from streamica.ica.quality import Quality, bound_quality_db, interference_of, quality_of
from streamica.ica.rank import whiten_sources
from streamica.ica.threads import both_cores
from streamica.ica.whitening import Whitening, whiten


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
    the largest last angle. With it, `q` is the fewest that may, and `Fit.residual` is the last step over the
    size at which steps stop. The `contrast` "support" searches only for sources bounded at both ends.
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
    count, length = signals.shape
    if plan.refine:
        rows, excess, residuals, steps = separate(signals, first, plan)
        outputs, residual, limit = rows.astype(np.float32) @ signals, float(residuals.max()), 1.0
    else:
        q = plan.q or min(paper_q(length), length // 2)
        rows = plan.rng.normal(size=(count, count)) if first is None else first
        rows, steps, residual = deflate(signals, rows, q, plan.two_sided, plan.max_steps or MAX_STEPS)
        outputs, limit = (rows @ signals).astype(np.float32), LAST_ANGLE
        # These outputs are not leave-one-out, so a bound needs several samples for each weight.
        excess = knots_of(np.sort(outputs), min(max(q, 4 * count), length // 2), np.zeros(count)).excess
    sampling_db = bound_quality_db(outputs, 1 + excess, chance_excess(count, length) * length)
    order, signs = np.arange(count), np.ones(count)
    if not plan.refine:  # a row may stop on a sum of sparse sources, whose bound is as sharp as a source's
        sampling_db *= ~is_correlated(rows, length)
    if first is not None:
        _, order, signs = match(first @ rows.T)
    elif plan.refine:  # the best first, and long tails up
        order = np.argsort(-sampling_db, kind="stable")
        signs = np.where(np.vecdot(outputs * outputs, outputs) < 0, -1.0, 1.0)[order]
    rows = rows[order] * signs[:, None]
    inverse = np.linalg.inv(rows) if plan.refine else np.linalg.pinv(rows)
    unmixing, mixing = rows @ whitening.whitener, whitening.dewhitener @ inverse
    interference = interference_of(signals, rows, whitening)
    quality = quality_of(sampling_db[order], interference)
    return Fit(whitening.mean, unmixing, mixing, steps, residual < limit, residual, quality, interference)


def _starting_rows(whitening: Whitening, start: np.ndarray) -> np.ndarray:
    """An earlier unmixing in white coordinates, left oblique as long as its rows still span them well."""
    rows = start @ whitening.dewhitener
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    usable = rows.shape[0] == rows.shape[1] and np.linalg.cond(rows) < 20
    return rows if usable else starting_rotation(whitening, start)
