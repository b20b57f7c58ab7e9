import numpy as np
import pytest

from streamica import simulate
from streamica.engine.window.moments import SlidingMoments
from streamica.engine.window.slabs import Window
from streamica.ica.jacobi.moments import moment_matrix, pair_moments
from streamica.ica.whitening import whiten, whiten_covariance


@pytest.mark.parametrize(
    ("offset", "condition", "spike"), [(0, 3, 0), (1e3, 3, 0), (0, 1e5, 0), (0, 3, 1e7), (1e3, 1e5, 1e7)]
)
def test_sliding_moments_equal_a_batch_computation_after_thousands_of_slides(offset, condition, spike):
    rng = np.random.default_rng(0)
    samples = simulate.sources(["laplace"] * 6, 2500 * 40, rng) @ simulate.mixing(6, rng, condition).T
    samples += offset * samples.std() * rng.uniform(0.5, 1, 6)
    samples[[0, -1500], 2] += spike
    window = Window(6, 1280)
    moments = SlidingMoments(window, refine=True)
    window.append(samples[:200], np.arange(200))
    for first in range(200, len(samples), 40):
        window.append(samples[first : first + 40], np.arange(first, first + 40))
        mean, covariance = window.mean_and_covariance()
        sums = moments.sums(whiten_covariance(mean, covariance), mean, frame=0)

    batch = whiten(samples[-window.count :])
    white = batch.apply(samples[-window.count :])
    np.testing.assert_allclose(batch.whitener @ (mean - batch.mean), 0, atol=1e-5)
    np.testing.assert_allclose(batch.whitener @ covariance @ batch.whitener.T, np.eye(6), atol=1e-4)
    rows = batch.whitener @ sums.to_frame
    cubic, square = pair_moments(moment_matrix(sums.of_samples, 7), rows)
    np.testing.assert_allclose(cubic, (white**3).T @ white / len(white), atol=1e-4)
    np.testing.assert_allclose(square, (white**2).T @ white**2 / len(white), atol=1e-4)


def test_window_holds_the_latest_samples_in_order():
    window, samples = Window(1, 320), np.arange(1234.0)[:, None]
    for piece in np.split(samples, [3, 4, 700, 1201]):
        window.append(piece, 2 * piece[:, 0].astype(int))
    assert 300 < window.count <= 320
    np.testing.assert_array_equal(window.latest(10**6), samples[-window.count :])
    np.testing.assert_array_equal(window.latest(15), samples[-15:])
    np.testing.assert_array_equal(window.between(1100, 1200)[1], 2 * np.arange(1100, 1200))
