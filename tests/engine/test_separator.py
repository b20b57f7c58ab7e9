import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from streamica import Separator, simulate
from streamica.engine.learner import Learner
from streamica.engine.memory import learner_bytes
from streamica.engine.refit.solver import solve
from streamica.errors import InputError
from streamica.ica.scores import matched_sir_db, sir_db
from streamica.records import Block, StreamInfo
from streamica.settings import Settings


def mixture(count, seconds, family="laplace", condition=None, seed=0):
    rng = np.random.default_rng(seed)
    mixing = simulate.mixing(count, rng, condition)
    return simulate.sources([family] * count, seconds * 250, rng) @ mixing.T, mixing


def models(separator, samples):
    for first in range(0, len(samples), 250):
        separator.push(samples[first : first + 250])
        yield separator.model


def test_ill_conditioned_offset_mixture_with_a_spike_separates():
    samples, mixing = mixture(12, 60, condition=1e5)
    samples += 1000 * samples.std()
    samples[5000, 4] = 1e7
    separator = Separator(12, 250)
    separator.push(samples)
    assert matched_sir_db(separator.model.unmixing @ mixing).min() > 22


@pytest.mark.parametrize(
    ("count", "family", "options", "route", "least_db"),
    [
        (8, "laplace", {"refine": False, "contrast": "massfoc"}, "moments", 23),
        (40, "laplace", {}, "likelihood", 24),
        (80, "laplace", {"refine": False, "refit_s": 20}, "samples", 16),
        (8, "uniform", {"solver": "labica"}, "bounds", 40),
        (8, "laplace", {"window_s": 10, "refit_s": 0.1}, "likelihood", 22),
    ],
)
def test_every_route_through_the_solver_separates(monkeypatch, count, family, options, route, least_db):
    routes = []
    monkeypatch.setattr(
        "streamica.engine.separator.solve", lambda snapshot: routes.append(snapshot.route) or solve(snapshot)
    )
    samples, mixing = mixture(count, 60, family)
    separator = Separator(count, 250, **options)
    routes.clear()  # of the kernels' warm-up
    separator.push(samples)
    assert routes[0] == "samples" and routes.count(route) > 0.7 * len(routes)
    assert sir_db(separator.model.unmixing @ mixing) > least_db
    assert separator.model.state == "good"


def test_a_young_window_is_refitted_early_however_slow_the_schedule():
    samples, mixing = mixture(4, 70)
    separator = Separator(4, 250, refit_s=600)
    separator.push(samples)
    assert (separator.model.version, separator.model.window_samples) == (7, 64 * 250)
    assert sir_db(separator.model.unmixing @ mixing) > 30


