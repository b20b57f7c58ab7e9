import re
from dataclasses import replace

import numpy as np
import pytest

from benchmarks._recordings import band, decibels
from streamica import simulate
from streamica.engine.batch import fit_recording
from streamica.engine.demixer import Demixer
from streamica.engine.hindsight import Hindsight
from streamica.montage import positions
from streamica.offline.jobs import Job, run_job
from streamica.records import Block, StreamInfo
from streamica.settings import Settings

RATE = 160
NAMES, _SAMPLES, _MIXING = simulate.eeg(16, RATE, 100, np.random.default_rng(0))
INFO = StreamInfo(NAMES, RATE)
TRUTH = np.linalg.solve(_MIXING, _SAMPLES.T)[1:].T @ _MIXING[:, 1:].T / 2
SPOILT = TRUTH + sum(
    simulate.artefact(kind, positions(NAMES), RATE, len(TRUTH), np.random.default_rng(2))
    for kind in simulate.ARTEFACTS
)


@pytest.fixture(scope="module")
def model():
    return fit_recording(INFO, Settings(), [Block(0, SPOILT)]).model


def cleaned_by(hindsight, samples, pieces=1):
    tags, blocks = zip(*hindsight.clean(enumerate(np.array_split(samples, pieces))), strict=True)
    assert tags == tuple(range(pieces))
    return np.concatenate(blocks)


def gain_db(cleaned, span=slice(None)):
    return decibels(*(band(each - TRUTH, RATE, 1, None)[span] for each in (SPOILT, cleaned)))


def test_looking_ahead_beats_a_stream_with_the_same_model_from_the_first_second(model):
    demixer = Demixer(INFO, "all")
    demixer.adopt(model)
    cleaned = cleaned_by(Hindsight(INFO, model, ["all"]), SPOILT)
    assert gain_db(cleaned) > max(gain_db(demixer.clean(SPOILT)) + 0.5, 14)
    assert gain_db(cleaned, slice(2 * RATE)) > 12


@pytest.mark.parametrize("remove", [["all", 1], [1], []])
def test_the_pieces_in_which_a_file_is_read_change_nothing(model, remove):
    whole, cut = (cleaned_by(Hindsight(INFO, model, remove), SPOILT, pieces) for pieces in (1, 37))
    np.testing.assert_allclose(cut, whole, rtol=0, atol=1e-6)


@pytest.mark.parametrize("value", [-187_500, np.nan])
@pytest.mark.parametrize("remove", [["eye", "line"], [0]])
def test_a_channel_that_dies_stays_as_it_came_and_reaches_no_other(model, remove, value):
    samples = SPOILT.copy()
    samples[50 * RATE :, 0] = value
    cleaned = cleaned_by(Hindsight(INFO, model, remove), samples)
    np.testing.assert_array_equal(cleaned[50 * RATE :, 0], samples[50 * RATE :, 0])
    assert np.abs(cleaned[:, 1:]).max() < 1.5 * np.abs(SPOILT).max()


def test_a_channel_that_is_left_out_is_repaired_without_its_blinks(model):
    without = replace(model, unmixing=model.unmixing * (np.arange(16) != 0))
    cleaned = cleaned_by(Hindsight(INFO, without, ["all"]), SPOILT)
    assert decibels(*(band((each - TRUTH)[:, 0], RATE, 1, None) for each in (SPOILT, cleaned))) > 12


def test_clean_says_what_each_class_took_and_which_matched_nothing(tmp_path):
    samples = TRUTH + simulate.artefact("line", positions(NAMES), RATE, len(TRUTH), np.random.default_rng(0))
    samples[40 * RATE :, 3] = 0
    np.savetxt(tmp_path / "in.csv", samples, "%.3f", ",", header=",".join(NAMES), comments="")
    settings = Settings(remove=("heart", "line", "channel_noise"))
    told = " ".join(run_job(Job(tmp_path / "in.csv", tmp_path / "out.csv", True, settings, sample_rate=RATE)))
    assert re.search(r"Removed line at -\d\.?\d* dB, channel_noise at -[\d.]+ dB of the signal's power", told)
    assert "Predicted from the other channels: O2. Nothing matches heart." in told
