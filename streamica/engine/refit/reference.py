"""The model that a stream is held against, and which of its sensors explain a misfit."""

import numpy as np
from scipy.linalg import null_space

from streamica.engine.window.slabs import Window
from streamica.ica import misfit
from streamica.ica.matching import unexplained_without_each
from streamica.ica.projection import column_means, project
from streamica.ica.whitening import sphering
from streamica.records import Model

_GAINS = np.outer([1, -1], 1.05 ** np.arange(-100, 101)).ravel()
_LEAST_EFFECT = 0.01  # nats a sample: a model's own error can favour a fault by less
_QUIETEST = 1e-6  # the variance, relative to the channels', that is assumed of a direction with none


class Reference:
    """A model, with outputs added for the directions that it leaves out, so that it has an inverse.

    The first `count` outputs are its own, made uncorrelated over the samples that it was learnt from, so that
    a model which separates poorly is no misfit.
    """

    def __init__(self, model: Model, window: Window) -> None:
        self.model, (rows, mixing) = model, model.standardised
        self._used = used = np.count_nonzero(rows, axis=0) > 0
        rank, sums = np.count_nonzero(used), model.resume.sums
        if len(rows) > rank:  # it is bridged, and some outputs repeat others
            rows = rows[np.sort(np.argsort(-model.quality_db)[:rank])]
        covariance = sums.covariance if sums else mixing @ mixing.T
        rows = sphering(rows @ covariance @ rows.T, _QUIETEST) @ rows
        self.count, mixing = len(rows), covariance @ rows.T
        if len(rows) < rank:
            sizes = np.linalg.norm(mixing[used], axis=1)
            rest = null_space(mixing[used].T / sizes).T / sizes @ np.eye(len(used))[used]
            covariance = covariance if sums else window.mean_and_covariance()[1]
            variances, axes = np.linalg.eigh(rest @ covariance @ rest.T)
            rows = np.vstack([rows, axes.T @ rest / np.sqrt(np.maximum(variances, _QUIETEST))[:, None]])
            mixing = np.zeros(rows.T.shape)
            mixing[used] = np.linalg.inv(rows[:, used] * sizes) * sizes[:, None]
        self._rows, self._filters, self._patterns = rows, rows.T.copy(), np.ascontiguousarray(mixing)

    def sums(self, samples: np.ndarray) -> np.ndarray:
        return misfit.moments_of(project(samples, column_means(samples), self._rows, np.float64))

    def evidence(self, sums: np.ndarray, length: int, gains: np.ndarray) -> np.ndarray:
        """`misfit.fault_evidence`, with none for channels that are left out."""
        evidence = misfit.fault_evidence(sums, length, self._filters, self._patterns, gains)
        evidence -= _LEAST_EFFECT
        if len(self._rows) < len(self._used):
            evidence[:, ~self._used] = evidence[len(gains) :][~self._used] = -np.inf
        return evidence

    def suspects(self, samples: np.ndarray, worth: float, least: float) -> tuple[int, ...]:
        """The sensor whose gain, or the two whose swap, leaves little misfit once it is undone.

        Usual misfit is that of `worth` independent samples. The evidence must pass `least` nats a sample.
        """
        sums, undone = self.sums(samples), samples.copy()
        # Made loud, so that the floor under the variances does not bias the choice.
        evidence = self.evidence(sums / misfit.FLOOR, len(samples), _GAINS)
        row, channel = map(int, np.unravel_index(evidence.argmax(), evidence.shape))
        sensors = [channel] if row < len(_GAINS) else [row - len(_GAINS), channel]
        undone[:, sensors] = samples[:, sensors[::-1]] / (_GAINS[row] if row < len(_GAINS) else 1)
        before, after = (misfit.dependence(each[:-1] / len(samples)) for each in (sums, self.sums(undone)))
        explained = evidence[row, channel] > least and after < max(before / 4, 1.5 * self._usual(worth) / 4)
        return tuple(sensors) if explained else ()

    def moved(self, samples: np.ndarray, worth: float) -> tuple[int, ...]:
        """The one sensor without which the outputs are as they should be, whatever it now picks up."""
        excess = self.sums(samples)[:-1] / len(samples) - np.eye(len(self._rows))
        left = unexplained_without_each(excess, self._rows)
        best, runner_up = np.argsort(left)[:2]
        return (
            (int(best),) if left[best] < 4 * self._usual(worth) and left[runner_up] > 1.5 * left[best] else ()
        )

    def only_adds(self, samples: np.ndarray, channel: int) -> bool:
        """Whether this channel still holds what the others predict of it, and has only gained noise."""
        own, pattern = self._filters[channel], self._patterns[channel]
        predicted = pattern - own / (own @ own)
        along = self.sums(samples)[:-1] @ predicted
        return bool(
            predicted @ predicted > pattern @ pattern / 10
            and 2 / 3 < pattern @ along / (predicted @ along) < 3 / 2
        )

    def samples_like(self, latest: np.ndarray, earlier: np.ndarray) -> int:
        """How many of the last centred `earlier` samples look more like `latest` than like the model."""
        variances, axes = np.linalg.eigh(self.sums(latest)[:-1] / len(latest))
        variances = np.maximum(variances, 1e-12 * variances[-1]) + misfit.FLOOR
        as_before = (earlier @ self._filters @ axes) ** 2 @ (1 / variances - 1) + np.log(variances).sum()
        bound = len(axes) + 10  # so that no single sample decides
        return max(0, len(earlier) - int(np.argmax(np.cumsum(as_before.clip(-bound, bound)))) - 5)

    def _usual(self, worth: float) -> float:
        """The squared error of the outputs' covariance, with room for heavy tails."""
        return len(self._rows) * (len(self._rows) + 6) / worth
