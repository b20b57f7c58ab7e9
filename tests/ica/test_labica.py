import numpy as np
import pytest
from sklearn.decomposition import FastICA

from benchmarks.papers.figure4 import figure4
from benchmarks.papers.problems import FOUND_DB, heartbeat, problem
from streamica import Separator, simulate
from streamica.engine.refit.solver import solve
from streamica.errors import InputError
from streamica.ica.labica.fit import fit_labica
from streamica.ica.labica.paper import paper_q
from streamica.ica.scores import matched_sir_db, sir_db


def mixed(sources, seed=0):
    mixing = simulate.mixing(sources.shape[1], np.random.default_rng(seed))
    return sources / sources.std(axis=0) @ mixing.T, mixing


def sparse(rng, shape, density=0.2):
    return rng.uniform(size=shape) * (rng.uniform(size=shape) < density)


@pytest.mark.parametrize(
    ("arguments", "least_db"),
    [
        ({"count": 50}, 50),
        ({"count": 100}, 45),
        ({"count": 200}, 45),
        ({"count": 200, "length": 3300}, 45),
        ({"count": 10, "ill_conditioned": True}, 30),
        ({"count": 10, "density": 0.005}, 50),
        *[({"density": density}, 50) for density in (0.02, 0.4, 0.8)],
    ],
    ids=str,
)
def test_every_source_is_found_once(arguments, least_db):
    samples, mixing = problem(101, **arguments)
    fit = fit_labica(samples)
    assert fit.converged
    assert sir_db(fit.unmixing @ mixing) > least_db
    assert matched_sir_db(fit.unmixing @ mixing).min() > FOUND_DB


@pytest.mark.parametrize("seed", range(3))
def test_250_samples_give_all_sparse_sources_and_own_up_to_the_rest(seed):
    samples, mixing = problem(seed, length=250)
    fit = fit_labica(samples)
    assert sir_db(fit.unmixing @ mixing) > 30
    assert matched_sir_db(fit.unmixing @ mixing)[25:].min() > 60
    assert fit.quality_db[:25].min() > 60
    assert fit.quality_db[25:].max() < 10


@pytest.mark.parametrize("seed", range(3))
def test_flat_sources_are_found_from_a_third_of_their_number_squared(seed):
    samples, mixing = mixed(np.random.default_rng(seed).uniform(size=(1600, 70)))
    assert matched_sir_db(fit_labica(samples).unmixing @ mixing).min() > FOUND_DB


def test_a_long_recording_is_searched_on_a_part_and_polished_on_the_whole():
    samples, mixing = problem(15, count=6, length=60_000)
    assert matched_sir_db(fit_labica(samples).unmixing @ mixing).min() > 58


def test_no_long_search_is_spent_on_sources_that_are_not_flat(monkeypatch):
    monkeypatch.setattr("streamica.ica.labica.wander._roam", lambda *_: pytest.fail("it wandered"))
    assert fit_labica(np.random.default_rng(0).normal(size=(1300, 60))).quality_db.max() < 5


@pytest.mark.filterwarnings("ignore:FastICA did not converge")
@pytest.mark.parametrize(("snr_db", "least_gain"), [(60, 10), (25, -1), (20, -1), (10, -1)])
def test_noise_leaves_it_no_worse_than_fastica(snr_db, least_gain):
    gains = []
    for seed in range(3):
        samples, mixing = problem(seed, count=20, snr_db=snr_db)
        peer = FastICA(random_state=0).fit(samples).components_
        gains.append(sir_db(fit_labica(samples).unmixing @ mixing) - sir_db(peer @ mixing))
    assert np.mean(gains) > least_gain


