"""When things happen and how much is kept, in samples, so that no block size or clock changes a result."""

import math

from streamica.errors import InputError
from streamica.records import StreamInfo
from streamica.settings import MAX_WINDOW_BYTES, Settings

SLABS = 16  # the window slides by one at a time

_SAMPLE_BYTES = 8
_REMEMBERED_S = 5.0  # as far back as a change is traced
_DEFAULT_WINDOW_BYTES = 512 * 2**20
_AMPLE_BYTES = 64 * 2**20
_LONGEST_CHECK_S = 1.0
_CHUNK_BYTES = 64 * 2**20


def checks_per_refit(info: StreamInfo, settings: Settings) -> int:
    """Slow refits are preceded by several checks, so that a change is still met at once."""
    return math.ceil(settings.refit_s / max(_LONGEST_CHECK_S, 1 / info.sample_rate))


def check_interval(info: StreamInfo, settings: Settings) -> int:
    """A refit can fall due only where the sample index is a multiple of this."""
    return max(1, round(settings.refit_s * info.sample_rate / checks_per_refit(info, settings)))


def fewest_samples(channels: int) -> int:
    """The shortest window that a model is fitted to."""
    return max(64, 10 * channels)


def first_window(info: StreamInfo, settings: Settings) -> int:
    """How many samples the first model waits for."""
    return min(fewest_samples(len(info.channels)), window_samples(info, settings) * 3 // 4)


def window_samples(info: StreamInfo, settings: Settings) -> int:
    """The window's length. Raises `InputError` if it is too short to solve or too long to hold."""
    channels = len(info.channels)
    row_bytes = channels * _SAMPLE_BYTES
    settings.highpass_for(info.sample_rate)  # so that one call refuses all that does not suit the stream
    if check_interval(info, settings) * row_bytes > _CHUNK_BYTES:
        raise InputError(f"{channels} channels at this rate exceed 64 MiB between refits. Lower refit_s.")
    if settings.window_s is None:
        # 25 n² samples is the field's rule. Few channels still gain from two minutes, which outlast pauses.
        two_minutes = min(max(round(120 * info.sample_rate), 2_000), max(120_000, _AMPLE_BYTES // row_bytes))
        if settings.solver == "labica":  # far fewer samples fix a bound
            return max(5_000, 100 * channels)
        return min(max(25 * channels**2, two_minutes), _DEFAULT_WINDOW_BYTES // row_bytes)
    length = settings.window_s * info.sample_rate
    if length < fewest_samples(channels):
        raise InputError(
            f"window_s = {settings.window_s:g} holds {length:.0f} samples, too few for {channels} channels. "
            f"Use at least {fewest_samples(channels) / info.sample_rate:.3g}."
        )
    if length * row_bytes > MAX_WINDOW_BYTES:
        raise InputError(
            f"window_s = {settings.window_s:g} needs more than the limit of {MAX_WINDOW_BYTES // 2**30} GiB. "
            f"Use at most {MAX_WINDOW_BYTES // row_bytes / info.sample_rate:.0f}."
        )
    return round(length)


def remembered_samples(info: StreamInfo) -> int:
    """How many of the latest raw samples are kept."""
    return max(round(_REMEMBERED_S * info.sample_rate), 400)
