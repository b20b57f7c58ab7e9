import numpy as np
import pytest

from streamica import simulate
from streamica.errors import InputError
from streamica.ica.fit import fit_jacobi
from streamica.ica.jacobi.contrasts import NAMED_CONTRASTS, contrast_from, givens_angle
from streamica.ica.jacobi.sweeps import _rounds, eta
from streamica.ica.scores import isr_db


def paper_fit(samples, **options):
    return fit_jacobi(samples, robust=False, refine=False, **options)


@pytest.mark.parametrize("count", [2, 3, 8, 9])
def test_rounds_visit_each_pair_once_and_no_row_twice_in_a_round(count):
    rounds = _rounds(count)
    assert sorted(map(tuple, rounds.reshape(-1, 2))) == list(zip(*np.triu_indices(count, 1), strict=True))
    assert all(len(set(pairs.flat)) == pairs.size for pairs in rounds)


@pytest.mark.parametrize("name", NAMED_CONTRASTS)
def test_every_contrast_undoes_a_known_rotation(name):
    # AEML needs unequal kurtoses, and the fixed signs need the sum's sign to be theirs.
    families = ["uniform", "gaussian"] if name.endswith("-") else ["laplace", "uniform"]
    sources = simulate.sources(families, 200_000, np.random.default_rng(1)).T
    p, q = np.array([[np.cos(0.3), -np.sin(0.3)], [np.sin(0.3), np.cos(0.3)]]) @ sources
    moments = [np.mean(p ** (4 - power) * q**power) for power in range(5)]
    assert givens_angle(*moments, contrast_from(name), 0j) == pytest.approx(0.3, abs=0.03)


def test_explicit_weights_equal_the_named_contrast():
    assert contrast_from(("gamma", 3 / 7)) == contrast_from("SICA")
    assert contrast_from([-1, 1]) == contrast_from("mk-")


@pytest.mark.parametrize("choice", ["jade", (2, 0.5), ("gamma", 1.5), None])
def test_unknown_contrast_lists_the_known_ones(choice):
    with pytest.raises(InputError, match="sica, eml"):
        contrast_from(choice)


@pytest.mark.parametrize("count", [2, 5, 14])
def test_jo_and_ijo_give_the_same_rotation(count):
    rng = np.random.default_rng(count)
    mixing = simulate.mixing(count, rng)
    samples = simulate.sources((["laplace", "uniform"] * count)[:count], 5000, rng) @ mixing.T
    jo, ijo = (paper_fit(samples, method=method).unmixing @ mixing for method in ("jo", "ijo"))
    np.testing.assert_allclose(jo, ijo, atol=1e-3)


def test_fifty_uniform_sources_reach_table_1_and_the_default_is_6_db_better():
    rng = np.random.default_rng(2)
    mixing = rng.uniform(-1, 1, (50, 50))
    samples = simulate.sources(["uniform"] * 50, 20_000, rng) @ mixing.T
    assert isr_db(paper_fit(samples).unmixing @ mixing) < -26.29
    assert isr_db(fit_jacobi(samples).unmixing @ mixing) < -32.29


def test_eta_favours_ijo_for_few_sources_and_jo_for_many():
    assert eta(5, 1000) > 1 > eta(40, 1000)
