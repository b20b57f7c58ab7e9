from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.decomposition import FastICA
from threadpoolctl import threadpool_limits

from streamica import simulate
from streamica.errors import InputError
from streamica.ica import threads
from streamica.ica.fit import fit_jacobi
from streamica.ica.scores import matched_sir_db, sir_db
from streamica.ica.whitening import whiten


def mixture(families, length, seed=0, condition=None):
    rng = np.random.default_rng(seed)
    mixing = simulate.mixing(len(families), rng, condition)
    return simulate.sources(families, length, rng) @ mixing.T, mixing


@pytest.mark.parametrize(
    ("families", "lead_db"),
    [
        (["uniform"] * 4 + ["laplace"] * 12, 3.0),
        (["gaussian"] + ["laplace"] * 15, 0.0),
        (["exponential"] * 16, 3.0),
        (["bimodal"] * 16, 0.0),
        (["sinusoid"] * 8, 0.0),
        (["student"] * 16, -0.5),
    ],
)
def test_lead_over_fastica(families, lead_db):
    samples, mixing = mixture(families, 20_000)
    peer = FastICA(random_state=0).fit(samples).components_
    assert sir_db(fit_jacobi(samples).unmixing @ mixing) > sir_db(peer @ mixing) + lead_db


def test_sources_that_rest_at_zero_do_not_upset_the_steps():
    rng = np.random.default_rng(0)
    mixing = simulate.mixing(12, rng)
    sources = rng.normal(size=(5000, 12)) * (rng.random((5000, 12)) < 0.05)
    assert sir_db(fit_jacobi(sources @ mixing.T).unmixing @ mixing) > 40


def test_units_and_offsets_change_nothing():
    samples, _ = mixture(["laplace"] * 6, 5000)
    units = np.geomspace(1e-12, 1e6, 6)
    plain, scaled = fit_jacobi(samples), fit_jacobi((samples + 1000) * units)
    np.testing.assert_allclose(
        scaled.unmixing * units, plain.unmixing, atol=1e-3 * np.abs(plain.unmixing).max()
    )


@pytest.mark.parametrize("glitch", ["spike", "spikes", "burst", "burst on one channel"])
def test_glitches_cost_less_than_a_decibel(glitch):
    samples, mixing = mixture(["laplace"] * 10, 20_000)
    clean, noise = (
        sir_db(fit_jacobi(samples).unmixing @ mixing),
        np.random.default_rng(1).normal(size=(250, 10)),
    )
    match glitch:
        case "spike":
            samples[777, 3] = 1e7
        case "spikes":
            samples[777::700, 3] = 1e5
        case "burst":
            samples[4000:4250] += 300 * noise
        case _:
            samples[4000:4250, 2] += 50 * noise[:, 0]
    assert sir_db(fit_jacobi(samples).unmixing @ mixing) > clean - 1


@pytest.mark.parametrize("refine", [True, False])
def test_quality_is_near_the_true_sir_and_nil_for_gaussian_or_short_data(refine):
    samples, mixing = mixture(["laplace"] * 12, 20_000)
    fit = fit_jacobi(samples, refine=refine)
    assert fit.quality_db.mean() == pytest.approx(matched_sir_db(fit.unmixing @ mixing).mean(), abs=2)
    assert fit_jacobi(samples[:150], refine=refine).quality_db.max() < 10
    assert fit_jacobi(mixture(["gaussian"] * 12, 20_000)[0], refine=refine).quality_db.max() < 10


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whitening_drops_what_is_only_rounding(dtype):
    samples, _ = mixture(["laplace"] * 6, 2000)
    samples = np.column_stack([samples - samples.mean(axis=1, keepdims=True) + 50, np.full(2000, 0.1)])
    assert whiten(samples.astype(dtype)).whitener.shape == (5, 7)


def test_whitening_holds_where_a_covariance_could_not():
    samples, _ = mixture(["uniform"] * 8, 2000, condition=1e12)
    np.testing.assert_allclose(np.cov(whiten(samples).apply(samples).T, bias=True), np.eye(8), atol=1e-3)


def test_constant_data_is_refused():
    with pytest.raises(InputError, match="constant"):
        fit_jacobi(np.ones((100, 3)))


def test_a_second_thread_is_used_only_if_allowed_and_changes_no_result(monkeypatch):
    rng = np.random.default_rng(0)
    samples = simulate.sources(["laplace"] * 16, 50_001, rng) @ simulate.mixing(16, rng).T
    pools = []
    monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda n: pools.append(n) or ThreadPoolExecutor(n))
    with threadpool_limits(1):
        alone = fit_jacobi(samples)
    assert not pools
    with threadpool_limits(2):
        shared = fit_jacobi(samples)
    assert pools
    np.testing.assert_array_equal(shared.unmixing, alone.unmixing)


@pytest.mark.parametrize(("count", "length", "least_db"), [(16, 500, 13), (50, 1000, 10)])
def test_a_short_recording_is_climbed_to_its_peak(count, length, least_db):
    scores = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        mixing = simulate.mixing(count, rng)
        samples = simulate.sources(["laplace"] * count, length, rng) @ mixing.T
        scores.append(matched_sir_db(fit_jacobi(samples).unmixing @ mixing).mean())
    assert np.mean(scores) > least_db
