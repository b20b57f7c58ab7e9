"""Tells a change in the mixing from a change in the sources.

A source that grows loud or quiet changes one output's variance. An artefact adds a source, which correlates
the outputs but takes power from no direction. Only a new mixing correlates them and also empties directions
that were full, or, if it is a pure rotation, makes them Gaussian. Each sign is judged against the stream's
own recent past, because real signals show all three a little.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamica.engine.refit.drift import DriftWatch
from streamica.ica.matching import unexplained_without_each
from streamica.ica.misfit import Signs, misfit
from streamica.ica.projection import column_means, project
from streamica.records import Model

_BASELINE_SPANS = 60
_FEWEST_SPANS = 4
_CONFIRM_SPANS = 2
_SENSOR_SPANS = 4  # one sensor's fault that empties nothing could be a burst of noise, so it must last
_LASTING_SPANS = 12
_ACTIVE = 0.4  # the mean variance below which a span is sensor noise, and says nothing of drift


@dataclass(frozen=True, eq=False)
class Change:
    """How many samples have come since the mixing changed, and the sensor that caused it, if one did."""

    samples: int
    sensor: int | None


class _Span(NamedTuple):
    samples: np.ndarray
    covariance: np.ndarray  # of the outputs
    correlation: np.ndarray
    signs: Signs  # dependence, emptiness, distance from Gaussian


class _Verdict(NamedTuple):
    """How a span differs from the ordinary ones."""

    dependent: bool = False
    emptied: bool = False
    blurred: bool = False  # nearer to Gaussian
    tight: bool = False  # ordinary spans are as uncorrelated as independent white sources would be


class ChangeDetector:
    """Watches the current model's outputs, a span of about a second at a time."""

    def __init__(self, sample_rate: float, baseline: np.ndarray | None = None) -> None:
        self.baseline = np.empty((0, 3)) if baseline is None else baseline  # the signs of ordinary spans
        self._span_length = max(100, round(0.9 * sample_rate))
        self.lagging = False  # the latest span showed that the mixing drifts away from the model
        self._drift = DriftWatch()
        self._emptied_spans = 0
        self._ids: tuple[int, ...] = ()
        self._pieces: list[np.ndarray] = []
        self._gaps: np.ndarray | None = None  # on which side of a Gaussian each output usually lies
        self._odd: deque[_Span] = deque(maxlen=_LASTING_SPANS)
        self.suspicious = False  # the latest span looked like a change, which the next may confirm

    def watch(self, samples: np.ndarray, mean: np.ndarray, model: Model) -> Change | None:
        if model.ids != (self._ids or model.ids):  # other components have other habits
            self.baseline, self._gaps, self._drift = self.baseline[:0], None, DriftWatch()
            self._odd.clear()
        self._ids, self.lagging = model.ids, False
        self._pieces += [samples] if len(samples) else []
        if sum(map(len, self._pieces)) < self._span_length:
            return None
        span = self._measure(np.concatenate(self._pieces) if len(self._pieces) > 1 else samples, model)
        self._pieces = []
        dependent, emptied, blurred, tight = self._judge(span)
        self._emptied_spans = self._emptied_spans + 1 if emptied else 0
        self.suspicious = (dependent and emptied) or blurred
        if not (dependent or blurred or (emptied and not tight)):
            if span.covariance.trace() > _ACTIVE * len(model.ids):
                self.lagging = self._drift.lags(
                    span.correlation, span.signs[0], len(span.samples), model.window_samples
                )
            self._accept([span])
            return None
        self._odd.append(span)
        odd = len(self._odd)
        if odd < _CONFIRM_SPANS:
            return None
        sensor = self._sensor(model)
        if tight:
            # One very loud source correlates the outputs too, through their small crosstalk.
            variances = span.covariance.diagonal()
            lasting = odd >= (_LASTING_SPANS if sensor is None else _SENSOR_SPANS)
            changed = self.suspicious or (lasting and variances.max() < 30 * np.median(variances))
        else:  # real artefacts correlate the outputs for many seconds, so only emptiness is proof
            changed = blurred or self._emptied_spans >= _CONFIRM_SPANS + (not dependent)
        if changed:
            return Change(self._since_change(mean, model, dependent or not blurred), sensor)
        if odd == _LASTING_SPANS:  # the sources have changed, as they do when the eyes close
            self._accept(self._odd)
        return None

    def drop_suspicion(self) -> None:
        self.suspicious, self._emptied_spans = False, 0
        self._odd.clear()

    def _accept(self, spans: Iterable[_Span]) -> None:
        """Count `spans` as ordinary."""
        self.baseline = np.concatenate([self.baseline, [span.signs for span in spans]])[-_BASELINE_SPANS:]
        self._odd.clear()

    def _judge(self, span: _Span) -> _Verdict:
        length, count = len(span.samples), len(span.covariance)
        if len(self.baseline) < _FEWEST_SPANS or count < 2:
            return _Verdict()
        ordered = np.sort(self.baseline, axis=0)
        low, usual, high = (ordered[round(share * (len(ordered) - 1))].tolist() for share in (0.25, 0.5, 0.9))
        dependence, emptiness, shape = span.signs
        doubt = 1 + 8 / len(ordered)  # a short baseline has not seen the extremes
        tight = ordered.item(len(ordered) // 2, 0) < 2 / length
        reach = doubt * (2.5 if tight else 5.0)
        # With few pairs, chance alone varies the dependence widely.
        chance = 1 + 0.2 * doubt + 6 / count + 40 / count**2
        dependent = dependence > max(chance * usual[0], usual[0] + reach * (high[0] - usual[0]))
        emptied = emptiness > usual[1] + max(
            1.0, 0.0 if tight else usual[1] / 4, 0.5 * reach * (high[1] - usual[1])
        )
        blurred = (
            low[2] > 0.6 / math.sqrt(length)
            and usual[2] - shape
            > max(0.4 * usual[2], 5 * (usual[2] - low[2]), 1.5 / math.sqrt(length * count))
            and 0.5 < np.median(span.covariance.diagonal()) < 1.5
        )
        return _Verdict(dependent, emptied, bool(blurred), tight)

    def _sensor(self, model: Model) -> int | None:
        """The one sensor without which the outputs are as they should be."""
        covariance = self._odd[-1].covariance
        left = unexplained_without_each(covariance - np.eye(len(covariance)), model.standardised.unmixing)
        best, runner_up = np.argsort(left)[:2]
        ordinary = np.median(self.baseline[:, 0]) * len(covariance) * (len(covariance) + 6)
        return int(best) if left[best] < 4 * ordinary and left[runner_up] > 1.5 * left[best] else None

    def _since_change(self, mean: np.ndarray, model: Model, dependent: bool) -> int:
        """Counts from the sample at which the outputs begin to look more as they do now than as they did."""
        *earlier, latest = self._odd
        outputs = (np.concatenate([span.samples for span in earlier]) - mean) @ model.standardised.unmixing.T
        if dependent or self._gaps is None:
            variances, axes = np.linalg.eigh(latest.covariance)
            variances = np.maximum(variances, 1e-9 * max(1.0, variances[-1]))
            as_before = ((outputs @ axes) ** 2 - outputs**2 * variances) @ (1 / variances) + np.log(
                variances
            ).sum()
        else:
            # Taking out y², which a rotation leaves alone, removes most of the noise from |y|.
            gaps = np.abs(outputs) - math.sqrt(2 / math.pi) * (1 + outputs**2) / 2
            as_before = (gaps - self._gaps * 0.6) @ np.sign(self._gaps)
        bound = outputs.shape[1] + 10
        first = int(np.argmax(np.cumsum(np.clip(as_before, -bound, bound))))
        return max(0, len(outputs) - first - 5) + len(latest.samples)

    def _measure(self, samples: np.ndarray, model: Model) -> _Span:
        outputs = project(samples, column_means(samples), model.standardised.unmixing, np.float64)
        covariance = outputs.dot(outputs.T) / len(samples)
        self._gaps, rate = (np.zeros(len(outputs)), 1.0) if self._gaps is None else (self._gaps, 1 / 16)
        signs, correlation = misfit(outputs, covariance, self._gaps, rate)
        return _Span(samples, covariance, correlation, signs)
