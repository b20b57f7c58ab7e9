import numpy as np
import pytest

from streamica.ica.jacobi.moments import layout, pair_moments, sample_moment_matrix


@pytest.mark.parametrize("count", [1, 2, 7, 13, 22])
def test_moment_matrix_holds_every_fourth_order_moment(count):
    signals = np.random.default_rng(count).laplace(size=(count, 700)).astype(np.float32)
    plan = layout(count)
    products = signals[plan.low].astype(float) * signals[plan.high]
    np.testing.assert_allclose(
        sample_moment_matrix(signals), products @ products.T / 700, rtol=1e-4, atol=1e-4
    )


def test_proposition_1_moments_read_from_m_equal_those_of_the_rotated_samples():
    rng = np.random.default_rng(0)
    signals = rng.laplace(scale=0.7, size=(15, 3000)).astype(np.float32)
    rows = np.linalg.qr(rng.normal(size=(15, 15)))[0]
    outputs = rows @ signals
    cubic, square = pair_moments(sample_moment_matrix(signals), rows)
    np.testing.assert_allclose(cubic, outputs**3 @ outputs.T / 3000, atol=2e-5)
    np.testing.assert_allclose(square, outputs**2 @ (outputs**2).T / 3000, atol=2e-5)
