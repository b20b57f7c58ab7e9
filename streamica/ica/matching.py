"""Finding which component of one model is which of the next."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def match(similarity: np.ndarray, least: float = 0.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best one-to-one pairs of old rows (in order) and new columns, and each pair's sign.

    Pairs whose absolute `similarity` is below `least` are left out.
    """
    old, new = linear_sum_assignment(similarity**2, maximize=True)
    found = similarity[old, new]
    close = np.abs(found) >= least
    return old[close], new[close], np.where(found[close] < 0, -1.0, 1.0)


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine between each row of `first` and each row of `second`."""
    lengths = np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    return first @ second.T / np.maximum(lengths, 1e-300)


def unexplained_without_each(excess: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """What is left of a symmetric matrix's squared norm once each column of `directions` is projected out.

    A fault in one sensor moves white signals along that sensor's column of the whitener, and nowhere else.
    """
    units = directions / np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
    moved = excess @ units
    return np.sum(excess**2) - 2 * np.sum(moved**2, axis=0) + np.sum(units * moved, axis=0) ** 2
