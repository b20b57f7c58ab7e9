"""Faults in random combinations. Once they have passed, the stream must be whole again."""

import numpy as np
import pytest

from streamica import Separator, simulate
from streamica.ica.scores import matched_sir_db

SETTINGS = [
    {},
    {"refine": False},
    {"robust": False},
    {"detect_changes": False},
    {"refit_s": 0.25},
    {"solver": "labica"},
]
MISHAPS = "mixing reference nan flat copy burst noise step gain silence stall ramp hiss"


def troubled(rng, rate, family):
    count = int(rng.choice([3, 6, 10]))
    width = count + int(rng.integers(2))
    sources, mixing = simulate.sources([family] * count, 110 * rate, rng), rng.normal(size=(width, count))
    samples = sources @ mixing.T
    for mishap in rng.choice(MISHAPS.split(), rng.integers(1, 5)):
        first, channel = int(rng.uniform(0, 35) * rate), rng.integers(width)
        span = slice(first, first + int(rng.choice([0.1, 1, 2.5, 6, 15]) * rate))
        hit = samples[span]
        match mishap:
            case "mixing":
                mixing = rng.normal(size=mixing.shape)
                samples[first:] = sources[first:] @ mixing.T
            case "reference":
                hit -= hit.mean(axis=1, keepdims=True)
            case "nan" | "flat" | "copy":
                hit[:, channel] = {"nan": np.nan, "flat": 3, "copy": hit[:, channel - 1]}[mishap]
            case "burst":
                hit += 100 * rng.normal(size=hit.shape)
            case "noise":
                hit[:, channel] += 10 * rng.normal(size=len(hit))
            case "step":
                samples[first:, channel] += 1e3
            case "gain":
                hit *= rng.choice([1e-3, 30, 1e3])
            case "silence":
                hit -= np.outer(sources[span, 0], mixing[:, 0])
            case "stall" | "hiss":
                hit[:] = (mishap == "hiss") * 1e-3 * rng.normal(size=hit.shape)
            case "ramp":
                hit += np.outer(np.linspace(0, 300, len(hit)), rng.normal(size=width))
    return samples, mixing


@pytest.mark.parametrize("seed", [*range(48), 55, 297])
def test_a_stream_recovers_from_any_run_of_mishaps(seed):
    rng, settings = np.random.default_rng(seed), SETTINGS[seed % len(SETTINGS)]
    rate = int(rng.choice([100, 250, 333]))
    samples, mixing = troubled(rng, rate, "uniform" if "solver" in settings else "laplace")
    separator = Separator(samples.shape[1], rate, window_s=25, **settings)
    separator.push(samples)
    assert (separator.model.state, len(separator.model.ids)) == ("good", mixing.shape[1])
    assert matched_sir_db(separator.model.unmixing @ mixing).mean() > 15