@pytest.mark.parametrize("count", [2, 3, 5])
@pytest.mark.parametrize("kind", ["sparse", "binary"])
def test_discrete_sources_are_exact_and_never_a_sum_of_two(kind, count):
    for seed in range(10):
        rng, shape = np.random.default_rng(seed), (2000, count)
        samples, mixing = mixed(sparse(rng, shape) if kind == "sparse" else rng.choice([-1, 1], shape), seed)
        assert matched_sir_db(fit_labica(samples).unmixing @ mixing).min() > 80


def test_unbounded_sources_beside_bounded_ones():
    families = ["uniform", "exponential", "sinusoid", "laplace", "student", "gaussian"]
    samples, mixing = mixed(simulate.sources(families, 10_000, np.random.default_rng(1)))
    sir = matched_sir_db(fit_labica(samples).unmixing @ mixing)
    assert sir[:3].min() > 40
    assert sir[3:].min() > 20


def test_quality_foretells_the_true_sir():
    samples, mixing = mixed(np.random.default_rng(2).uniform(size=(5000, 20)))
    fit = fit_labica(samples)
    assert fit.quality_db.mean() == pytest.approx(sir_db(fit.unmixing @ mixing), abs=3)


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("shape", [(100, 8), (3000, 2), (3000, 12)])
def test_gaussian_data_do_not_look_like_success(shape, refine):
    assert fit_labica(np.random.default_rng(3).normal(size=shape), refine=refine).quality_db.max() < 5


def test_a_glitch_does_not_move_the_bounds():
    samples, mixing = problem(4, count=8)
    samples[1234] += 1e5
    assert matched_sir_db(fit_labica(samples).unmixing @ mixing).min() > 35


def test_a_warm_start_keeps_order_and_sign_in_few_steps():
    samples, mixing = problem(5, count=12, length=6000)
    start = fit_labica(samples[:5000]).unmixing[::-1] * np.resize([1, -1], 12)[:, None]
    fit = fit_labica(samples[1000:], start=start)
    assert np.diag(start @ fit.mixing).min() > 0.9
    assert matched_sir_db(fit.unmixing @ mixing).min() > 33
    assert fit.iterations < 10


