"""Products over samples, which are (samples, channels). Centring comes first, in float64."""

from collections.abc import Iterable

import numpy as np

from streamica.ica.compiled import Matrix, Vector, kernel, kernel_part
from streamica.ica.threads import in_halves

_CHUNK_VALUES = 16_384


def chunks(samples: np.ndarray) -> Iterable[np.ndarray]:
    """`samples` as contiguous float64 pieces, short enough for what is made from them to stay in cache."""
    length = max(256, _CHUNK_VALUES // samples.shape[1])
    # In a stream's usual case, a generator would cost as much as the product.
    if len(samples) <= length:
        return (np.ascontiguousarray(samples, np.float64),)
    starts = range(0, len(samples), length)
    return (np.ascontiguousarray(samples[first : first + length], np.float64) for first in starts)


def project(
    samples: np.ndarray, mean: np.ndarray, matrix: np.ndarray, dtype: type = np.float32
) -> np.ndarray:
    """`matrix @ (samples - mean).T`, rounded to `dtype` only at the end."""
    if samples.size <= _CHUNK_VALUES:
        return matrix.dot(centred(np.ascontiguousarray(samples, np.float64), mean).T).astype(
            dtype, copy=False
        )
    signals: np.ndarray = np.empty((len(matrix), len(samples)), dtype)
    project_into(signals, samples, mean, matrix)
    return signals


def project_into(signals: np.ndarray, samples: np.ndarray, mean: np.ndarray, matrix: np.ndarray) -> None:
    first = 0
    for chunk in chunks(samples):
        signals[:, first : first + len(chunk)] = matrix.dot(centred(chunk, mean).T)
        first += len(chunk)


def mean_and_covariance(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Sums about a typical sample lose nothing to a DC offset, and leave a flat channel exactly flat.
    spaced = np.sort(samples[:: max(1, len(samples) // 8)], axis=0)
    origin = spaced[len(spaced) // 2].astype(np.float64)

    def sums_of(part: range) -> np.ndarray:
        sums = np.zeros((len(origin) + 1, len(origin)))
        add_second_order(sums, samples[part.start : part.stop], origin)
        return sums

    sums = np.sum(in_halves(sums_of, range(len(samples)), samples.size), axis=0)
    return from_second_order(sums, len(samples), origin)[:2]


def add_second_order(sums: np.ndarray, samples: np.ndarray, origin: np.ndarray) -> None:
    """Add the products of `samples - origin` to `sums`, (n + 1, n). The last row takes the plain sums."""
    for chunk in chunks(samples):
        chunk = centred(chunk, origin)
        _add_products_and_sums(sums, chunk.T.dot(chunk), chunk)


@kernel
def _add_products_and_sums(sums: Matrix, products: Matrix, samples: Matrix) -> None:
    means = column_means(samples)
    for row in range(len(products)):
        sums[-1, row] += len(samples) * means[row]
        for column in range(len(products)):
            sums[row, column] += products[row, column]


@kernel
def from_second_order(sums: Matrix, count: int, origin: Vector) -> tuple[np.ndarray, np.ndarray, bool]:
    """The mean and covariance, and whether the origin is so far from the mean that digits have cancelled."""
    width, far = len(origin), False
    mean, covariance = np.empty(width), np.empty((width, width))
    for row in range(width):
        offset = sums[width, row] / count
        mean[row] = origin[row] + offset
        for column in range(width):
            covariance[row, column] = (sums[row, column] - offset * sums[width, column]) / count
        far |= offset * offset > 100 * covariance[row, row]
    return mean, covariance, far


@kernel
def centred(samples: Matrix, mean: Vector) -> np.ndarray:
    """`samples - mean`. NumPy broadcasts slowly over few channels."""
    result = np.empty(samples.shape)
    for t in range(samples.shape[0]):
        for c in range(samples.shape[1]):
            result[t, c] = samples[t, c] - mean[c]
    return result


@kernel
def column_means(samples: Matrix) -> np.ndarray:
    """`samples.mean(axis=0)`, several times as fast for few channels."""
    means, share = np.zeros(samples.shape[1]), 1 / len(samples)
    for t in range(len(samples)):
        for c in range(samples.shape[1]):
            means[c] += share * samples[t, c]
    return means


@kernel_part
def dot(first: Vector, second: Vector) -> float:
    """For kernels, where `np.dot` costs a call into BLAS."""
    total = 0.0
    for c in range(len(first)):
        total += first[c] * second[c]
    return total
