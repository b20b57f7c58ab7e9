"""What a stream's learner holds, by which the daemon admits streams. The gateway needs no kernel for it."""

import math

from streamica.engine import schedule
from streamica.engine.schedule import SLABS
from streamica.records import StreamInfo
from streamica.settings import Settings

_TILES, _MOST_TILE_VALUES, _BANDS = 640, 8_000_000, 512  # the most that `ica.jacobi.cells` makes


def learner_bytes(info: StreamInfo, settings: Settings) -> int:
    """The window with its indices, the sums of its slabs, the latest raw samples, and one snapshot."""
    channels, samples = len(info.channels), schedule.window_samples(info, settings)
    count = min(settings.n_components or channels, channels)
    rows = samples + schedule.remembered_samples(info) + 2 * schedule.check_interval(info, settings)
    held = 8 * rows * (channels + 1) + 4 * samples * count + 8 * (SLABS + 8) * channels**2
    if settings.solver == "labica":
        return held
    pairs = math.comb(count + 1, 2)
    likelihood = 8 * (SLABS + 4) * count * (2 * count + _BANDS) * settings.refine
    of_samples = 5 * SLABS * math.comb(count + 4, 4) * schedule.keeps_sample_matrix(count, settings.refine, 0)
    tiles = 8 * max(min(_TILES * pairs, _MOST_TILE_VALUES), 64 * pairs)
    of_cells = 4 * (SLABS + 2) * pairs**2 * (2 * pairs < _TILES)
    return held + likelihood + of_samples + tiles + of_cells
