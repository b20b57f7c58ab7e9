"""Freezing, bad channels, and starting from a saved model."""

import numpy as np
import pytest

from streamica import Separator, load_model, save_model, simulate
from streamica.engine.batch import fit_recording
from streamica.errors import InputError
from streamica.ica.scores import sir_db
from streamica.records import Block, StreamInfo
from streamica.settings import Settings

RATE = 250
NAMES = [f"s{number}" for number in range(8)]
MIXING = simulate.mixing(8, np.random.default_rng(0), condition=3)


def mixture(seconds, seed, sources=8):
    return (
        simulate.sources(["laplace"] * sources, seconds * RATE, np.random.default_rng(seed))
        @ MIXING.T[:sources]
    )


def calibrated(sources=8, **settings):
    separator = Separator(NAMES, RATE, units=["uV"] * 8, **settings)
    separator.push(mixture(40, 0, sources))
    return separator


def told(events, kind):
    return [event.channels for event in events if event.kind == kind]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "monday.model"
    save_model(calibrated(remove=[2]), str(path))
    return load_model(str(path))


def test_a_frozen_model_stays_and_learning_resumes():
    separator = calibrated()
    model = separator.model
    separator.freeze()
    assert separator.push(mixture(150, 1)).events == []
    assert separator.model is model
    separator.unfreeze()
    separator.push(mixture(5, 2))
    assert separator.model.ids == model.ids
    assert sir_db(separator.model.unmixing @ MIXING) > sir_db(model.unmixing @ MIXING) + 2


def test_a_frozen_model_is_stale_while_a_channel_is_lost():
    separator, samples = calibrated(), mixture(20, 1)
    model, samples[: 5 * RATE, 6] = separator.model, 0
    separator.freeze()
    assert told(separator.push(samples[: 5 * RATE]).events, "channel_lost") == [("s6",)]
    assert (separator.model.state, separator.model.channel_status[6]) == ("stale", "flat")
    separator.push(samples[5 * RATE :])
    assert (separator.model.state, set(separator.model.channel_status)) == ("good", {"ok"})
    np.testing.assert_array_equal(separator.model.unmixing, model.unmixing)


def test_a_saved_model_cleans_from_the_first_sample_in_any_order_and_units(saved):
    samples, order = mixture(3, 1), [5, 2, 7, 0, 1, 6, 4, 3]
    wanted = Separator(NAMES, RATE, units=["uV"] * 8, model=saved, frozen=True).push(samples)
    np.testing.assert_allclose(wanted.sources, (samples - saved.mean) @ saved.unmixing.T, atol=1e-9)
    assert abs((wanted.cleaned[:25] @ saved.unmixing[2]).std()) < 0.2
    names = ["counter", *(NAMES[i].upper() for i in order)]
    separator = Separator(names, RATE, units=["", *["mV"] * 8], model=saved, frozen=True)
    got = separator.push(np.c_[np.arange(len(samples)), samples[:, order] / 1000])
    np.testing.assert_allclose(got.sources, wanted.sources, atol=1e-9)
    np.testing.assert_allclose(got.cleaned[:, 1:] * 1000, wanted.cleaned[:, order], atol=1e-9)
    assert [event.kind for event in got.events] == ["removing"]
    np.testing.assert_array_equal(
        Separator(NAMES, RATE, model=saved, remove=[]).push(samples).cleaned, samples
    )


@pytest.mark.parametrize("rate", [RATE, 2 * RATE])
def test_learning_goes_on_from_a_saved_model_with_no_dip(saved, rate):
    separator, before = Separator(NAMES[::-1], rate, model=saved), sir_db(saved.unmixing @ MIXING)
    for second in mixture(20, 1)[:, ::-1].reshape(20, RATE, 8):
        separator.push(second)
        assert sir_db(separator.model.unmixing @ MIXING[::-1]) > before - (2 if rate == RATE else 14)
    assert separator.model.ids == saved.ids
    assert not np.allclose(separator.model.unmixing[:, ::-1], saved.unmixing)


@pytest.mark.parametrize("frozen", [True, False])
def test_missing_channels_are_bridged_and_named(frozen):
    model, samples = calibrated(sources=5).model, mixture(10, 1, sources=5)
    output = Separator(NAMES[2:], RATE, model=model, frozen=frozen).push(samples[:, 2:])
    assert told(output.events, "bridged") == [("s0", "s1")]
    assert (output.sources - (samples - model.mean) @ model.unmixing.T).std() < (1e-6 if frozen else 0.2)


