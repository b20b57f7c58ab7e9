"""What a stream's learner holds, by which the daemon admits streams. The gateway needs no kernel for it."""

from streamica.engine import schedule
from streamica.engine.schedule import SLABS
from streamica.ica.jacobi.sizes import sliding_bytes
from streamica.records import StreamInfo
from streamica.settings import Settings

_BANDS = 512  # of the longest frame


def learner_bytes(info: StreamInfo, settings: Settings) -> int:
    """The window with its indices, the sums of its slabs, the latest raw samples, and one snapshot."""
    channels, samples = len(info.channels), schedule.window_samples(info, settings)
    count = min(settings.n_components or channels, channels)
    rows = samples + schedule.remembered_samples(info) + 2 * schedule.check_interval(info, settings)
    held = 8 * rows * (channels + 1) + 4 * samples * count + 8 * (SLABS + 8) * channels**2
    if settings.solver == "labica":
        return held
    likelihood = 8 * (SLABS + 4) * count * (2 * count + _BANDS) * settings.refine
    return held + likelihood + sliding_bytes(count, settings.refine, SLABS)
