from importlib.util import find_spec

import numpy as np
import pytest
from scipy import signal

from benchmarks.blinks import Recording, stream
from streamica import simulate
from streamica.artefacts import labelling
from streamica.artefacts.eyes import eog_channels
from streamica.engine.batch import fit_recording
from streamica.engine.demixer import Demixer
from streamica.engine.separator import Separator
from streamica.errors import InputError
from streamica.io.reading import open_recording
from streamica.records import Block, StreamInfo
from streamica.settings import Settings

NAMES = ("Fp1", "Fp2", "F7", "F8", "C3", "C4", "O1", "O2")
FRONTAL = np.array([1, 0.9, 0.4, 0.4, 0.2, 0.2, 0.05, 0.05])
RATE = 128


def background(seconds=60, rate=RATE):
    rng = np.random.default_rng(0)
    sources = signal.lfilter([0.45], [1, -0.8], rng.laplace(size=(seconds * rate, 8)), axis=0)
    return sources @ (np.eye(8) + 0.3 * rng.normal(size=(8, 8)))


def pulses(seconds=60, rate=RATE, gaps=(2, 5), width=0.3):
    onsets = np.zeros(seconds * rate)
    times = np.cumsum(np.random.default_rng(1).uniform(*gaps, 2 * seconds)) * rate
    onsets[times[times < len(onsets)].astype(int)] = 25
    return np.convolve(onsets, np.hanning(round(width * rate)))[: len(onsets)]


