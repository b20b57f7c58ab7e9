"""Sources that differ in spectrum or loudness, live and in batch."""

import numpy as np
import pytest

from benchmarks import _signals as signals
from benchmarks._signals import batch_sinr_db, streamed
from streamica import JacobiICA, Separator
from streamica.engine.window.moments import SlidingMoments
from streamica.ica.jacobi import rotation


def batch_db(mixture, **settings):
    return batch_sinr_db(
        mixture, JacobiICA(**settings).fit(mixture.samples[: mixture.split]).components_
    ).mean()


@pytest.mark.parametrize(("refine", "least_db"), [(True, 19), (False, 16)])
def test_different_peoples_eeg_comes_apart(data, refine, least_db):
    mixture = signals.people(0)
    assert streamed(mixture, refine=refine).sinr_db.mean() > least_db
    assert batch_db(mixture, refine=refine) > least_db - 1


@pytest.mark.parametrize(
    ("make", "least_db"),
    [
        (signals.structure, 32),
        (signals.machine, 26),
        (lambda seed: signals.talkers(seed, 16_000), 45),
        (signals.counts, 8),
        (signals.logger, 26),
        (signals.one_spectrum, 37),
        (signals.muscles, 34),
        (lambda seed: signals.wide(seed, 90), 21),
    ],
)
def test_each_kind_of_source_is_separated_under_lasting_ids(make, least_db):
    mixture = make(0)
    live = streamed(mixture)
    assert live.sinr_db.mean() > least_db
    assert live.ids == mixture.sources.shape[1]
    assert (live.separator.model.state == "good") == (least_db > 10)
    assert batch_db(mixture) > least_db


@pytest.mark.parametrize("refine", [True, False])
def test_with_m_switched_off_separation_falls(data, monkeypatch, refine):
    """Given time, the likelihood makes up for a lost rotation, so the first model is scored."""
    mixture = signals.people(0)

    def score():
        separator = Separator(16, 8000, refine=refine, highpass_hz=0)
        separator.push(mixture.samples[:8000])
        return batch_sinr_db(mixture, separator.model.unmixing).mean()

    with_m, sums = score(), SlidingMoments.sums

    def emptied(*arguments):
        moments = sums(*arguments)
        moments.of_samples[...] = 0
        if moments.of_cells:
            moments.of_cells.values[...] = 0
        return moments

    monkeypatch.setattr(SlidingMoments, "sums", emptied)
    assert score() < with_m - 5


def test_a_default_stream_runs_ijo_on_both_sliding_matrices(monkeypatch):
    calls, ijo = [], rotation.ijo
    monkeypatch.setattr(
        rotation, "ijo", lambda matrix, cells, *rest: calls.append(cells.shape) or ijo(matrix, cells, *rest)
    )
    Separator(6, 200).push(signals.structure(0, seconds=40).samples)
    assert calls[-1] == (6, 6, 21)  # the factor of M, which has a row for each of the 21 pairs


def test_missing_samples_do_not_blur_the_spectra():
    mixture = signals.structure(0, seconds=150)
    mixture.samples[: mixture.split][np.random.default_rng(0).random(mixture.split) < 0.1] = np.nan
    assert streamed(mixture).sinr_db.mean() > 31


def test_a_source_that_rests_for_many_windows_keeps_its_filter_and_id():
    mixture = signals.machine(0, seconds=120, stop_s=(15, 80))
    live = streamed(mixture, window_s=12)
    assert sorted(live.separator.model.ids) == [0, 1, 2, 3]
    assert "change" not in {event.kind for event in live.events}
    assert live.sinr_db.mean() > 22


def test_the_gain_of_a_source_does_not_follow_its_loudness():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(6000, 3)) * np.where(np.arange(6000) < 4000, 1, 1.5)[:, None]
    separator = Separator(3, 100, window_s=60)
    separator.push(sources[:4000])
    before = np.abs(separator.model.unmixing).max(axis=1)
    separator.push(sources[4000:])
    np.testing.assert_allclose(np.abs(separator.model.unmixing).max(axis=1), before, rtol=0.015)


def test_delayed_paths_claim_nothing_and_are_told():
    live = streamed(signals.talkers(0, 16_000, delay=4))
    assert live.claimed_db.max() < 10
    assert [event.kind for event in live.events].count("not_instantaneous") == 1


@pytest.mark.parametrize("settings", [{}, {"refine": False}, {"solver": "labica"}, {"highpass_hz": 0}])
@pytest.mark.parametrize("memory", [0, 0.9, 1])
def test_gaussian_noise_or_drift_is_never_good(settings, memory):
    from scipy.signal import lfilter

    rng, separator = np.random.default_rng(0), Separator(6, 100, **settings)
    samples = lfilter([1], [1, -memory], rng.normal(size=(8000, 6)), axis=0) @ rng.normal(size=(6, 6))
    assert not [event for event in separator.push(samples).events if event.message.endswith("good")]


def test_counters_and_triggers_are_not_separated():
    samples = signals.structure(0, floors=4, seconds=30).samples
    index = np.arange(len(samples))
    samples = np.column_stack([index % 256, samples, 3 * (index % 500 == 0)])
    separator = Separator(["Counter", *"abcd", "Trigger"], 200, remove=[0])
    out = separator.push(samples)
    assert len(separator.model.ids) == 4
    np.testing.assert_array_equal(out.cleaned[:, [0, 5]], samples[:, [0, 5]])
    assert "channel_lost" not in {event.kind for event in out.events}


def test_tracking_stays_steady_through_a_long_run_of_many_real_channels(data):
    """Most pairs are barely determined, and the outputs are correlated, so plain Newton steps would ring."""
    samples, separator = signals.read_eeg(data / "eeg" / "S001R03.edf")[0][:19_200], Separator(64, 160)
    separator.push(samples)
    steps = []
    for second in np.split(samples[::-1], 120):
        before = separator.model
        separator.push(second)
        steps.append(np.abs(separator.model.unmixing @ before.mixing - np.eye(64)).max())
    assert np.median(steps) < 0.05
    assert np.linalg.eigvalsh(np.corrcoef(separator.model.unmixing @ samples.T))[0] > 0.2
