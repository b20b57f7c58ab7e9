"""Following rows that a fit has found, from new samples alone.

Only samples beyond a knot pull on a row, so the fitted samples need be kept only as their knots. A new sample
had no part in the row that it is scored by, which makes it a leave-one-out sample as it stands.
"""

from typing import NamedTuple

import numpy as np

from streamica.ica.labica.knots import Knots, knots_of, least_q_for, score
from streamica.ica.labica.stages import is_sharp


class Bounds(NamedTuple):
    """What is kept of a fit's samples."""

    knots: Knots
    blurred: np.ndarray  # the numbers of the rows that `settle` would take


def bounds_of(outputs: np.ndarray, correlation: np.ndarray, errors: np.ndarray) -> Bounds:
    """From a fit's standardised float32 `outputs` (k, samples).

    The rows' `errors`, as shares of their power, blur the bounds for samples that were not in the fit.
    """
    count, length = outputs.shape
    least_q = least_q_for(count, length)
    knots = knots_of(np.sort(outputs, axis=1), least_q, np.sqrt(errors))
    sharp = is_sharp(np.linalg.cholesky(correlation), knots.excess, length, least_q)
    return Bounds(knots, np.flatnonzero(~sharp))


def relative_step(outputs: np.ndarray, bounds: Bounds, length: int) -> np.ndarray:
    """The part that new `outputs` have in a Newton step on `length` samples. Rows gain `step @ rows`."""
    (shapes, excess, _), blurred, scores = *bounds, np.empty_like(outputs)
    score(outputs, shapes, scores)
    own = excess[:, None]
    pull, products = (1 + own) * scores.dot(outputs.T), outputs.dot(outputs.T)
    step = (pull + products) / (2 + own)
    if len(blurred):  # the likeliest step that keeps each pair uncorrelated
        step[blurred] = ((pull - pull.T + excess * products) / (own + excess))[blurred]
    step.flat[:: len(step) + 1] = 0
    return step / -length
