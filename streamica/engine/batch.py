"""One model for a whole recording: one pass, in bounded memory, through the stream's own solver."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from streamica.engine import labelling, schedule
from streamica.engine.conditioning import Conditioner
from streamica.engine.reports import Reports
from streamica.engine.solver import solve
from streamica.errors import InputError
from streamica.ica.fit import MAX_STEPS
from streamica.ica.outliers import whiten_without_glitches
from streamica.ica.projection import mean_and_covariance, project
from streamica.ica.threads import one_blas_thread
from streamica.ica.whitening import whiten_covariance
from streamica.records import Block, Snapshot, Solution, StreamInfo
from streamica.settings import Settings

_KEPT_VALUES = 4_000_000
_RUN_CHUNKS = 10  # a long recording is thinned in runs, so that blinks stay whole
_FAULTY_SHARE = 0.3  # a channel that is out for more than this is left out; for less, those samples are


@one_blas_thread()
def fit_recording(info: StreamInfo, settings: Settings, blocks: Iterable[Block]) -> Solution:
    """Fit to all of a recording, or to runs spread evenly over it if it is long."""
    channels, reports = len(info.channels), Reports(info)
    conditioner = Conditioner(info, settings, reports)
    length = max(64, min(round(info.sample_rate), 4096))
    most = max(schedule.window_samples(info, settings), _KEPT_VALUES // channels) // length + 2 * _RUN_CHUNKS
    kept: list[tuple[int, np.ndarray, np.ndarray, np.ndarray]] = []
    events, stride, whitening = [], 1, None
    for index, (reports.sample, chunk) in enumerate(_chunks(blocks, length)):
        samples, run = conditioner.condition(chunk, whitening), index // _RUN_CHUNKS
        events += reports.take()
        if len(samples) and run % stride == 0:
            kept.append((run, samples, conditioner.channels.trusted, conditioner.raw_mean))
        if index in (3, 30) and kept:  # lets the filters see whether there is any drift to remove
            with suppress(InputError):
                whitening = whiten_covariance(
                    *mean_and_covariance(np.concatenate([entry[1] for entry in kept]))
                )
        if len(kept) > most:
            stride *= 2
            kept = [entry for entry in kept if entry[0] % stride == 0]
    used = (
        np.mean([trusted for _, _, trusted, _ in kept] or np.zeros((1, channels)), axis=0) > 1 - _FAULTY_SHARE
    )
    kept = [entry for entry in kept if entry[2][used].all()]
    count = sum(len(entry[1]) for entry in kept)
    if count < max(32, 3 * used.sum()) or not used.any():
        raise InputError(
            f"only {count} samples are usable, too few to separate {channels} channels. "
            "Use a longer recording, or select fewer channels."
        )
    mean = np.average([entry[3] for entry in kept], axis=0, weights=[len(entry[1]) for entry in kept])
    samples = np.concatenate([entry[1] for entry in kept])
    del kept
    arrays, samples = _whitened(samples, used, settings.robust, conditioner.ringing)
    arrays["mean"] = mean
    recent = samples if labelling.samples_wanted(info, settings, None, reports.sample) else None
    solution = solve(Snapshot(info, settings, 0, None, arrays, recent), MAX_STEPS)
    return Solution(solution.model, (*events, *solution.events))


def _whitened(
    samples: np.ndarray, used: np.ndarray, robust: bool, echo: int
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """A thorough snapshot's arrays, and the samples that went into them."""
    chosen = samples if used.all() else samples[:, used]
    if robust:
        sound = whiten_without_glitches(chosen, None, echo)[2]
        if len(sound) < len(samples):
            samples = samples[sound]
    centre, covariance = mean_and_covariance(samples)
    whitening = whiten_covariance(centre[used], covariance[used][:, used]).spread_over(used, centre)
    arrays = {
        "signals": project(samples, centre, whitening.whitener),
        "whitener": whitening.whitener,
        "dewhitener": whitening.dewhitener,
        "centre": centre,
        "covariance": covariance,
        "count": np.array(len(samples)),
        "full": np.array(True),
    }
    return arrays, samples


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
