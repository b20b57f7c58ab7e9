import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamica import LABICA, JacobiICA, simulate
from streamica.errors import InputError
from streamica.ica.scores import matched_sir_db

RNG = np.random.default_rng(0)
SOURCES = simulate.sources(["uniform", "uniform", "exponential", "laplace"], 5000, RNG)
MIXING = simulate.mixing(4, RNG)
SAMPLES = SOURCES @ MIXING.T + 10
SAMPLES.flags.writeable = False


@pytest.fixture(params=["JacobiICA", "LABICA"])
def ica(request):
    return JacobiICA() if request.param == "JacobiICA" else LABICA(random_state=0)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([JacobiICA(), JacobiICA(robust=False, refine=False), LABICA(), LABICA(refine=False)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_separates_and_puts_back_together(ica, dtype):
    sources = ica.fit_transform(SAMPLES.astype(dtype))
    assert matched_sir_db(ica.components_ @ MIXING).min() > 25
    assert sources.std(axis=0) == pytest.approx(1, abs=1e-3)
    restored = ica.inverse_transform(sources)
    assert sources.dtype == restored.dtype == dtype
    np.testing.assert_allclose(restored, SAMPLES, atol=1e3 * np.finfo(dtype).eps)
    assert ica.converged_
    assert ica.quality_db_.min() > 20


def test_data_frames_keep_their_index_and_names(ica):
    frame = pd.DataFrame(SAMPLES, columns=list("abcd"), index=np.arange(5000) / 250)
    sources = ica.set_output(transform="pandas").fit_transform(frame)
    assert list(sources.columns) == [f"{type(ica).__name__.lower()}{index}" for index in range(4)]
    assert sources.index.equals(frame.index)
    np.testing.assert_allclose(ica.inverse_transform(sources), SAMPLES)
    with pytest.raises(ValueError, match="feature names"):
        ica.transform(frame[list("badc")])


def test_a_pipeline_learns_what_only_one_source_tells(ica):
    pipeline = make_pipeline(ica, FunctionTransformer(np.abs), LogisticRegression())
    assert cross_val_score(pipeline, SAMPLES, np.abs(SOURCES[:, 0]) > 0.9, cv=2).min() > 0.97


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_flat_and_duplicated_channels_reduce_the_rank(ica, dtype):
    samples = np.column_stack([SAMPLES, SAMPLES[:, 0] - SAMPLES[:, 1], np.full(5000, 3.0)]).astype(dtype)
    assert ica.fit(samples).components_.shape == ica.mixing_.T.shape == (4, 6)
    np.testing.assert_allclose(ica.inverse_transform(ica.transform(samples)), samples, atol=1e-3)
    with pytest.warns(UserWarning, match="rank 4, so n_components=5 gives 4"):
        ica.set_params(n_components=5).fit(samples)


def test_fewer_components_leave_out_the_weakest_directions(ica):
    rng = np.random.default_rng(1)
    mixing = rng.normal(size=(9, 4))
    ica.set_params(n_components=4).fit(SOURCES @ mixing.T + 1e-3 * rng.normal(size=(5000, 9)))
    assert matched_sir_db(ica.components_ @ mixing).min() > 25


@pytest.mark.parametrize(
    "estimator",
    [
        JacobiICA(max_iter=1, max_sweeps=1),
        JacobiICA(refine=False, max_sweeps=1),
        LABICA(max_iter=1, random_state=0),
        LABICA(refine=False, max_iter=1, random_state=0),
    ],
    ids=str,
)
def test_stopping_short_is_reported_with_numbers(estimator):
    with pytest.warns(
        ConvergenceWarning, match=r"did not converge in \d+ iterations: the last update was \d"
    ):
        estimator.fit(SAMPLES)
    assert not estimator.converged_


def test_gaussian_data_do_not_pass_in_silence(ica):
    with pytest.warns(ConvergenceWarning, match=r"\d"):
        ica.fit(np.random.default_rng(2).normal(size=(3000, 5)))
    assert ica.quality_db_.max() < 5


@pytest.mark.parametrize("shape", [(2, 3), (5, 20), (30, 1)])
def test_tiny_data_give_finite_results(ica, shape):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        sources = ica.fit_transform(np.random.default_rng(3).uniform(size=shape))
    assert sources.shape[1] == min(shape[0] - 1, shape[1])
    assert np.isfinite(sources).all()


def test_explicit_weights_equal_the_named_contrast():
    named, explicit = (JacobiICA(contrast=c, refine=False).fit(SAMPLES) for c in ("massfoc", ("gamma", 0.5)))
    np.testing.assert_array_equal(named.components_, explicit.components_)


@pytest.mark.parametrize(
    "state", [lambda: 5, lambda: np.random.RandomState(5), lambda: np.random.default_rng(5)]
)
def test_a_seed_repeats_the_fit(state):
    first, second = (LABICA(random_state=state()).fit(SAMPLES).components_ for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    "setting",
    [{"n_components": 0}, {"n_components": 0.9}, {"refine": "no"}, {"max_iter": -1}, {"contrast": "x"}],
)
def test_bad_settings_are_quoted(ica, setting):
    with pytest.raises(InputError, match=repr(*setting.values())):
        ica.set_params(**setting).fit(SAMPLES)


def test_sources_of_the_wrong_width_are_refused(ica):
    with pytest.raises(InputError, match="3 columns, but there are 4 components"):
        ica.fit(SAMPLES).inverse_transform(SOURCES[:, :3])


def test_masked_values_are_missing_and_not_used(ica):
    with pytest.raises(ValueError, match="NaN"):
        ica.fit(np.ma.masked_greater(SAMPLES, 13))