def test_a_models_arrays_cannot_be_changed():
    separator = Separator(3, 250)
    separator.push(mixture(3, 2)[0])
    for name in ("mean", "unmixing", "mixing", "quality_db"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(separator.model, name)[...] = 0


def test_a_frames_columns_are_matched_by_name_and_a_mask_is_missing_data():
    samples, plain, given = mixture(3, 8)[0], Separator(list("abc"), 250), Separator(list("abc"), 250)
    plain.push(samples)
    given.push(pd.DataFrame(samples, columns=list("abc"))[list("cab")])
    np.testing.assert_array_equal(given.model.unmixing, plain.model.unmixing)
    assert np.isnan(given.push(np.ma.masked_greater(samples[:50], 0)).cleaned[samples[:50] > 0]).all()


@pytest.mark.parametrize(
    ("channels", "options"), [(6, {}), (20, {}), (40, {"refine": False}), (64, {"window_s": 20})]
)
def test_a_learner_holds_no_more_than_the_daemon_admits_it_for(channels, options):
    samples = simulate.eeg(channels, 100, 140, np.random.default_rng(0))[1]
    separator = Separator(channels, 100, **options)
    tracemalloc.start()
    separator = Separator(channels, 100, **options)
    separator.push(samples)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < learner_bytes(separator.info, Settings(**options)) < 4 * held


@pytest.mark.parametrize("size", [1, 37, 250, 4096])
def test_block_size_changes_nothing(size):
    samples, _ = mixture(5, 20)
    samples[1000:1010, 1] = np.nan
    whole, pieces = Separator(5, 250, remove=[1]), Separator(5, 250, remove=[1])
    expected = whole.push(samples)
    outputs = [pieces.push(samples[first : first + size]) for first in range(0, len(samples), size)]
    np.testing.assert_array_equal(pieces.model.unmixing, whole.model.unmixing)
    np.testing.assert_allclose(np.concatenate([out.cleaned for out in outputs]), expected.cleaned, atol=1e-9)
    sources = np.concatenate([out.sources for out in outputs if out.sources is not None])
    np.testing.assert_allclose(sources, expected.sources[-len(sources) :], atol=1e-9)
    assert [event for out in outputs for event in out.events] == expected.events


@pytest.mark.parametrize("options", [{}, {"refine": False}, {"solver": "labica"}])
def test_components_keep_their_id_sign_and_scale(options):
    samples, mixing = mixture(8, 90, "uniform")
    first, *later = list(models(Separator(8, 250, window_s=20, **options), samples))[10:]
    for model in later:
        assert model.ids == first.ids
        np.testing.assert_allclose(model.unmixing @ mixing, first.unmixing @ mixing, atol=0.12)
    assert [model.version for model in later] == list(range(12, 91))


def test_sources_follow_the_model_and_cleaned_is_the_input():
    samples, _ = mixture(4, 10)
    separator = Separator(["a", "b", "c", "d"], 250)
    assert separator.push(samples[:100]).sources is None
    separator.push(samples[100:2300])
    out, model = separator.push(samples[2300:2400]), separator.model
    np.testing.assert_allclose(out.sources, (samples[2300:2400] - model.mean) @ model.unmixing.T, atol=1e-9)
    np.testing.assert_allclose(model.unmixing @ model.mixing, np.eye(4), atol=1e-9)
    np.testing.assert_array_equal(out.cleaned, samples[2300:2400])
    assert not np.shares_memory(out.cleaned, samples)


def test_gaussian_or_short_data_never_looks_like_success():
    states = {model.state for model in models(Separator(8, 250, window_s=30), mixture(8, 90, "gaussian")[0])}
    assert states == {"warming_up", "undetermined"}
    assert next(models(Separator(20, 250), mixture(20, 1)[0])).state == "warming_up"


def test_memory_does_not_grow_with_the_stream():
    samples, separator = mixture(8, 100)[0], Separator(8, 250, window_s=20)
    held = []
    tracemalloc.start()
    for _ in range(4):
        separator.push(samples)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[1] < 20_000


def test_the_callers_blas_threads_are_left_as_they_were():
    separator = Separator(4, 250)
    with threadpool_limits(2):
        separator.push(mixture(4, 3)[0])
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {2}


def learn(learner, samples):
    for block in Block(0, samples).split(250):
        learner.push(block)
        if learner.due and (model := solve(learner.snapshot()).model):
            learner.adopt(model)
            yield model


@pytest.mark.parametrize("refine", [True, False])
def test_a_restart_resumes_from_the_model_without_a_dip(refine):
    samples, mixing = mixture(8, 120)
    info, options = StreamInfo(tuple("abcdefgh"), 250.0), Settings(refine=refine)
    *_, before = learn(Learner(info, options), samples[:15_000])
    after = list(learn(Learner(info, options, before), samples[15_000:]))
    assert after[0].version == before.version + 1
    assert {model.ids for model in after} == {before.ids}
    assert min(sir_db(model.unmixing @ mixing) for model in after) > (30 if refine else 12)
    assert after[-1].state == "good"


def test_a_mixing_that_changed_during_a_restart_is_noticed():
    (first, _), (second, mixing) = mixture(8, 60), mixture(8, 10, seed=1)
    info = StreamInfo(tuple("abcdefgh"), 250.0)
    *_, before = learn(Learner(info, Settings()), first)
    *_, after = learn(Learner(info, Settings(), before), second)
    assert sir_db(after.unmixing @ mixing) > 18


def test_a_failed_solve_keeps_the_last_model():
    learner = Learner(StreamInfo(tuple("abcd"), 250.0), Settings())
    *_, good = learn(learner, mixture(4, 20)[0])
    snapshot = learner.snapshot()
    solution = solve(replace(snapshot, window=replace(snapshot.window, covariance=np.full((4, 4), np.nan))))
    assert solution.events[0].kind == "solve_failed"
    assert solution.model.state == "stale"
    np.testing.assert_array_equal(solution.model.unmixing, good.unmixing)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Separator(4, 250).push(np.zeros((4, 100))), r"\(samples, 4\).*Transpose"),
        (lambda: Separator(4, 250).push(np.zeros((9, 4), complex)), "real numbers"),
        (lambda: Separator(4, 250).push(np.zeros((9, 4)), start=2.5), "start"),
        (lambda: Separator(4, 250, refit_s=1e308), "refit_s"),
        (lambda: Separator(0, 250), "count from 1"),
        (lambda: Separator(4, -1), "sample rate"),
        (lambda: Separator(4, 250, solver="fast"), "jacobi"),
        (lambda: Separator(4, 250, windows_s=3), "Did you mean 'window_s'"),
        (lambda: Separator(64, 250, window_s=1), "too few"),
        (lambda: Separator(64, 250, window_s=1e9), "limit"),
        (lambda: Separator(4, 100, notch_hz=60), "half the rate"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


DAMAGE = st.tuples(
    st.sampled_from([np.nan, np.inf, 0.0, 1e7, 1e300, "copy", "scale", "shrink", "gap", "remix"]),
    st.integers(0, 2999),
    st.sampled_from([1, 30, 400, 3000]),
    st.sampled_from([slice(1), slice(1, None), slice(None)]),
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(
    count=st.sampled_from([1, 2, 3, 6]),
    options=st.sampled_from([{}, {"refine": False}, {"window_s": 1}, {"refit_s": 0.2}, {"solver": "labica"}]),
    damage=st.lists(DAMAGE, min_size=1, max_size=4),
)
def test_no_damage_crashes_it_or_gives_a_model_that_is_not_finite(count, options, damage):
    samples, arrives = mixture(count, 12)[0], np.ones(3000, bool)
    for kind, first, length, channels in damage:
        part = samples[first : first + length]
        with np.errstate(all="ignore"):
            match kind:
                case "gap":
                    arrives[first : first + length] = False
                case "copy":
                    part[:, channels] = part[:, :1]
                case "scale" | "shrink":
                    part[:, channels] *= 1e9 if kind == "scale" else 1e-9
                case "remix":
                    part[:] = part[:, ::-1].cumsum(axis=1)
                case _:
                    part[:, channels] = kind
    separator = Separator(count, 100, **options)
    for first in np.flatnonzero(arrives[::20]) * 20:
        out = separator.push(samples[first : first + 20], start=int(first))
        np.testing.assert_array_equal(out.cleaned, samples[first : first + 20])
        if model := separator.model:
            assert np.isfinite(model.unmixing).all() and np.isfinite(model.mean).all()