def test_bridging_lowers_the_quality_that_is_claimed(saved):
    model = Separator(NAMES[1:], RATE, model=saved, frozen=True).model
    gains = model.unmixing @ MIXING[1:]
    true_db = 10 * np.log10((gains**2).max(axis=1) / ((gains**2).sum(axis=1) - (gains**2).max(axis=1)))
    assert np.median(abs(model.quality_db - true_db)) < 3


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        ([*NAMES[3:], "x"], {}, "lacks 3 of the model's 8 .*'s0', 's1', 's2'.* has 'x'"),
        (NAMES, {"units": ["T"] * 8}, "in uV, but it now comes in T"),
        (NAMES, {"bads": ["s9"]}, "no channel 's9'"),
        (NAMES, {"bads": NAMES}, "nothing to separate"),
        (NAMES, {"model": None, "frozen": True}, "needs a model"),
        (NAMES, {"model": "monday.model"}, "load_model"),
    ],
)
def test_what_cannot_work_is_refused(saved, names, settings, message):
    with pytest.raises(InputError, match=message):
        Separator(names, RATE, **{"model": saved} | settings)


def test_saving_needs_a_model_and_spares_other_files(tmp_path):
    with pytest.raises(InputError, match="no model"):
        save_model(Separator(3, RATE), tmp_path / "a.model")
    (tmp_path / "notes.csv").write_text("1,2")
    with pytest.raises(InputError, match="not a model"):
        save_model(calibrated(), tmp_path / "notes.csv")
    assert (tmp_path / "notes.csv").read_text() == "1,2"


def test_a_bad_channel_has_no_bearing_on_the_model():
    models, samples = [], mixture(20, 0, sources=7)
    for junk in (np.nan, 1e4 * np.random.default_rng(0).standard_cauchy(len(samples))):
        samples[:, 3] = junk
        separator = Separator(NAMES, RATE, bads=["S3"])
        output = separator.push(samples)
        assert {event.kind for event in output.events} == {"state"}
        assert np.isfinite(output.sources[-1]).all() and separator.model.channel_status[3] == "bad"
        models.append(separator.model)
    np.testing.assert_array_equal(models[0].unmixing, models[1].unmixing)
    assert sir_db(models[0].unmixing @ MIXING[:, :7]) > 22
    whole = fit_recording(StreamInfo(tuple(NAMES), RATE), Settings(bads=["s3"]), [Block(0, samples)]).model
    assert not whole.unmixing[:, 3].any() and sir_db(whole.unmixing @ MIXING[:, :7]) > 22


@pytest.mark.parametrize("frozen", [True, False])
def test_bads_change_while_running(frozen):
    separator = calibrated(sources=7)
    if frozen:
        separator.freeze()
    with pytest.raises(InputError):
        separator.set_bads(["nowhere"])
    for seed, (bads, status) in enumerate([(["s1"], "bad"), ([], "ok")], 1):
        separator.set_bads(bads)
        assert not told(separator.push(mixture(9, seed, sources=7)).events, "change")
        assert separator.model.channel_status[1] == status
        assert separator.model.unmixing[:, 1].any() == (not bads)
        assert sir_db(separator.model.unmixing @ MIXING[:, :7]) > 25


@pytest.mark.parametrize("first", [0, 5 * RATE])
def test_a_frozen_model_tells_a_swap_once_and_fits_again_when_that_is_undone(saved, first):
    separator, samples = Separator(NAMES, RATE, model=saved, frozen=True), mixture(70, 1)
    samples[first : 60 * RATE, [1, 6]] = samples[first : 60 * RATE, [6, 1]]
    assert told(separator.push(samples[: 60 * RATE]).events, "change") == [("s1", "s6")]
    assert separator.model.state == "stale"
    assert not told(separator.push(samples[60 * RATE :]).events, "change")
    assert separator.model.state == "good"
    np.testing.assert_array_equal(separator.model.unmixing, saved.unmixing)


def test_unfreezing_after_a_change_learns_the_new_mixing(saved):
    separator = Separator(NAMES, RATE, model=saved, frozen=True)
    assert told(separator.push(mixture(30, 1)[:, ::-1]).events, "change") == [()]
    separator.unfreeze()
    assert not told(separator.push(mixture(3, 2)[:, ::-1]).events, "change")
    assert sir_db(separator.model.unmixing @ MIXING[::-1]) > 25


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_units_that_differ_and_are_not_stated_are_told(saved, factor):
    events = Separator(NAMES, RATE, model=saved, frozen=True).push(factor * mixture(2, 1)).events
    assert any("times the model's" in event.message for event in events)
