"""Tells a change in the mixing from a change in the sources.

Each explanation of a misfit has a score, which is Page's CUSUM of its log-likelihood ratio against "nothing
has changed": one for each gain of each sensor, one for each swap, and two for a new mixing. A new mixing
empties directions that were full or, if it is a pure rotation, makes the outputs Gaussian. Sources that grow
loud or quiet do neither, and nor do artefacts, which only add. docs/trust.md has the reasoning.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from streamica.engine.refit.reference import Reference
from streamica.engine.window.slabs import Window
from streamica.ica import misfit
from streamica.records import Model

_SECONDS_A_FALSE_ALARM, _SPANS_A_FALSE_ALARM = 1e6, 1e4  # at least, where the model is right
_GAINS = np.array([2, 1 / 2, -1.0])  # one that is further off is still better explained by these than by 1
_SHORTEST_SPAN, _SHORTEST_POOL = 6, 100  # samples: for the sensors' faults, and for the signs of a new mixing
_FEWEST_POOLS, _BASELINE_POOLS = 4, 60
_LONGEST_PROOF, _SLOW_PROOF = 5, 3  # spans: of a second, and longer ones
_SHIFT = 8.0  # by which a new mixing is taken to raise a sign, in that sign's usual scatter
_LOOK = 6  # pools, over which crosstalk is averaged
_LEAST_DRIFT = 1e-3  # as crosstalk into one output


class Change(NamedTuple):
    samples: int  # how many have come since
    sensors: tuple[int, ...] = ()  # the one that explains it, or the two that were swapped


class ChangeDetector:
    """Watches a model's outputs, a span of about a second at a time.

    While a score rises, the model is the one from before, which has not learnt the suspect samples.
    """

    def __init__(self, sample_rate: float, window: Window, baseline: np.ndarray | None = None) -> None:
        self.baseline = np.empty((0, 3)) if baseline is None else baseline  # the signs of ordinary pools
        self.calm = True  # no score has half a span's worth
        self.suspicious = False  # the next span may prove a change
        self.lag = 0.0  # the mean squared crosstalk, if the latest span showed that the mixing drifts
        self._window, self._span_length = window, max(_SHORTEST_SPAN, round(0.9 * sample_rate))
        self.slow = self._span_length > sample_rate  # its samples are to come unfiltered
        self._means: deque[np.ndarray] = deque(maxlen=10)  # of its latest spans
        # Scores are shares of the threshold, which each passes by chance once in e^threshold spans at most.
        self._fault_scores = np.zeros((len(_GAINS) + window.channels) * window.channels)
        self._sign_scores = np.zeros(2)
        spans = max(_SECONDS_A_FALSE_ALARM * sample_rate / self._span_length, _SPANS_A_FALSE_ALARM)
        self._threshold = math.log(spans * (window.channels * (len(_GAINS) + (window.channels - 1) / 2) + 2))
        self._inflation = math.inf  # how many samples are worth an independent one
        self._emptier = False  # the latest pool was, by half of what counts as evidence alone
        self._reference: Reference | None = None
        self._pools = self._pooled = self._gap_pools = 0  # pools under this reference; samples in the next
        self._pool, self._gaps, self._crosstalk = np.empty(0), np.empty(0), np.empty(0)
        self._pieces: list[np.ndarray] = []
        self._latest: deque[np.ndarray] = deque(maxlen=_LONGEST_PROOF + 1)  # the spans from the last calm one

    def watch(
        self, samples: np.ndarray, model: Model, doubted: np.ndarray | None, proven: bool
    ) -> Change | None:
        """`doubted` marks channels whose own noise is loud. If `proven`, a change needs only naming."""
        self.lag = 0.0
        self._pieces += [samples] if len(samples) else []
        if sum(map(len, self._pieces)) < self._span_length:
            return None
        span, self._pieces = np.concatenate(self._pieces) if len(self._pieces) > 1 else self._pieces[0], []
        span = self._detrended(span) if self.slow else span
        reference = self._refer_to(model)
        if reference.count < 2:
            return None
        sums = reference.sums(span)
        # Real signals are odd for seconds on end, so the more dependent the samples, the longer the proof.
        most = 1.001 / round(min(self._inflation + 1, _SLOW_PROOF if self.slow else _LONGEST_PROOF))
        evidence = reference.evidence(sums, len(span), _GAINS).ravel()
        weight = (len(span) - 1) / self._inflation / self._threshold
        fault = misfit.accumulate(self._fault_scores, evidence, weight, most)
        self._pool = self._pool + sums if self._pooled else sums
        self._pooled += len(span)
        if self._pooled >= _SHORTEST_POOL:
            self._judge_pool(reference, most)
        remixed = max(*self._sign_scores.tolist(), proven)
        score = max(fault, remixed)
        self.calm, self.suspicious = score < most / 2, 1 - most <= score < 1
        if self.calm:
            self._latest.clear()
        self._latest.append(span)
        return self._explain(reference, doubted, remixed >= 1) if score >= 1 else None

    def _detrended(self, span: np.ndarray) -> np.ndarray:
        """Less its mean, and the recent drift if that is steady. The slope of a random walk would mislead."""
        self._means.append(span.mean(axis=0))
        steps = np.diff(self._means, axis=0)
        drifts = len(steps) > 1 and (np.abs(np.median(steps, axis=0)) > 2 * steps.std(axis=0)).any()
        slope = np.median(steps, axis=0) / len(span) if drifts else 0
        return span - self._means[-1] - (np.arange(len(span))[:, None] - (len(span) - 1) / 2) * slope

    def _refer_to(self, model: Model) -> Reference:
        """A newer model takes over after each look at the crosstalk, and as a young window grows."""
        if old := self._reference:
            due = self._pools >= _LOOK or old.model.ids != model.ids
            grown = model.window_samples > 1.5 * old.model.window_samples
            if self._pooled or not (grown or (due and self.calm) or self._pools >= 3 * _LOOK):
                return old
        self._reference = Reference(model, self._window)
        count = self._reference.count
        if not old or (old.model.ids, old.count) != (model.ids, count):
            self._gaps, self._gap_pools = np.zeros(count), 0
        self._crosstalk, self._pools = np.zeros((2, count, count)), 0
        return self._reference

    def _judge_pool(self, reference: Reference, most: float) -> None:
        length, self._pooled = self._pooled, 0
        self._pools, self._gap_pools = self._pools + 1, self._gap_pools + 1
        rate = 0.0 if self._sign_scores[1] else 1 / min(1 + self._gap_pools // 3, 16)
        *signs, lifted_emptiness = misfit.signs_of(self._pool, length, self._gaps, rate, self._crosstalk)
        signs[0] -= 1 / reference.model.window_samples  # the model's own error
        if len(self.baseline) >= (1 if self.slow else _FEWEST_POOLS):
            ordered = np.sort(self.baseline, axis=0)
            usual, high = ordered[len(ordered) // 2].tolist(), ordered[len(ordered) * 9 // 10].tolist()
            self._inflation = max(1.0, usual[0] * length * (1 - 1 / self._span_length))
            doubt = 1 + _FEWEST_POOLS / len(ordered)  # a short baseline has not seen the extremes
            evidence, least_scatters = np.empty(2), (max(0.25 / reference.count, usual[1] / 8), 0.05)
            for sign, now in ((1, lifted_emptiness), (2, signs[2])):
                scatter = max(doubt * (high[sign] - usual[sign]) / 1.28, least_scatters[sign - 1])
                evidence[sign - 1] = _SHIFT * ((now - max(usual[sign], 0)) / scatter - _SHIFT / 2)
            self._emptier = evidence[0] > -(_SHIFT**2) / 4
            if misfit.accumulate(self._sign_scores, evidence, 1 / self._threshold, most):
                return
        if self.calm:
            self.baseline = np.concatenate([self.baseline[1 - _BASELINE_POOLS :], [signs]])
        if self._pools == _LOOK:
            self._look_for_drift(reference, length)

    def _look_for_drift(self, reference: Reference, length: int) -> None:
        """Crosstalk that stays, while what flickers is no more than that of independent white sources.

        Other sources stay correlated for long, and a shorter window would not help.
        """
        count = reference.count
        pairs, (mean, square) = count * (count - 1) / 2, self._crosstalk / _LOOK
        flicker = (square.sum() - np.vdot(mean, mean)) / pairs * _LOOK / (_LOOK - 1)
        chance = max(flicker, 1 / length) / _LOOK + 1 / reference.model.window_samples
        lag = np.vdot(mean, mean) / pairs - chance
        tail = self._threshold / pairs  # in Laurent and Massart's bound on a mean of squared normals
        beyond_chance = lag > 2 * chance * (math.sqrt(tail) + tail) and lag * (count - 1) > _LEAST_DRIFT
        if beyond_chance and flicker < 1.6 / length + lag / 5 and self._inflation < 2:
            self.lag = lag

    def _explain(self, reference: Reference, doubted: np.ndarray | None, remixed: bool) -> Change | None:
        """Undoing a fault also fits some artefacts a little better, so a fault must explain the misfit."""
        *earlier, latest = self._latest
        samples = np.concatenate(self._latest)
        length = sum(map(len, earlier[2:])) + len(latest)  # the first was calm, and the next may be in part
        since = length
        if (
            earlier and not self.slow and self._sign_scores[1] < 1
        ):  # a rotation does not show in single samples
            centred = samples[: -len(latest)] - self._window.mean_and_covariance()[0]
            since = reference.samples_like(latest, centred) + len(latest)
        if self._inflation == math.inf:
            return Change(since)
        samples = samples[-max(since, length) :]
        worth = min(len(samples), max(self._span_length, _SHORTEST_POOL)) / self._inflation
        least = self._threshold / 2 * self._inflation / len(samples)
        sensors = reference.suspects(samples, worth, least)
        if sensors and not remixed and self._score_of(sensors) < 1 / 2:  # it fits a moment, not the stretch
            sensors = ()
        if not sensors and (remixed or self._emptier or len(earlier) == _LONGEST_PROOF):
            sensors = reference.moved(samples, worth)
        noisy = doubted is not None and (not sensors or doubted[list(sensors)].any())
        if not remixed and (noisy or (len(sensors) == 1 and reference.only_adds(samples, sensors[0]))):
            self._fault_scores[:] = 0
            return None
        return Change(since, sensors) if remixed or sensors or self._emptier else None

    def _score_of(self, sensors: tuple[int, ...]) -> float:
        """That of any gain on one sensor, or of the swap of two."""
        scores = self._fault_scores.reshape(-1, self._window.channels)
        rows = len(_GAINS) + sensors[0] if len(sensors) == 2 else slice(len(_GAINS))
        return float(scores[rows, sensors[-1]].max())
