"""Each class, learnt and removed by a Separator, on simulated and on real recordings."""

import numpy as np
import pytest
from scipy import signal

from benchmarks._recordings import Contaminated, Recording, band, decibels
from streamica import simulate
from streamica.artefacts import labelling, muscle
from streamica.engine.separator import Separator
from streamica.io.reading import open_recording
from streamica.montage import positions
from streamica.records import StreamInfo
from streamica.settings import Settings

NAMES = ("Fp1", "Fp2", "F7", "F8", "Fz", "C3", "C4", "T7", "T8", "Pz", "O1", "O2")
PLACES = positions(NAMES)
RATE = 128
CLASS_OF = {"blinks": "eye", "saccades": "eye", "electrode": "channel_noise"}


def brain(seconds=50, rate=RATE):
    """Steady sources with a falling spectrum, each of which reaches many electrodes."""
    rng, pole = np.random.default_rng(0), np.exp(-40 / rate)
    sources = signal.lfilter(
        [np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=(seconds * rate, 30)), axis=0
    )
    fields = np.exp(-np.sum((rng.uniform(-0.8, 0.8, (30, 1, 2)) - PLACES) ** 2, axis=2) / 0.5)
    return 5 * sources @ fields + rng.normal(size=(seconds * rate, len(NAMES)))


def artefact(kind, seconds=50, rate=RATE):
    return simulate.artefact(kind, PLACES, rate, seconds * rate, np.random.default_rng(1))


def gain_db(cleaned, truth, added, rate=RATE):
    """How much nearer the truth the last 25 s have come, above 1 Hz."""
    return decibels(*(band(each, rate, 1, None)[-25 * rate :] for each in (added, cleaned - truth)))


def cleaned_by(recording, *remove):
    return Separator.for_stream(recording.info, Settings(remove=remove)).push(recording.samples).cleaned


@pytest.mark.parametrize(("channels", "rate", "unit"), [(NAMES, RATE, 1), (12, 512, -1e-6)])
@pytest.mark.parametrize(
    ("kind", "least_db"),
    [("blinks", 13), ("saccades", 6), ("muscle", 8), ("heart", 3), ("line", 20), ("electrode", 13)],
)
def test_each_class_is_removed_with_or_without_names(kind, least_db, channels, rate, unit):
    truth, added = unit * (brain(rate=rate) + 1e4 * np.arange(12)), unit * artefact(kind, rate=rate)
    name = CLASS_OF.get(kind, kind)
    separator = Separator(channels, rate, remove=[name], refit_s=2)
    assert gain_db(separator.push(truth + added).cleaned, truth, added, rate) > least_db


@pytest.mark.parametrize("settings", [{"solver": "labica", "refit_s": 4}, {"notch_hz": 50}])
def test_the_learning_paths_filters_hide_nothing(settings):
    truth, added = brain(), artefact("blinks") + artefact("line")
    cleaned = Separator(NAMES, RATE, remove="all", **settings).push(truth + added).cleaned
    assert gain_db(cleaned, truth, added) > 14


@pytest.mark.parametrize(
    ("channels", "added"),
    [
        pytest.param(NAMES, artefact("blinks")[:, ::-1], id="pulses at the back of the head"),
        pytest.param(12, 4 * artefact("heart"), id="a heartbeat"),
        pytest.param(12, artefact("electrode"), id="pops"),
        pytest.param(NAMES, artefact("muscle") + artefact("line"), id="muscle and hum"),
    ],
)
def test_what_is_no_eye_is_left_by_eye(channels, added):
    samples = brain() + added
    assert np.array_equal(Separator(channels, RATE, remove=["eye"]).push(samples).cleaned, samples)


def pulse(pattern):
    """One, at 40 s."""
    return np.outer(np.exp(-(((np.arange(50 * RATE) / RATE - 40) / 0.1) ** 2)), pattern)


@pytest.mark.parametrize("reference", [0, 0.8], ids=["ears", "forehead"])
def test_the_first_blink_is_told_by_the_names(reference):
    truth, added = brain(), pulse(300 * (np.array([1, 1, 0.4, 0.4, 0.35, 0.1, 0.1, *[0] * 5]) - reference))
    assert gain_db(Separator(NAMES, RATE, remove="eye").push(truth + added).cleaned, truth, added) > 6