@pytest.mark.parametrize("count", [2, 12])
def test_a_start_that_no_longer_fits_is_given_up(count):
    for seed in range(20):
        samples, mixing = problem(seed, count)
        start = fit_labica(problem(seed + 20, count)[0]).unmixing
        sir = matched_sir_db(fit_labica(samples, start=start).unmixing @ mixing)
        assert sir.min() > 33
        assert sir[count // 2 :].min() > 80


def test_a_start_on_a_sum_of_sparse_sources_is_given_up():
    samples, mixing = mixed(sparse(np.random.default_rng(8), (3000, 2)))
    start = np.array([[1, 0.28], [0, 1]]) @ np.linalg.inv(mixing)
    assert matched_sir_db(fit_labica(samples, start=start).unmixing @ mixing).min() > 80


def streamed(monkeypatch, samples):
    """Each second's route and unmixing, at 250 Hz."""
    separator, routes, unmixings = Separator(samples.shape[1], 250, solver="labica"), [], []
    monkeypatch.setattr(
        "streamica.engine.separator.solve", lambda snapshot: routes.append(snapshot.route) or solve(snapshot)
    )
    for second in np.split(samples, len(samples) // 250):
        separator.push(second)
        unmixings.append(separator.model.unmixing)
    return routes, unmixings


@pytest.mark.parametrize("snr_db", [np.inf, 50, 30])
def test_tracked_refits_separate_as_well_as_fits_of_the_window(monkeypatch, snr_db):
    samples, mixing = problem(12, count=10, length=17_500, snr_db=snr_db)
    routes, unmixings = streamed(monkeypatch, samples)
    assert routes[30:].count("bounds") >= 35
    gains = [
        matched_sir_db(unmixings[end - 1] @ mixing)
        - matched_sir_db(fit_labica(samples[250 * end - 5000 : 250 * end]).unmixing @ mixing)
        for end in range(30, 71, 5)
    ]
    assert np.mean(gains, axis=0).min() > -3
    assert np.mean(gains) > -0.5


def test_tracked_refits_bring_the_rows_nearer_as_the_window_grows(monkeypatch):
    samples, mixing = mixed(np.random.default_rng(13).uniform(size=(3750, 16)))
    routes, unmixings = streamed(monkeypatch, samples)
    last_full = len(routes) - 1 - routes[::-1].index("samples")
    assert sir_db(unmixings[-1] @ mixing) > sir_db(unmixings[last_full] @ mixing) + 2


def test_a_change_too_slight_to_be_told_still_brings_a_full_solve(monkeypatch):
    sources = np.random.default_rng(14).uniform(-1, 1, (10_000, 6))
    assert "samples" not in streamed(monkeypatch, mixed(sources)[0])[0][34:]
    sources[8500:, 0] += 0.1 * sources[8500:, 1]
    assert "samples" in streamed(monkeypatch, mixed(sources)[0])[0][34:]


def test_the_foetal_heart_is_told_from_the_mothers(data):
    samples = np.loadtxt(data / "ecg" / "daisy_foetal.dat")[:, 1:]
    fit = fit_labica(samples)
    beats = [heartbeat(source, 250) for source in fit.unmixing @ samples.T]
    assert any(abs(rate - 134) < 3 and regularity > 0.75 for rate, regularity in beats)
    assert any(abs(rate - 80) < 3 and regularity > 0.4 for rate, regularity in beats)
    assert all(heartbeat(channel, 250)[0] < 100 for channel in samples.T)


def test_paper_mode_scores_like_the_transcription_of_figure_4():
    ours, literal = [], []
    for seed in range(6):
        samples, mixing = problem(seed, count=10, length=2000)
        ours.append(sir_db(fit_labica(samples, refine=False).unmixing @ mixing))
        literal.append(sir_db(figure4(samples, np.random.default_rng(0)) @ mixing))
    assert np.mean(ours) > 30
    assert np.mean(ours) == pytest.approx(np.mean(literal), abs=10)


def test_paper_mode_keeps_rows_15_degrees_apart_but_not_orthogonal():
    samples, _ = problem(9, count=16, length=2000)
    cosines = np.abs(np.corrcoef(fit_labica(samples, refine=False).unmixing @ samples.T) - np.eye(16))
    assert 0.01 < cosines.max() < np.cos(np.pi / 12)


def test_paper_mode_appends_what_cannot_be_whitened_and_the_default_drops_it():
    samples, _ = problem(10, count=4)
    samples = np.column_stack([samples, samples[:, 0] - samples[:, 1]])
    fit = fit_labica(samples, refine=False)
    spread = ((samples - fit.mean) @ fit.unmixing.T).std(axis=0)
    assert spread[:4] == pytest.approx(1)
    assert fit.unmixing[4] / fit.unmixing[4, 0] == pytest.approx([1, -1, 0, 0, -1], abs=1e-9)
    assert fit.quality_db[4] == 0
    assert fit_labica(samples).unmixing.shape == (4, 5)


@pytest.mark.parametrize(("refine", "least_db"), [(False, 25), (True, 40)])
def test_support_width_separates_two_sided_sources(refine, least_db):
    samples, mixing = mixed(np.random.default_rng(11).uniform(size=(5000, 5)))
    fit = fit_labica(samples, refine=refine, contrast="support")
    assert matched_sir_db(fit.unmixing @ mixing).min() > least_db


def test_the_papers_rule_for_q():
    assert (paper_q(250), paper_q(5000)) == (20, 100)


@pytest.mark.parametrize("arguments", [{"q": 0}, {"q": 51}, {"q": 2.5}, {"contrast": "sica"}], ids=str)
def test_bad_arguments_are_quoted(arguments):
    with pytest.raises(InputError, match=repr(*arguments.values())):
        fit_labica(problem(0, count=2, length=100)[0], **arguments)
