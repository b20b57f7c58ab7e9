"""How well a separation did. A transfer matrix is `unmixing @ true_mixing`, for unit-variance sources."""

import numpy as np
from scipy.optimize import linear_sum_assignment

_TINY = 1e-30


def _interference_ratios(transfer: np.ndarray) -> np.ndarray:
    power = np.sort(transfer**2, axis=1)
    return (power[:, :-1].sum(axis=1) + _TINY) / (power[:, -1] + _TINY)


def sir_db(transfer: np.ndarray) -> float:
    """Mean signal-to-interference ratio of the rows (Lee et al., eq. 1). Blind to a source found twice."""
    return float(np.mean(-10 * np.log10(_interference_ratios(transfer))))


def isr_db(transfer: np.ndarray) -> float:
    """Mean interference-to-signal ratio of the rows, as Murillo-Fuentes et al. report it."""
    return float(10 * np.log10(np.mean(_interference_ratios(transfer))))


def matched_sir_db(transfer: np.ndarray) -> np.ndarray:
    """Each source's SIR under one-to-one matching with the rows; -inf for a source with no row."""
    share = transfer**2 / (np.sum(transfer**2, axis=1, keepdims=True) + _TINY)
    rows, sources = linear_sum_assignment(share, maximize=True)
    wanted = share[rows, sources]
    share[rows, sources] = 0
    sir = np.full(transfer.shape[1], -np.inf)
    sir[sources] = 10 * np.log10((wanted + _TINY) / (share[rows].sum(axis=1) + _TINY))
    return sir


def entropies(signals: np.ndarray) -> np.ndarray:
    """Each row's differential entropy in nats, from the spacings of its order statistics (Vasicek)."""
    length = signals.shape[1]
    reach = max(1, round(length**0.5 / 2))
    ordered = np.pad(np.sort(signals, axis=1), ((0, 0), (reach, reach)), mode="edge")
    spacings = ordered[:, 2 * reach :] - ordered[:, : -2 * reach]
    return np.log(np.maximum(spacings, _TINY) * (length / (2 * reach))).mean(axis=1, dtype=np.float64)


def mutual_information_reduction(unmixing: np.ndarray, samples: np.ndarray) -> float:
    """Bits a sample of mutual information that a square `unmixing` takes out of the channels."""
    gain = entropies(samples.T).sum() - entropies(unmixing @ samples.T).sum() + np.linalg.slogdet(unmixing)[1]
    return float(gain / np.log(2))