@pytest.mark.parametrize(
    "pattern",
    [np.eye(12)[0], np.ones(12), np.exp(-np.sum((PLACES - PLACES[4]) ** 2, axis=1) / 0.5)],
    ids=["a pop at one eye", "a jolt of the reference", "a slow wave at Fz"],
)
def test_other_large_pulses_are_no_first_blink(pattern):
    samples = (brain() + pulse(300 * pattern))[: 41 * RATE]
    assert np.array_equal(Separator(NAMES, RATE, remove="eye").push(samples).cleaned, samples)


def test_a_fault_that_builds_up_before_it_is_found_leaves_no_offset():
    truth, added = brain(), np.zeros((50 * RATE, 12))
    added[39 * RATE : 40 * RATE, 5] = np.linspace(0, 200, RATE)
    left = Separator(NAMES, RATE, remove="channel_noise").push(truth + added).cleaned - truth
    assert np.abs(left[40 * RATE :, 5].mean()) < 10 and np.abs(left[41 * RATE :, 5]).max() < 40


def test_a_clean_signal_passes_every_class_exactly():
    samples = brain()
    assert np.array_equal(Separator(NAMES, RATE, remove="all").push(samples).cleaned, samples)


def test_an_alpha_rhythm_that_sets_in_is_no_artefact():
    times = np.arange(70 * RATE) / RATE
    alpha = np.outer(np.clip(times - 40, 0, 1) * np.sin(2 * np.pi * 10 * times), 30 - 20 * PLACES[:, 1])
    samples = brain(70) + alpha + artefact("blinks", 70) * (times < 25)[:, None]
    cleaned = Separator(NAMES, RATE, remove="all").push(samples).cleaned
    lost = decibels(*(band(each, RATE, 8, 13)[45 * RATE :] for each in (samples, cleaned)), axis=0)
    assert np.abs(lost).max() < 0.3


def test_hum_is_followed_off_its_nominal_frequency_through_drift():
    times = np.arange(50 * RATE)[:, None] / RATE
    added = np.linspace(10, 40, 12) * np.sin(2 * np.pi * (49.4 + 0.005 * times) * times + np.arange(12))
    truth = brain() + 300 * np.sin(times / 2)
    assert gain_db(Separator(12, RATE, remove="line").push(truth + added).cleaned, truth, added) > 21


def test_an_ecg_channel_helps_and_is_left_as_it_came():
    truth, added = brain(), artefact("heart") / 2
    samples = np.column_stack([truth + added, 50 * added[:, 8] + brain()[::-1, 0]])
    cleaned = Separator((*NAMES, "ECG"), RATE, remove="all").push(samples).cleaned
    assert gain_db(cleaned[:, :12], truth, added) > 8
    assert np.array_equal(cleaned[:, 12], samples[:, 12])


