"""Which form of M is kept, and how large it is. The daemon's gateway reads this, so it loads no kernel."""

import math

STRETCHES = 32  # into which a window's time is cut
CHEAP_COMPONENTS = 20  # up to here, the samples' M costs less than the likelihood's sums
_MOST_RANGES = 20
_MOST_VALUES = 8_000_000  # in all tiles: with very many signals, there are fewer frequency ranges


def most_ranges(signals: int) -> int:
    return min(_MOST_RANGES, max(2, _MOST_VALUES // (STRETCHES * signals**2 // 2 + 1)))


def matrix_is_smaller(signals: int, tiles: int) -> bool:
    """Whether to keep the cells' M rather than its tiles. It must also pay for being factored."""
    return signals * (signals + 1) < tiles


def keeps_sample_matrix(components: int, refine: bool, frame: int) -> bool:
    """The samples' M costs k⁴ a sample, so it stops paying the sooner, the less it is relied on.

    Without refinement it gives every model, and is kept while its slabs fit in 100 MB.
    """
    return components <= (74 if not refine else CHEAP_COMPONENTS if frame else 32)


def enough_samples(components: int) -> int:
    """The likelihood needs only the right neighbourhood, which so many samples find for most rows."""
    return 1000 + 80 * components + components**2 // 4


def sliding_bytes(components: int, refine: bool, slabs: int) -> int:
    """The most that both kinds of M take in a window, with the copies that one solve makes."""
    pairs, tiles = math.comb(components + 1, 2), STRETCHES * most_ranges(components)
    of_samples = 5 * slabs * math.comb(components + 4, 4) * keeps_sample_matrix(components, refine, 0)
    return of_samples + 8 * tiles * pairs + 4 * (slabs + 2) * pairs**2 * matrix_is_smaller(components, tiles)
