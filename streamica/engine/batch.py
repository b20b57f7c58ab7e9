"""One model for a whole recording: one pass, in bounded memory, through the stream's own solver."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from streamica.artefacts import labelling
from streamica.engine import schedule
from streamica.engine.conditioning.conditioner import Conditioner
from streamica.engine.events import EventLog
from streamica.engine.refit.solver import solve, thorough_arrays
from streamica.errors import InputError
from streamica.ica.fit import MAX_STEPS
from streamica.ica.outliers import whiten_without_glitches
from streamica.ica.projection import mean_and_covariance
from streamica.ica.threads import both_cores
from streamica.ica.whitening import Whitening, whiten_covariance
from streamica.records import Block, Event, Snapshot, Solution, StreamInfo
from streamica.settings import Settings

_KEPT_VALUES = 4_000_000
_RUN_CHUNKS = 10  # a long recording is thinned in runs, so that blinks stay whole
_FAULTY_SHARE = 0.3  # a channel that is out for more than this is left out; for less, those samples are


class _Chunk(NamedTuple):
    run: int
    samples: np.ndarray  # conditioned
    trusted: np.ndarray
    raw_mean: np.ndarray


@both_cores()
def fit_recording(info: StreamInfo, settings: Settings, blocks: Iterable[Block]) -> Solution:
    """Fit to all of a recording, or to runs spread evenly over it if it is long."""
    reports = EventLog(info)
    conditioner = Conditioner(info, settings, reports)
    chunks, events = _conditioned(info, settings, blocks, conditioner, reports)
    used, samples, mean = _usable(chunks, len(info.channels))
    del chunks
    chosen = samples if used.all() else samples[:, used]
    if settings.robust:
        whitening, signals, sound = whiten_without_glitches(chosen, _whiten, conditioner.ringing)
        samples = samples[sound] if len(sound) < len(samples) else samples
    else:
        whitening = _whiten(chosen)
        signals = whitening.apply(chosen, np.float32).T
    centre, covariance = mean_and_covariance(samples)
    arrays = thorough_arrays(whitening.spread_over(used, centre), signals, covariance)
    arrays |= {"mean": mean, "full": np.array(True)}
    recent = samples if labelling.samples_wanted(info, settings, None, reports.sample) else None
    solution = solve(Snapshot(info, settings, 0, None, arrays, recent), MAX_STEPS)
    return Solution(solution.model, (*events, *solution.events))


def _conditioned(
    info: StreamInfo, settings: Settings, blocks: Iterable[Block], conditioner: Conditioner, reports: EventLog
) -> tuple[list[_Chunk], list[Event]]:
    """Chunks of about a second. Whenever there are too many, every other run goes."""
    length = max(64, min(round(info.sample_rate), 4096))
    most_samples = max(schedule.window_samples(info, settings), _KEPT_VALUES // len(info.channels))
    kept: list[_Chunk] = []
    events, stride, whitening = [], 1, None
    for index, (reports.sample, raw) in enumerate(_chunks(blocks, length)):
        samples, run = conditioner.condition(raw, whitening), index // _RUN_CHUNKS
        events += reports.take()
        if len(samples) and run % stride == 0:
            kept.append(_Chunk(run, samples, conditioner.channels.trusted, conditioner.raw_mean))
        if index in (3, 30) and kept:  # lets the filters see whether there is any drift to remove
            with suppress(InputError):
                whitening = _whiten(np.concatenate([chunk.samples for chunk in kept]))
        if len(kept) > most_samples // length + 2 * _RUN_CHUNKS:
            stride *= 2
            kept = [chunk for chunk in kept if chunk.run % stride == 0]
    return kept, events


def _usable(chunks: list[_Chunk], channels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The channels to use, the samples in which they all work, and those samples' raw mean."""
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
    return used, np.concatenate([chunk.samples for chunk in chunks]), mean


def _whiten(samples: np.ndarray) -> Whitening:
    """From the covariance, as in a stream: a file's rounding must not pass for a source."""
    return whiten_covariance(*mean_and_covariance(samples))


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