def test_an_eog_channel_names_eye_movements_of_any_shape():
    rng = np.random.default_rng(2)
    gaze = np.convolve(np.repeat(rng.uniform(-1, 1, 100), RATE // 2), 30 * np.hanning(11), "same")
    truth, added = brain(), np.outer(gaze, [*0.5 * PLACES[:11, 0], 1])
    separator = Separator((*NAMES[:11], "HEOG"), RATE, remove=["eye"])
    assert gain_db(separator.push(truth + added).cleaned, truth, added) > 8


def test_an_electrode_that_is_noisy_from_the_start_is_repaired_and_named():
    truth, added = brain(), np.outer(np.random.default_rng(3).normal(size=50 * RATE), 100 * np.eye(12)[5])
    output = Separator(NAMES, RATE, remove="channel_noise").push(truth + added)
    assert gain_db(output.cleaned, truth, added) > 15
    assert [event.channels for event in output.events if event.kind == "repairing"] == [("C3",)]


def test_blinks_are_remembered_through_a_long_pause_and_a_lost_channel():
    truth, added = brain(130), artefact("blinks", 130)
    added[30 * RATE : 105 * RATE] = 0
    samples = truth + added
    samples[90 * RATE :, 1] = np.nan
    cleaned = Separator(NAMES, RATE, remove=["eye"], refit_s=2).push(samples).cleaned
    assert np.isnan(cleaned[90 * RATE :, 1]).all()
    assert gain_db(*(np.delete(each, 1, axis=1) for each in (cleaned, truth, added))) > 11


def test_a_new_blink_pattern_takes_over():
    truth, added = brain(140), artefact("blinks", 140)
    added[50 * RATE :] = added[50 * RATE :, ::-1].copy()
    assert (
        gain_db(Separator(12, RATE, remove=["eye"], refit_s=2).push(truth + added).cleaned, truth, added) > 11
    )


def test_eeg_is_labelled_with_nothing_removed_and_removal_can_begin_at_any_time():
    truth, added = brain(), artefact("blinks") + artefact("line")
    separator, samples = Separator(NAMES, RATE), truth + added
    first = separator.push(samples[: 24 * RATE]).cleaned
    assert {"eye", "line"} == set(separator.model.labels) - {""}
    separator.set_remove("all")
    assert gain_db(np.vstack([first, separator.push(samples[24 * RATE :]).cleaned]), truth, added) > 14


def test_other_streams_are_looked_at_only_for_a_class_and_in_bounded_memory():
    wide = StreamInfo(tuple(map(str, range(256))), 5000)
    assert labelling.samples_wanted(wide, Settings(remove=(3,)), None, 0) == 0
    assert 0 < 256 * labelling.samples_wanted(wide, Settings(remove=("eye",)), None, 0) <= 4_000_000


@pytest.mark.parametrize(
    ("title", "named", "least_db"),
    [("S001R05", True, 22), ("S006R04", True, 26), ("EEGLAB", False, 16), ("Emotiv", False, 16)],
)
def test_real_blinks_go_and_the_back_of_the_head_stays(data, title, named, least_db):
    recording = Recording.read(title, data) if named else Recording.read(title, data).unnamed()
    cleaned = cleaned_by(recording, "eye")
    assert recording.blink_db(cleaned) > least_db
    assert recording.alpha_db(cleaned)[0] < (-24 if named else -17)


@pytest.mark.parametrize(("title", "least_db"), [("Muse", 20), ("Smarting", 11)])
def test_real_blinks_go_when_they_are_few_or_small(data, title, least_db):
    recording = Recording.read(title, data)
    assert recording.blink_db(cleaned_by(recording, "eye")) > least_db


def test_a_brain_component_that_a_weak_heartbeat_reaches_is_not_labelled_heart(data):
    recording = Recording.read("S001R03", data)
    separator = Separator.for_stream(recording.info, Settings(remove=("heart",)))
    for second in np.split(recording.samples[: 35 * 160], 35):
        separator.push(second)
        assert not separator.model or "heart" not in separator.model.labels
    assert separator.model.artefacts.heartbeat


def test_a_plain_heartbeat_is_labelled():
    separator = Separator(NAMES, RATE)
    separator.push(brain() + artefact("heart"))
    assert "heart" in separator.model.labels


def test_real_alpha_stays_while_the_eyes_are_closed(data):
    recording = Recording.read("Emotiv, eyes closed", data)
    assert recording.alpha_db(cleaned_by(recording, "eye"))[1] < 0.5


def test_real_jaw_clenches_fall(data):
    recording = Recording.read("OpenBCI", data)
    both = recording.samples, cleaned_by(recording, "muscle")
    assert decibels(*(band(each, 250, 20, 45, 8)[82 * 250 :] for each in both)) > 8


def test_real_eeg_with_every_artefact_comes_nearer_the_truth_and_with_none_stays(data):
    spoilt, clean = (Contaminated.of(data / "rest/Subject08.edf", k, 0) for k in (simulate.ARTEFACTS, ()))
    assert spoilt.score(cleaned_by(spoilt, "all")) > 13
    assert clean.score(cleaned_by(clean, "all")) < -35


@pytest.mark.parametrize(
    "name", ["eeg/S001R02.edf", "ecg/a04.csv", "ecg/daisy_foetal.dat", "sensors/imu.csv"]
)
def test_recordings_without_blinks_pass_eye_unchanged(data, name):
    recording = open_recording(data / name)
    separator = Separator.for_stream(recording.info, Settings(remove=("eye",)))
    for block in recording.blocks(1000):
        assert np.array_equal(separator.push(block.samples).cleaned, block.samples, equal_nan=True)


@pytest.mark.parametrize("channels", [4, 64])
def test_a_bursts_directions_are_its_principal_ones(channels):
    rng = np.random.default_rng(channels)
    axes = np.linalg.qr(rng.normal(size=(channels, 2)))[0].T
    window = rng.normal(size=(48, 2)) * [40, 15] @ axes + rng.normal(size=(48, channels))
    found = np.zeros(window.shape)
    assert muscle._principal_directions(window.copy(), 100.0 + 4 * channels, found) == 2
    exact = np.linalg.svd(window)[2][:2]
    sizes = np.sqrt(np.mean((window[-12:] @ exact.T) ** 2, axis=0))
    assert np.allclose(np.abs(found[:2] @ exact.T), np.diag(sizes), atol=0.01 * sizes.max())
