"""One model for a whole recording: one pass, in bounded memory, through the stream's own solver."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamica.artefacts import labelling
from streamica.engine import schedule
from streamica.engine.conditioning.conditioner import Chunk, Conditioner
from streamica.engine.events import EventLog
from streamica.engine.refit.snapshots import for_full_solve
from streamica.engine.refit.solver import solve
from streamica.errors import InputError
from streamica.ica.fit import MAX_STEPS
from streamica.ica.outliers import whiten_without_glitches
from streamica.ica.projection import add_second_order, from_second_order, mean_and_covariance
from streamica.ica.rank import EXCERPT, keep_sources
from streamica.ica.spectra import frame_length
from streamica.ica.threads import both_cores
from streamica.ica.whitening import Whitening, whiten_covariance
from streamica.records import Block, Event, Snapshot, Solution, StreamInfo
from streamica.records.refit import WindowSummary
from streamica.settings import Settings

_KEPT_VALUES = 4_000_000
_RUN_CHUNKS = 10  # a long recording is thinned in runs, so that blinks stay whole
_FAULTY_SHARE = 0.3  # a channel that is out for more than this is left out; for less, those samples are


class _Chunk(NamedTuple):
    run: int
    samples: np.ndarray  # conditioned
    indices: np.ndarray
    trusted: np.ndarray
    raw_mean: np.ndarray


class _RunningWhitening:
    """Of all the samples so far, for the conditioner to judge the next ones by."""

    def __init__(self, channels: int) -> None:
        self._sums, self._origin = np.zeros((channels + 1, channels)), np.zeros(channels)
        self._count = self._whitened_count = 0
        self._live = np.zeros(channels, bool)
        self._latest: Whitening | None = None

    def after(self, samples: np.ndarray, live: np.ndarray) -> Whitening | None:
        if len(samples):
            self._origin = self._origin if self._count else samples[0].copy()
            add_second_order(self._sums, samples, self._origin)
            self._count += len(samples)
        if self._count > 1.1 * self._whitened_count or (self._count and (live != self._live).any()):
            self._whitened_count, self._live, self._latest = self._count, live, None
            centre, covariance, _ = from_second_order(self._sums, self._count, self._origin)
            used = live & (covariance.diagonal() > 0)
            if used.any():
                self._latest = whiten_covariance(centre[used], covariance[used][:, used]).spread_over(
                    used, centre
                )
        return self._latest


@both_cores()
def fit_recording(info: StreamInfo, settings: Settings, blocks: Iterable[Block]) -> Solution:
    """Fit to all of a recording, or to runs spread evenly over it if it is long."""
    reports = EventLog(info)
    conditioner = Conditioner(info, settings, reports)
    chunks, events = _conditioned(info, settings, blocks, conditioner, reports)
    used, samples, indices, mean = _usable(chunks, len(info.channels))
    del chunks
    chosen = samples if used.all() else samples[:, used]
    raw = conditioner.latest_raw()[-EXCERPT:, used]
    if settings.robust:
        whitening, signals, sound = whiten_without_glitches(chosen, lambda part: _whiten(part, raw, settings))
        samples, indices = (
            (samples[sound], indices[sound]) if len(sound) < len(samples) else (samples, indices)
        )
    else:
        whitening = _whiten(chosen, raw, settings)
        signals = whitening.apply(chosen, np.float32).T
    centre, covariance = mean_and_covariance(samples)
    whitening = whitening.spread_over(used, centre)
    frame = frame_length(signals) if settings.solver == "jacobi" and not settings.as_published else 0
    snapshot = Snapshot(
        info,
        settings,
        0,
        None,
        "samples",
        WindowSummary(len(samples), covariance, mean, full=True, young=False),
        for_full_solve(whitening, signals, indices, frame),
        recent=samples if labelling.applies(info, settings) else None,
    )
    solution = solve(snapshot, MAX_STEPS)
    return Solution(solution.model, (*events, *solution.events))


def _conditioned(
    info: StreamInfo, settings: Settings, blocks: Iterable[Block], conditioner: Conditioner, reports: EventLog
) -> tuple[list[_Chunk], list[Event]]:
    """Chunks of about a second. Whenever there are too many, every other run goes."""
    length = max(64, min(round(info.sample_rate), 4096))
    most_samples = max(schedule.window_samples(info, settings), _KEPT_VALUES // len(info.channels))
    kept: list[_Chunk] = []
    judge = _RunningWhitening(len(info.channels))
    events, stride, whitening = [], 1, None
    for index, (reports.sample, raw) in enumerate(_chunks(blocks, length)):
        samples, indices = conditioner.condition(raw, reports.sample - len(raw), whitening)
        run = index // _RUN_CHUNKS
        if conditioner.screen.overwhelmed:
            judge, (samples, indices) = _RunningWhitening(len(info.channels)), conditioner.start_over(length)
        events += reports.take()
        if len(samples) and run % stride == 0:
            kept.append(_Chunk(run, samples, indices, conditioner.channels.trusted, conditioner.raw_mean))
        whitening = judge.after(samples, conditioner.channels.live)
        if len(kept) > most_samples // length + 2 * _RUN_CHUNKS:
            stride *= 2
            kept = [chunk for chunk in kept if chunk.run % stride == 0]
    samples, indices = conditioner.flush()
    if len(samples):
        kept.append(_Chunk(0, samples, indices, conditioner.channels.trusted, conditioner.raw_mean))
    return kept, events


def _usable(chunks: list[_Chunk], channels: int) -> tuple[np.ndarray, ...]:
    """The channels to use, the samples in which they all work, and those samples' indices and raw mean."""
    trusted = np.mean([chunk.trusted for chunk in chunks] or np.zeros((1, channels)), axis=0)
    used = trusted > 1 - _FAULTY_SHARE
    chunks = [chunk for chunk in chunks if chunk.trusted[used].all()]
    lengths = [len(chunk.samples) for chunk in chunks]
    if sum(lengths) < max(32, 3 * used.sum()) or not used.any():
        raise InputError(
            f"only {sum(lengths)} samples are usable, too few to separate {channels} channels. "
            "Use a longer recording, or select fewer channels."
        )
    mean = np.average([chunk.raw_mean for chunk in chunks], axis=0, weights=lengths)
    return used, *Chunk.joined([Chunk(chunk.samples, chunk.indices) for chunk in chunks]), mean


def _whiten(samples: np.ndarray, raw: np.ndarray, settings: Settings) -> Whitening:
    """From the covariance, as in a stream: a file's rounding must not pass for a source."""
    whitening = whiten_covariance(*mean_and_covariance(samples))
    if settings.as_published:
        return whitening.strongest(settings.n_components)
    return keep_sources(
        whitening, len(samples), lambda: samples[-EXCERPT:], lambda: raw, settings.n_components
    )


def _chunks(blocks: Iterable[Block], length: int) -> Iterator[tuple[int, np.ndarray]]:
    """Float64 chunks that end at multiples of `length` or at the end, each with its end index."""
    pieces, end = [], 0
    for block in blocks:
        for piece in block.split(length):
            pieces.append(piece.samples)
            end = piece.end
            if end % length == 0 or sum(map(len, pieces)) >= length:
                yield end, np.ascontiguousarray(np.concatenate(pieces), np.float64)
                pieces = []
    if pieces:
        yield end, np.ascontiguousarray(np.concatenate(pieces), np.float64)
