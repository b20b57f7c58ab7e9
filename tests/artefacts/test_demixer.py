from dataclasses import replace

import numpy as np
import pytest

from streamica.engine.demixer import Demixer
from streamica.errors import InputError
from streamica.records import Model, StreamInfo
from streamica.records.artefacts import ArtefactState, Transient

RATE = 200
INFO = StreamInfo(("Fp1", "Fp2", "Cz", "O1", "ECG"), RATE)
OFFSETS = np.array([5e4, -2e4, 300.0, 0.0, 7e3])
MIXING = np.array(
    [[3, 1, 0.5, 0, 0], [3, -1, 0.5, 0.2, 0], [1, 0, 2, 0.5, 0.3], [0.3, 0, 1, 2, 0.4], [0, 0.1, 0, 0, 5]]
)


def model_of(mixing=MIXING, ids=(10, 11, 12, 13, 14)):
    return Model(
        1, 0, INFO.channels, ids, OFFSETS, np.linalg.pinv(mixing), mixing, "good", np.zeros(len(ids)), 1
    )


def with_blink_filter(model):
    """Component 10 blinks, twenty times as high as it is at rest."""
    pattern, weights = 20 * model.mixing[:, 0], model.unmixing[0] / 20
    blink = Transient(pattern[None], 10.0, pattern[None], weights[None], 20.0)
    return replace(model, labels=("eye", "", "", "", ""), artefacts=ArtefactState(blink=blink, covered=(10,)))


def demixer_for(remove, model=None):
    demixer = Demixer(INFO, remove)
    demixer.adopt(model or with_blink_filter(model_of()))
    return demixer


def in_blocks(demixer, samples, size):
    return np.concatenate([demixer.apply(samples[at : at + size])[1] for at in range(0, len(samples), size)])


@pytest.fixture
def sources():
    return np.random.default_rng(0).laplace(size=(40 * RATE, 5)) / np.sqrt(2)


@pytest.fixture
def blinks(sources):
    train = np.zeros(len(sources))
    train[RATE :: 3 * RATE] = 20
    return np.convolve(train, np.hanning(60))[: len(sources)]


@pytest.fixture
def samples(sources):
    return sources @ MIXING.T + OFFSETS


def test_before_a_model_the_input_passes_as_a_copy(samples):
    sources, cleaned = Demixer(INFO, ["eye"]).apply(samples)
    assert sources is None
    assert np.array_equal(cleaned, samples)
    assert not np.shares_memory(cleaned, samples)


def test_with_nothing_to_remove_cleaned_is_the_input_exactly(samples, sources):
    for remove in ([], [99]):
        found, cleaned = demixer_for(remove).apply(samples)
        assert np.allclose(found, sources, atol=1e-9)
        assert np.array_equal(cleaned, samples)
        assert not np.shares_memory(cleaned, samples)


@pytest.mark.parametrize("entry", [14, "14", "IC14", "ic14", np.int64(14), "ECG", "channel:ECG"])
def test_a_component_goes_by_id_or_reference_from_the_first_sample(samples, sources, entry):
    demixer, before = demixer_for([entry]), samples.copy()
    error = demixer.apply(samples)[1] - (samples - np.outer(sources[:, 4], MIXING[:, 4]))
    assert demixer.removed == (14,)
    assert np.abs(error).max() < 0.3 * 5
    assert error[15 * RATE :, 4].std() < 0.05 * 5
    assert np.array_equal(samples, before)


@pytest.mark.parametrize("remove", [[10], ["eye"]])
def test_drift_stays_in_its_own_channel(samples, remove):
    drift = np.outer(np.arange(len(samples)) / RATE, [40, 0, 0, 0, 0])
    plain, drifting = (demixer_for(remove).apply(x)[1] for x in (samples, samples + drift))
    assert np.abs(drifting - drift - plain)[20 * RATE :].max() < 2.5  # of a drift that reaches 1,600


@pytest.mark.parametrize("remove", [[10], ["eye"]])
def test_a_jump_in_one_channel_is_forgotten(samples, remove):
    jump = np.outer(np.arange(len(samples)) > 10 * RATE, [1e5, 0, 0, 0, 0])
    plain, jumped = (demixer_for(remove).apply(x)[1] for x in (samples, samples + jump))
    assert np.sqrt(np.mean((jumped - jump - plain)[13 * RATE :] ** 2)) < 0.2


def test_blinks_go_and_quiet_signal_between_them_is_untouched(sources, blinks):
    sources[:, 0] = np.clip(sources[:, 0], -0.7, 0.7)
    brain = sources @ MIXING.T + OFFSETS
    samples = brain + np.outer(blinks, MIXING[:, 0])
    cleaned = demixer_for(["eye"]).apply(samples)[1]
    during, long_after = blinks > 0, np.convolve(blinks, np.ones(RATE))[: len(blinks)] == 0
    assert (cleaned - brain)[during, 0].std() < 0.2 * 3 * blinks[during].std()
    assert np.array_equal(cleaned[long_after], samples[long_after])


def test_the_blink_component_is_not_subtracted_twice(samples, blinks):
    samples += np.outer(blinks, MIXING[:, 0])
    both, alone = (
        demixer_for(remove).apply(samples)[1] @ model_of().unmixing[0] for remove in (["eye", 10], [10])
    )
    np.testing.assert_allclose(both, alone, rtol=0, atol=0.01)


