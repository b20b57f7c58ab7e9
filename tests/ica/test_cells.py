import numpy as np
import pytest
from scipy.signal import lfilter

from streamica.ica.fit import fit_jacobi
from streamica.ica.jacobi.cells import factor, factors_of, pair_terms, rotate_factors, tiles_of, under
from streamica.ica.jacobi.moments import layout
from streamica.ica.likelihood.sums import add_sums, carry, parts_of, sums_shape
from streamica.ica.spectra import frame_length, spectra


def coloured(length=20_000, seed=0):
    noise = np.random.default_rng(seed).normal(size=(3, length))
    signals = np.array(
        [lfilter([1], [1, -pole], row) for pole, row in zip((0.8, 0.2, -0.6), noise, strict=True)]
    )
    return (signals / signals.std(axis=1, keepdims=True)).astype(np.float32)


def cells_of(signals, frame=64):
    return spectra(signals, frame, np.arange(signals.shape[1]))[0]


def test_the_angle_from_m_is_that_from_its_tiles_and_undoes_a_turn():
    cos, sin = np.cos(0.3), np.sin(0.3)
    turned = (np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ coloured()).astype(np.float32)
    tiles = factors_of(tiles_of(cells_of(turned)), 3)
    m, (pp, pq, qq) = tiles.T @ tiles, layout(3).pair_index[[0, 0, 1], [0, 1, 1]]
    xi = m[pp, pp] - 2 * m[pp, qq] + m[qq, qq] - 4 * m[pq, pq] + 4j * (m[pp, pq] - m[pq, qq])
    assert np.angle(xi) / 4 == pytest.approx(0.3, abs=0.02)
    for factors in tiles, factor(m):
        assert pair_terms(under(np.eye(3), factors), 0, 1)[0] == pytest.approx(xi, rel=1e-3)


def test_turning_the_factors_is_turning_the_signals():
    tiles, (cos, sin) = factors_of(tiles_of(cells_of(coloured())), 3), np.float32([0.6, 0.8])
    factors, upper = under(np.eye(3), tiles), np.triu_indices(3)
    rotate_factors(factors, 0, 2, cos, sin)
    expected = under(np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]), tiles)
    np.testing.assert_allclose(factors[upper], expected[upper], atol=1e-4)


def test_frames_are_the_same_whole_or_piece_by_piece_and_span_no_long_hole():
    signals, indices = coloured(1000), np.r_[5:300, 303:600, 700:1108]
    whole, ends = spectra(signals, 64, indices)
    pieces = [
        spectra(
            np.ascontiguousarray(signals[:, max(0, first - 64) : first + 50]),
            64,
            indices[max(0, first - 64) : first + 50],
            min(first, 64),
        )[0]
        for first in range(0, 1000, 50)
    ]
    np.testing.assert_array_equal(np.concatenate(pieces, axis=1), whole)
    assert list(indices[ends - 1] + 1) == [*range(96, 600, 32), *range(768, 1108, 32)]


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_samples_have_no_cells_however_spiky(seed):
    rng = np.random.default_rng(seed)
    signals = coloured(seed=seed) * rng.exponential(size=20_000).astype(np.float32) / 1.4
    assert frame_length(signals)
    assert not frame_length(rng.permutation(signals, axis=1))


def test_the_frame_follows_the_signal_not_the_rate():
    slow, fast = (
        np.sin(np.outer([0.8, 1, 1.3], step * np.arange(40_000))).astype(np.float32) for step in (0.12, 0.96)
    )
    assert frame_length(slow) == 8 * frame_length(fast) == 1024


def test_carried_sums_are_near_those_taken_afresh():
    signals = coloured()
    fit = fit_jacobi(signals.T)
    outputs = (fit.unmixing @ signals).astype(np.float32)
    change = np.eye(3) + 0.03 * (1 - np.eye(3))

    def sums_of(outputs):
        sums = np.zeros(sums_shape(fit.scores))
        add_sums(sums, outputs, cells_of(outputs, fit.scores.frame), fit.scores)
        return sums

    old, new = sums_of(outputs), sums_of((change @ outputs).astype(np.float32))
    apart = ~np.eye(3, dtype=bool)
    moved = np.linalg.norm(parts_of(new - old).products[apart])
    carry(old[None], change)
    assert np.linalg.norm(parts_of(new - old).products[apart]) < 0.15 * moved
