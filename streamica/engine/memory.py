"""What a stream's learner holds, by which the daemon admits streams."""

from streamica.engine import schedule
from streamica.engine.conditioning.conditioner import remembered_samples
from streamica.engine.window.moments import cell_bytes, sample_matrix_bytes
from streamica.engine.window.slabs import SLABS
from streamica.records import StreamInfo
from streamica.settings import Settings


def learner_bytes(info: StreamInfo, settings: Settings) -> int:
    """The window with its indices, the sums of its slabs, the latest raw samples, and one snapshot."""
    channels, samples = len(info.channels), schedule.window_samples(info, settings)
    components = min(settings.n_components or channels, channels)
    rows = samples + remembered_samples(info) + 2 * schedule.check_interval(info, settings)
    held = 8 * rows * (channels + 1) + 4 * samples * components + 8 * (SLABS + 8) * channels**2
    if settings.solver == "labica":
        return held
    likelihood = 8 * (SLABS + 4) * components * (2 * components + 600) * settings.refine
    return held + likelihood + sample_matrix_bytes(components, settings.refine) + cell_bytes(components)