@pytest.mark.parametrize("size", [1, 7, 333])
def test_block_size_changes_nothing(samples, blinks, size):
    samples += np.outer(blinks, MIXING[:, 0])
    samples[700:705, 2] = np.nan
    turned = with_blink_filter(model_of(MIXING + 0.1 * np.eye(5)))

    def run(size):
        demixer = demixer_for(["eye", 12])
        parts = [in_blocks(demixer, samples[:830], size)]
        demixer.adopt(turned)
        parts.append(in_blocks(demixer, samples[830:835], size))
        demixer.set_remove(["eye"])  # in the middle of the last fade
        return np.concatenate([*parts, in_blocks(demixer, samples[835:2000], size)])

    assert np.allclose(run(size), run(10_000), rtol=0, atol=1e-8, equal_nan=True)


def test_changes_of_model_and_of_removal_make_no_step():
    times = np.arange(20 * RATE)[:, None] / RATE
    samples = np.sqrt(2) * np.sin(2 * np.pi * times * [0.9, 1.1, 1.3, 0.7, 0.6] + 1) @ MIXING.T + OFFSETS
    demixer, rng, parts = demixer_for([10]), np.random.default_rng(1), []
    for number, block in enumerate(np.split(samples, 40)):
        parts.append(demixer.apply(block)[1])
        count = 4 + number % 2
        mixing = (MIXING + 0.3 * rng.normal(size=(5, 5)))[:, [0, 1, 2, 4, 3][:count]]
        demixer.adopt(replace(model_of(mixing, (11, 10, 12, 13, 14)[:count]), mean=OFFSETS + number))
        demixer.set_remove([[10], [11], []][number % 3])
    cleaned = np.concatenate(parts)
    assert np.abs(np.diff(cleaned, axis=0)).max() < 0.15 * np.abs(cleaned - samples).max()


def test_the_input_returns_exactly_once_removal_is_turned_off(samples):
    demixer = demixer_for([10])
    demixer.apply(samples[:1000])
    demixer.set_remove([])
    assert demixer.removed == ()
    assert np.array_equal(demixer.apply(samples[1000:])[1][RATE:], samples[1000 + RATE :])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("remove", [[10], ["eye"]])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e7, 1e200])
def test_a_bad_value_does_not_outlast_itself(samples, remove, bad):
    spoilt = samples.copy()
    spoilt[4000, 0] = bad
    sources, cleaned = demixer_for(remove).apply(spoilt)
    difference = np.delete(cleaned - demixer_for(remove).apply(samples)[1], 4000, axis=0)
    assert np.abs(difference[4000 + RATE :]).max() < 0.5
    assert np.abs(difference).max() < 5
    if not np.isfinite(bad):
        assert np.array_equal(cleaned[4000, :1], [bad], equal_nan=True)
        assert np.isfinite(cleaned[4000, 1:]).all()
        assert np.array_equal(np.flatnonzero(np.isnan(sources).any(axis=1)), [4000])


def test_a_spike_is_not_taken_for_a_blink(samples):
    samples[4000, 0] = 1e7
    assert np.abs(demixer_for(["eye"]).apply(samples)[1] - samples).max() < 30


def test_nan_in_a_channel_that_is_left_out_harms_nothing(samples):
    mixing = MIXING[:, :4] * [[1], [1], [1], [1], [0]]
    model = model_of(mixing, (10, 11, 12, 13))
    spoilt = samples.copy()
    spoilt[:, 4] = np.nan
    (sources, cleaned), (expected, plain) = (demixer_for([10], model).apply(x) for x in (spoilt, samples))
    assert np.allclose(sources, expected, rtol=0)
    assert np.allclose(cleaned[:, :4], plain[:, :4], rtol=0)
    assert np.isnan(cleaned[:, 4]).all()


def test_integers_and_empty_blocks_are_taken(samples):
    demixer = demixer_for(["eye", 11])
    assert [part.shape for part in demixer.apply(samples[:0])] == [(0, 5), (0, 5)]
    assert demixer.apply(samples.astype(np.int32))[1].dtype == np.float64


def test_an_event_tells_when_other_components_are_removed():
    demixer = Demixer(INFO, ["eye"])
    assert demixer.adopt(model_of()) == []
    (event,) = demixer.adopt(with_blink_filter(model_of()))
    assert (event.kind, event.message) == ("removing", "now removing IC 10 (eye)")
    assert demixer.adopt(with_blink_filter(model_of())) == []


@pytest.mark.parametrize("entry", ["eyes", "Fp3", -1, 1.5, True, None])
def test_a_meaningless_entry_is_refused_and_changes_nothing(entry):
    demixer = demixer_for([11])
    with pytest.raises(InputError, match=f"cannot remove {entry!r}"):
        demixer.set_remove([12, entry])
    assert demixer.removed == (11,)


def test_a_number_that_names_a_channel_is_ambiguous():
    info = replace(INFO, channels=("14", "13", "IC12", "11", "10"))
    for entry, remedy in (("10", "IC10 for the component, or channel:10"), ("IC12", "12 for the component")):
        with pytest.raises(InputError, match=f"ambiguous.*Write {remedy}"):
            Demixer(info, [entry])
    for entry, removed in ((10, 10), ("IC10", 10), ("12", 12), ("channel:10", 14)):
        demixer = Demixer(info, [entry])
        demixer.adopt(model_of())
        assert demixer.removed == (removed,)
