"""What a file's stream holds beside its signals."""

import mne
import numpy as np
import pytest

from streamica import Separator
from streamica.io.reading import open_recording
from streamica.io.replay import RecordedStream, replay
from streamica.records import Marker
from streamica.roles import signal_mask


def played(path, start=0, **options):
    stream = RecordedStream(open_recording(path, **options))
    blocks = list(replay(stream, 0, start))
    samples = np.concatenate([block.samples for block in blocks])
    return stream.info, samples, [marker for block in blocks for marker in block.markers]


def separated(info):
    return tuple(np.array(info.channels)[signal_mask(info)])


def test_a_biosemi_trigger_gives_the_events_that_mne_finds(data):
    path = data / "formats" / "Newtest17-256.bdf"
    info, samples, _ = played(path, channels=["1-4"])
    assert (info.channels[4:], info.types[-1]) == (("Status",), "stim")
    codes = mne.io.read_raw_bdf(path, verbose="error").get_data("stim")[0]
    np.testing.assert_array_equal(samples[:, -1], codes % 2**16)


@pytest.mark.parametrize(
    "name",
    [
        "eeg/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt",
        "eeg/muse.csv",
        "eeg/Smarting_220219_1311.set",
        "formats/test.vhdr",
        "formats/test_generator.bdf",
        "sensors/imu.csv",
        "sensors/pump.csv",
    ],
)
def test_the_engine_separates_what_the_file_would(data, name):
    channels = ["1"] if "generator" in name else None  # its channels differ in rate
    recording = open_recording(data / name, channels)
    stream = RecordedStream(recording)
    assert separated(stream.info) == recording.info.channels
    whole, signals = next(stream.blocks(50)).samples, next(recording.blocks(50)).samples
    np.testing.assert_array_equal(whole[:, signal_mask(stream.info)], signals)


def test_annotations_become_markers_also_when_a_replay_resumes(data):
    path = data / "eeg" / "S001R03.edf"
    notes = mne.read_annotations(path)
    expected = [Marker(round(160 * note["onset"]), note["description"], note["duration"]) for note in notes]
    assert played(path)[2] == expected
    assert played(path, start=expected[3].sample)[2] == expected[3:]


def test_a_tables_numbers_pass_through_and_its_words_are_markers(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        f"{row / 100},{rng.normal()},{rng.normal()},{row},{7 if row == 30 else ''},{'go' * (row == 99)}"
        for row in range(100)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["time,a,b,x,trigger,event", *rows]))
    info, samples, markers = played(tmp_path / "t.csv")
    assert (info.channels, separated(info)) == (("time", "a", "b", "x", "trigger"), ("a", "b"))
    np.testing.assert_array_equal(samples[:, 3:].T, [np.arange(100), 7 * (np.arange(100) == 30)])
    assert markers == [Marker(99, "go")]


def test_cleaning_leaves_what_passes_through_exactly_as_it_was(data):
    info, samples, _ = played(data / "eeg" / "OpenBCI_GUI-v6-blinks-jawClench-alpha.txt")
    samples, signals = samples[:8000], signal_mask(info)
    separator = Separator(info.channels, info.sample_rate, units=info.units, types=info.types, remove="all")
    cleaned = np.concatenate([separator.push(part).cleaned for part in np.split(samples, 32)])
    assert (~signals).sum() > 3 and (cleaned != samples)[:, signals].any(axis=0).all()
    np.testing.assert_array_equal(cleaned[:, ~signals], samples[:, ~signals])
