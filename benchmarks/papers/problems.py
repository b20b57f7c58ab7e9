"""Problems with a known answer for LABICA: those of the MLSP 2006 competition, and a foetal ECG."""

import numpy as np
from scipy.linalg import hilbert
from scipy.signal import correlate
from scipy.stats import special_ortho_group

FOUND_DB = 15.0  # the competition's bar


def problem(
    seed: int,
    count: int = 50,
    length: int = 5000,
    density: float = 0.2,
    snr_db: float = np.inf,
    ill_conditioned: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Mixtures and their mixing. The first half of the sources is uniform, and the second half sparse."""
    rng = np.random.default_rng(seed)
    sources = rng.uniform(size=(length, count))
    sources[:, count // 2 :] *= rng.uniform(size=(length, count - count // 2)) < density
    if ill_conditioned:
        mixing = hilbert(count) @ special_ortho_group.rvs(count, random_state=rng)
    else:
        mixing = rng.normal(size=(count, count))
    samples = sources / sources.std(axis=0) @ mixing.T
    noise = np.sqrt(samples.var(axis=0).mean()) * 10 ** (-snr_db / 20)
    return samples + noise * rng.normal(size=samples.shape), mixing


def heartbeat(signal: np.ndarray, sample_rate: float) -> tuple[float, float]:
    """The rate from 60 to 180 a minute at which a signal's power repeats, and how well (0 to 1)."""
    width = round(0.06 * sample_rate)
    power = np.convolve((signal - signal.mean()) ** 2, np.hanning(width), "same")
    power -= power.mean()
    likeness = correlate(power, power)[len(power) - 1 :] / (power @ power)
    shortest = round(sample_rate / 3)
    lag = shortest + int(np.argmax(likeness[shortest : round(sample_rate)]))
    return 60 * sample_rate / lag, float(likeness[lag])