def left_db(cleaned, brain, artefact):
    """What is left of the artefact, with any harm done, in the last third."""
    late = slice(2 * len(brain) // 3, None)
    return 10 * np.log10((cleaned - brain)[late].var(axis=0).sum() / artefact[late].var(axis=0).sum())


@pytest.mark.parametrize(
    ("channels", "rate", "unit", "settings"),
    [
        (NAMES, RATE, 1, {}),
        (8, RATE, 1e-12, {}),
        (8, 1000, -1e5, {}),
        (NAMES, 64, 1, {}),
        (NAMES, RATE, 1, {"solver": "labica", "refit_s": 4}),
    ],
)
def test_blinks_are_found_and_removed(channels, rate, unit, settings):
    brain = unit * (background(rate=rate) + 1e4 * np.arange(8))
    blinks = unit * np.outer(pulses(rate=rate), FRONTAL)
    separator = Separator(channels, rate, remove=["eye"], **settings)
    assert left_db(separator.push(brain + blinks).cleaned, brain, blinks) < -14
    assert separator.model.labels.count("eye") == 1


@pytest.mark.parametrize(
    ("channels", "artefact"),
    [
        pytest.param(NAMES, 0, id="nothing"),
        pytest.param(NAMES, np.outer(pulses(), FRONTAL[::-1]), id="pulses at the back of the head"),
        pytest.param(8, np.outer(pulses(gaps=(0.8, 1), width=0.2), FRONTAL), id="a heartbeat"),
        pytest.param(
            8, np.outer(np.cumsum(np.diff(pulses() > 0, prepend=0) > 0), 40 * np.eye(8)[2]), id="pops"
        ),
    ],
)
def test_what_is_no_blink_is_left_alone(channels, artefact):
    samples = background() + artefact
    assert np.array_equal(Separator(channels, RATE, remove=["eye"]).push(samples).cleaned, samples)


def test_blinks_are_remembered_through_a_long_pause_and_a_lost_channel():
    train, brain = pulses(150), background(150)
    train[40 * RATE : 120 * RATE] = 0
    blinks = np.outer(train, FRONTAL)
    samples = brain + blinks
    samples[100 * RATE :, 1] = np.nan
    cleaned = Separator(8, RATE, remove=["eye"]).push(samples).cleaned
    assert np.isnan(cleaned[100 * RATE :, 1]).all()
    assert left_db(*(np.delete(x, 1, axis=1) for x in (cleaned, brain, blinks))) < -14


def test_a_new_blink_pattern_takes_over():
    brain, blinks = background(180), np.outer(pulses(180), FRONTAL)
    blinks[55 * RATE :] = blinks[55 * RATE :, ::-1].copy()
    assert left_db(Separator(8, RATE, remove=["eye"]).push(brain + blinks).cleaned, brain, blinks) < -14


def test_a_lone_pulse_is_forgotten():
    train = pulses(130)
    train[10 * RATE :] = 0
    separator, samples = Separator(NAMES, RATE, remove=["eye"]), background(130) + np.outer(train, FRONTAL)
    separator.push(samples[: 30 * RATE])
    assert separator.removed
    separator.push(samples[30 * RATE :])
    assert not separator.removed


def test_an_eog_channel_names_eye_movements_of_any_shape():
    rng = np.random.default_rng(2)
    gaze = np.convolve(np.repeat(rng.uniform(-1, 1, 120), RATE // 2), 3 * np.hanning(11), "same")
    brain, movement = background(), np.outer(gaze, [0.1, -0.1, 0.4, -0.4, 0.1, -0.1, 0, 1])
    brain[:, 7] = 0.5 * brain[:, 0]
    separator = Separator((*NAMES[:7], "HEOG"), RATE, remove=["eye"])
    assert left_db(separator.push(brain + movement).cleaned, brain, movement) < -10


def test_eog_channels_are_known_by_name_or_type():
    info = StreamInfo(("vEOG", "LOC-A2", "Block", "E1", "Cz"), RATE, types=("", "", "", "eog", "eeg"))
    assert eog_channels(info) == [0, 1, 3]


def test_removal_can_be_asked_for_while_running():
    brain, blinks = background(), np.outer(pulses(), FRONTAL)
    separator, samples = Separator(NAMES, RATE), brain + blinks
    first = separator.push(samples[: 37 * RATE]).cleaned
    separator.set_remove(["eye"])
    assert left_db(np.vstack([first, separator.push(samples[37 * RATE :]).cleaned]), brain, blinks) < -14


def test_samples_are_asked_for_only_by_classes_and_are_bounded():
    wide = StreamInfo(tuple(map(str, range(1000))), 30_000)
    assert labelling.samples_wanted(wide, Settings(remove=(3,)), None, 0) == 0
    assert 0 < 1000 * labelling.samples_wanted(wide, Settings(remove=("eye",)), None, 0) <= 4_000_000


def test_offline_the_start_is_cleaned_too():
    brain, blinks = background(), np.outer(pulses(), FRONTAL)
    info, demixer = StreamInfo(NAMES, RATE), Demixer(StreamInfo(NAMES, RATE), ["eye"])
    demixer.adopt(fit_recording(info, Settings(remove=("eye",)), [Block(0, brain + blinks)]).model)
    backward = (x[18 * RATE :: -1] for x in (demixer.apply(brain + blinks)[1], brain, blinks))
    assert left_db(*backward) < -14  # so this scores the first six seconds


def test_offline_blinks_are_found_among_larger_artefacts(data):
    recording = Recording.read("OpenBCI", data)
    demixer = Demixer(recording.info, ["eye"])
    demixer.adopt(
        fit_recording(recording.info, Settings(remove=("eye",)), [Block(0, recording.samples)]).model
    )
    assert recording.score(recording.band(demixer.apply(recording.samples)[1]))[0] > 6


def test_iclabel_finds_mains_hum(require):
    require(find_spec("mne_icalabel"), "the iclabel extra is not installed")
    rng = np.random.default_rng(0)
    names, brain, _ = simulate.eeg(16, 250, 40, rng)
    hum = np.outer(np.sin(2 * np.pi * 60 * np.arange(len(brain)) / 250), rng.normal(scale=20, size=16))
    separator = Separator(names, 250, remove=["line"])
    assert left_db(separator.push(brain + hum).cleaned, brain, hum) < -10
    assert [separator.model.labels[separator.model.ids.index(id_)] for id_ in separator.removed] == ["line"]


def test_iclabel_says_that_it_needs_positions(require):
    require(find_spec("mne_icalabel"), "the iclabel extra is not installed")
    with pytest.raises(InputError, match="10-20 names"):
        Separator(16, 250, remove=["heart"])


@pytest.mark.parametrize("title", ["S001R03", "S001R04", "S001R05", "S001R06"])
def test_real_blinks_go_and_the_back_of_the_head_stays(data, title):
    recording = Recording.read(title, data)
    cleaned, ids = stream(recording)
    removed_db, changed_db = recording.score(recording.band(cleaned))
    assert removed_db > 20
    assert changed_db < -19
    assert len(ids) == 1


@pytest.mark.parametrize(("title", "least_db"), [("EEGLAB", 15), ("Emotiv", 15), ("OpenBCI", 6)])
def test_other_headsets_are_cleaned_without_names(data, title, least_db):
    recording = Recording.read(title, data).unnamed()
    removed_db, changed_db = recording.score(recording.band(stream(recording)[0]))
    assert removed_db > least_db
    assert changed_db < -19


@pytest.mark.parametrize(
    "name", ["eeg/S001R02.edf", "ecg/a04.csv", "ecg/daisy_foetal.dat", "sensors/imu.csv"]
)
def test_recordings_without_blinks_pass_unchanged(data, name):
    recording = open_recording(data / name)
    separator = Separator.for_stream(recording.info, Settings(remove=("eye",)))
    for block in recording.blocks(1000):
        assert np.array_equal(separator.push(block.samples).cleaned, block.samples, equal_nan=True)
