"""What holds for any input, whatever was learnt."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from streamica import simulate
from streamica.artefacts.bands import broad_share
from streamica.artefacts.removal import CLASSES
from streamica.engine.demixer import Demixer
from streamica.engine.separator import Separator
from streamica.io import checkpoint
from streamica.montage import positions
from streamica.records import Model, StreamInfo

RATE = 250
NAMES, _BLINKING, _MIXING = simulate.eeg(12, RATE, 60, np.random.default_rng(0))
INFO = StreamInfo(NAMES, RATE)
SPOILT = 0.3 * _BLINKING + sum(
    simulate.artefact(kind, positions(NAMES), RATE, 60 * RATE, np.random.default_rng(1))
    for kind in simulate.ARTEFACTS
)
removals = st.lists(st.sampled_from([*CLASSES, 0, 1, 2]), min_size=1, max_size=5, unique=True)
starts, channels = st.integers(0, 50 * RATE), st.integers(0, 11)
quick = settings(max_examples=25)


@pytest.fixture(scope="module")
def model():
    separator = Separator(NAMES, RATE, remove="all", refit_s=2)
    separator.push(SPOILT)
    state = separator.model.artefacts
    assert state.hum and state.blink and state.heartbeat
    return replace(separator.model, labels=(), ids=tuple(range(len(separator.model.ids))))


def cleaned_by(model, remove, samples, cuts=(), info=INFO):
    demixer = Demixer(info, remove)
    demixer.adopt(model)
    return np.concatenate([demixer.apply(block)[1] for block in np.split(samples, sorted(cuts))])


def broad_power(samples, spread):
    share = broad_share(RATE)
    return np.sum(
        (signal.lfilter([1, -1], [1, share - 1], samples - samples[0], axis=0) / spread) ** 2, axis=1
    )


@quick
@given(removals, starts, channels, st.floats(1, 300), st.integers(0, 9))
def test_cleaning_never_amplifies_even_with_absurd_filters(model, remove, start, channel, pop, seed):
    rng, state = np.random.default_rng(seed), model.artefacts
    wild = replace(state.blink, filters=state.blink.filters * rng.normal(size=12) * 100)
    absurd = replace(
        model, unmixing=model.unmixing * rng.normal(size=12) * 1e3, artefacts=replace(state, blink=wild)
    )
    samples = SPOILT[start : start + 6 * RATE].copy()
    samples[2 * RATE :, channel] += pop * np.exp(-np.arange(4 * RATE) / 50)
    cleaned = cleaned_by(absurd, remove, samples)
    before, after = (broad_power(each, state.background.spread)[RATE:] for each in (samples, cleaned))
    seconds = [np.convolve(each, np.ones(RATE), "valid") for each in (before, after)]
    assert after.sum() < 1.3 * before.sum()
    assert np.all(seconds[1] < 1.3 * seconds[0] + 0.2 * seconds[0].max())


def test_a_pop_is_not_magnified_by_a_component_of_data_without_full_rank():
    rng = np.random.default_rng(0)
    mixing = 10 * np.linalg.qr(rng.normal(size=(12, 12)))[0]
    mixing[:, 11] = mixing[:, 0] + 1e-4 * mixing[:, 11]  # two patterns that differ by rounding alone
    model = Model(
        1, 0, NAMES, tuple(range(12)), np.zeros(12), np.linalg.inv(mixing), mixing, "good", np.zeros(12), 1
    )
    samples = rng.normal(size=(4 * RATE, 12)) @ mixing.T
    samples[2 * RATE : 3 * RATE, 4] += 50
    assert np.abs(50 * model.unmixing[0, 4] * mixing[:, 0]).max() > 5000
    assert np.abs(cleaned_by(model, [0], samples) - samples).max() < 150


@quick
@given(removals, starts, st.lists(st.integers(0, 4 * RATE), max_size=30), channels)
def test_block_size_changes_nothing(model, remove, start, cuts, channel):
    samples = SPOILT[start : start + 4 * RATE].copy()
    samples[300:310, channel], samples[600:, channel] = np.nan, 7
    whole, cut = (cleaned_by(model, remove, samples, each) for each in ((), cuts))
    np.testing.assert_allclose(cut, whole, rtol=0, atol=1e-6)


@quick
@given(removals, starts, st.integers(1, 3 * RATE))
def test_no_sample_depends_on_a_later_one(model, remove, start, now):
    samples = SPOILT[start : start + 4 * RATE]
    other = np.vstack([samples[:now], -3 * samples[now:]])
    np.testing.assert_allclose(
        *(cleaned_by(model, remove, x)[:now] for x in (samples, other)), rtol=0, atol=1e-6
    )


@quick
@given(removals, starts, channels, st.sampled_from([0.0, -187_500.0, np.nan]))
def test_a_dead_channel_stays_as_it_came_and_its_value_reaches_no_other(model, remove, start, channel, value):
    remove = [entry for entry in remove if entry != "channel_noise"]
    samples = SPOILT[start : start + 4 * RATE].copy()
    samples[RATE:, channel] = value
    cleaned = cleaned_by(model, remove, samples)
    np.testing.assert_array_equal(cleaned[RATE + 30 :, channel], samples[RATE + 30 :, channel])
    if value:  # a flat line near the signal takes a tenth of a second to tell from it
        samples[RATE:, channel] = np.inf
        np.testing.assert_array_equal(
            *(np.delete(x, channel, 1) for x in (cleaned, cleaned_by(model, remove, samples)))
        )


@quick
@given(removals, starts, channels)
def test_a_channel_that_the_model_leaves_out_stays_and_affects_no_other(model, remove, start, channel):
    remove = [entry for entry in remove if entry != "channel_noise"]
    model = replace(model, unmixing=model.unmixing * (np.arange(12) != channel))
    samples = SPOILT[start : start + 3 * RATE]
    noise = np.outer(np.random.default_rng(0).normal(size=3 * RATE), 300 * np.eye(12)[channel])
    plain, noisy = (cleaned_by(model, remove, each) for each in (samples, samples + noise))
    np.testing.assert_array_equal(noisy[:, channel], (samples + noise)[:, channel])
    np.testing.assert_array_equal(np.delete(noisy, channel, 1), np.delete(plain, channel, 1))


@pytest.mark.parametrize("dead_from_s", [0, 20])
def test_a_dead_channel_is_repaired_on_request_and_an_event_tells(dead_from_s):
    places, rng = positions(NAMES), np.random.default_rng(0)
    truth = rng.laplace(size=(40 * RATE, 3)) @ np.c_[np.ones(12), places].T + 0.05 * rng.normal(
        size=(40 * RATE, 12)
    )
    samples = truth.copy()
    samples[dead_from_s * RATE :, 4] = -187_500
    output = Separator(NAMES, RATE, remove="channel_noise").push(samples)
    assert (output.cleaned - truth)[25 * RATE :, 4].std() < 0.3 * truth[:, 4].std()
    assert [event.channels for event in output.events if event.kind == "repairing"] == [("C3",)]


def test_what_was_learnt_is_not_subtracted_while_it_is_not_active(model):
    rhythms = np.sin(np.outer(np.arange(10 * RATE), np.linspace(0.2, 0.3, 11)))
    quiet = 0.02 * rhythms @ _MIXING[:, 1:].T
    assert np.array_equal(cleaned_by(model, "all", quiet + model.mean), quiet + model.mean)


def test_each_class_says_how_much_it_altered_or_that_it_matched_nothing(model):
    demixer = Demixer(INFO, ["heart", "line"])
    demixer.adopt(replace(model, artefacts=replace(model.artefacts, heartbeat=None)))
    removed = SPOILT - demixer.apply(SPOILT)[1]
    expected = 10 * np.log10(broad_power(removed, 1).sum() / broad_power(SPOILT, 1).sum())
    assert demixer.altered_db == {"heart": None, "line": pytest.approx(expected, abs=1)}


def test_a_stored_model_cleans_as_it_did(model):
    stored = checkpoint.decode(checkpoint.encode(checkpoint.Checkpoint(INFO, model))).model
    assert np.array_equal(cleaned_by(stored, "all", SPOILT), cleaned_by(model, "all", SPOILT))


def test_a_released_checkpoint_removes_its_blinks_from_the_first_sample():
    stored = checkpoint.decode((Path(__file__).parents[1] / "io/version-1-blinks.checkpoint").read_bytes())
    _, samples, mixing = simulate.eeg(8, 250, 90, np.random.default_rng(0))
    first = samples[: 8 * RATE]
    before, after = (
        np.linalg.solve(mixing, x.T)[0]
        for x in (first, cleaned_by(stored.model, "eye", first, info=stored.info))
    )
    assert np.ptp(after) < 0.3 * np.ptp(before)
