import shutil
import sys
import tracemalloc

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
import scipy.io
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from streamica.errors import InputError, MissingExtraError
from streamica.io.reading import open_recording
from streamica.io.recording import reblock
from streamica.records import Block
from tests.io.xdf_files import xdf_file, xdf_stream

OPENBCI = "eeg/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt"


def samples_of(recording):
    return np.concatenate([block.samples for block in recording.blocks(777)])


def runs_of(recording):
    return [(block.start, block.end) for block in recording.blocks(10**7)]


@pytest.mark.parametrize(
    ("name", "channels", "passthrough", "rate", "samples"),
    [
        ("eeg/S001R02.edf", 64, 0, 160, 9760),
        ("eeg/eeglab_data.set", 32, 0, 128, 30504),
        ("eeg/Demo_EmotivEPOC_EyeOpen.set", 14, 0, 128, 15552),
        ("eeg/Smarting_220219_1311.set", 24, 0, 500, 35302),
        (OPENBCI, 8, 17, 250, 22490),
        ("eeg/muse.csv", 4, 3, 256, 30732),
        ("ecg/daisy_foetal.dat", 8, 1, 250, 2500),
        ("ecg/a01.csv", 4, 1, 1000, 60000),
        ("sensors/imu.csv", 9, 1, 100, 13514),
        ("sensors/pump.csv", 8, 3, 0.955, 1147),
        ("sensors/microphones.wav", 8, 0, 16000, 127523),
        ("formats/test.bdf", 72, 1, 2048, 2048),
        ("formats/Newtest17-256.bdf", 16, 1, 256, 15360),
        ("formats/duplicate_channel_labels.edf", 3, 0, 250, 2500),
        ("formats/test.vhdr", 26, 6, 1000, 7900),
        ("formats/test_elekta_3ch_raw.fif", 3, 1, 1000, 80000),
        ("formats/minimal.xdf", 3, 0, 10, 9),
        ("formats/empty_streams.xdf", 1, 0, 1, 10),
    ],
)
def test_real_files_need_no_flags(data, name, channels, passthrough, rate, samples):
    recording = open_recording(data / name)
    assert len(set(recording.info.channels)) == channels
    assert len(recording.passthrough) == passthrough
    assert recording.info.sample_rate == rate
    assert runs_of(recording) == [(0, samples)]


@pytest.mark.parametrize("name", ["eeg/S001R01.edf", "formats/test_utf8_annotations.edf"])
def test_edf_agrees_with_edfio(data, name):
    recording, expected = open_recording(data / name), edfio.read_edf(data / name)
    np.testing.assert_allclose(samples_of(recording).T, [s.data for s in expected.signals], atol=1e-9)
    notes = [(note.onset, note.duration, note.text) for note in recording.annotations]
    assert notes == [(note.onset, note.duration or 0, note.text) for note in expected.annotations]


def test_bdf_agrees_with_eeglab(data):
    expected = scipy.io.loadmat(data / "formats/test_bdf_eeglab.mat")["data"][:72].T
    np.testing.assert_allclose(samples_of(open_recording(data / "formats/test.bdf")), expected, atol=0.01)


@pytest.mark.parametrize(
    ("name", "columns", "options"),
    [
        (OPENBCI, slice(1, 9), {"comment": "%"}),
        ("ecg/a01.csv", slice(1, 5), {"skiprows": [1], "na_values": "-"}),
        ("sensors/pump.csv", slice(1, 9), {"sep": ";"}),
    ],
)
def test_text_agrees_with_pandas(data, name, columns, options):
    expected = pd.read_csv(data / name, **options).iloc[:, columns]
    np.testing.assert_array_equal(samples_of(open_recording(data / name)), expected)


def test_values_stay_in_the_files_own_units(data):
    brainvision = open_recording(data / "formats/test.vhdr", ["*"])
    stored = np.fromfile(data / "formats/test.eeg", "<i2").reshape(-1, 32)
    np.testing.assert_allclose(samples_of(brainvision), 0.5 * stored)
    assert brainvision.info.units[25:] == ("µV", "BS", "µS", "ARU", "uS", "S", "C")
    eeglab = open_recording(data / "eeg/eeglab_data.set")
    np.testing.assert_allclose(
        samples_of(eeglab), np.fromfile(data / "eeg/eeglab_data.fdt", "<f4").reshape(-1, 32)
    )
    assert eeglab.info.types[:2] == ("eeg", "eog")


def test_gaps_stay_gaps(data):
    seconds = [
        (start / 200, end / 200) for start, end in runs_of(open_recording(data / "formats/edfPlusD.edf"))
    ]
    assert seconds == [(0, 1), (2, 3), (4, 10), (12, 13), (15, 16), (19, 20)]
    first, second = runs_of(open_recording(data / "formats/clock_resets.xdf"))
    assert (second[0] - first[1]) / 100 == pytest.approx(274, abs=1)


def test_a_brainvision_pause_is_a_gap_and_later_markers_move_with_it(data, tmp_path):
    for suffix in ("vhdr", "eeg", "vmrk"):
        shutil.copyfile(data / f"formats/test.{suffix}", tmp_path / f"test.{suffix}")
    with (tmp_path / "test.vmrk").open("a") as markers:
        markers.write("\nMk15=New Segment,,7001,1,0,20131113161420794232\n")
    recording = open_recording(tmp_path / "test.vhdr")
    assert runs_of(recording) == [(0, 7000), (17000, 17900)]
    assert [note.onset for note in recording.annotations if "Optic" in note.text] == [pytest.approx(17.699)]


def test_mixed_rates_name_the_channels(data):
    path = data / "formats/test_generator.bdf"
    with pytest.raises(InputError, match=r"'sine 5Hz' at 1000 Hz; 'square 13Hz' at 800 Hz.*--channels"):
        open_recording(path)
    recording = open_recording(path, channels=["ramp 7Hz"])
    assert recording.sample_rate == 500
    np.testing.assert_allclose(samples_of(recording)[:, 0], edfio.read_bdf(path).signals[2].data, atol=1e-9)


def test_a_cut_edf_gives_its_whole_records(data, tmp_path):
    (tmp_path / "cut.edf").write_bytes((data / "eeg/S001R01.edf").read_bytes()[:500_000])
    recording = open_recording(tmp_path / "cut.edf")
    assert runs_of(recording) == [(0, 23 * 160)]
    assert "cut short" in recording.notes[0]
    (tmp_path / "cut.edf").write_bytes((data / "eeg/S001R01.edf").read_bytes()[:3000])
    with pytest.raises(InputError, match="ends within its header"):
        open_recording(tmp_path / "cut.edf")


def test_xdf_streams_are_chosen_by_name_and_markers_become_annotations(data):
    recording = open_recording(data / "formats/minimal.xdf", stream="SendDataC")
    assert samples_of(recording)[0].tolist() == [192, 255, 238]
    assert "Hello" in [note.text for note in recording.annotations]
    with pytest.raises(InputError, match=r"1 'SendDataC'.*--stream"):
        open_recording(data / "formats/minimal.xdf", stream="other")


@pytest.mark.parametrize("stored", [np.asarray, np.transpose, np.asfortranarray, lambda x: x.astype(">f4")])
def test_npy_in_either_orientation(tmp_path, stored):
    samples = np.random.default_rng(0).integers(-99, 99, (100_000, 3)).astype(float)
    np.save(tmp_path / "x.npy", stored(samples))
    np.testing.assert_array_equal(samples_of(open_recording(tmp_path / "x.npy", sample_rate=10)), samples)
    with pytest.raises(InputError, match="--sample-rate"):
        open_recording(tmp_path / "x.npy")


def test_npy_objects_are_never_unpickled(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match=r"x.npy"):
        open_recording(tmp_path / "x.npy", sample_rate=10)


@pytest.mark.parametrize("suffix", ["edf", "bdf", "wav", "npy", "xdf", "set", "vhdr", "fif", "csv", "xlsx"])
def test_a_damaged_or_absent_file_gets_one_line(tmp_path, suffix):
    path = tmp_path / f"noise.{suffix}"
    with pytest.raises(InputError, match=r"cannot read .*noise.*No such file"):
        open_recording(path)
    path.write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(InputError, match=path.name) as error:
        open_recording(path)
    assert "\n" not in str(error.value)


def test_a_missing_extra_names_its_command(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "mne", None)
    with pytest.raises(MissingExtraError, match=r"pip install .*\[eeg\]"):
        open_recording(data / "formats/test.vhdr")


def test_fif_annotations_count_from_the_first_sample(tmp_path):
    raw = mne.io.RawArray(np.eye(2, 1000), mne.create_info(2, 100, "eeg"), first_samp=500, verbose="error")
    raw.set_annotations(mne.Annotations([2.0], [1.0], ["go"])).save(tmp_path / "x_raw.fif", verbose="error")
    assert open_recording(tmp_path / "x_raw.fif").annotations[0].onset == 2


def test_memory_does_not_grow_with_length(tmp_path):
    def peak(rows):
        soundfile.write(tmp_path / "x.wav", np.zeros((rows, 4), np.int16), 8000)
        tracemalloc.start()
        assert sum(len(block.samples) for block in open_recording(tmp_path / "x.wav").blocks(100)) == rows
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(2_000_000) < 1.2 * peak(200_000)


@given(st.lists(st.tuples(st.sampled_from([0, 0, 3]), st.integers(1, 30)), max_size=12), st.integers(1, 40))
def test_reblocking_keeps_every_sample_at_its_index(shape, size):
    parts, end = [], 0
    for gap, rows in shape:
        parts.append(Block(end + gap, np.arange(end + gap, end + gap + rows)[:, None]))
        end = parts[-1].end
    blocks = list(reblock(parts, size))
    assert [i for b in blocks for i in b.samples[:, 0]] == [i for p in parts for i in p.samples[:, 0]]
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        assert block.samples[:, 0].tolist() == list(range(block.start, block.end))
        assert len(block.samples) == size or following is None or following.start > block.end


def small_edf(path, *others):
    noise = np.random.default_rng(0).normal(size=(2, 400))
    eeg = [
        edfio.EdfSignal(v, 100, label=n, physical_dimension="uV")
        for v, n in zip(noise, ("FP1-F7", "F7-T7"), strict=True)
    ]
    edfio.Edf([*eeg, *others]).write(path)
    return path.read_bytes()


def test_an_edf_header_says_where_the_samples_end_and_may_misstate_its_version(tmp_path):
    path = tmp_path / "a.edf"
    content = small_edf(path)
    expected = samples_of(open_recording(path))
    path.write_bytes(b"03.04.21" + content[8:] + bytes(5000))
    np.testing.assert_array_equal(samples_of(open_recording(path)), expected)
    assert "5000 bytes" in open_recording(path).notes[0]
    path.write_bytes(content[:236] + b"-1      " + content[244:])
    np.testing.assert_array_equal(samples_of(open_recording(path)), expected)
    path.write_bytes(b"GDF 2.20" + bytes(5000))
    with pytest.raises(InputError, match=r"version field is 'GDF 2\.20'"):
        open_recording(path)


def test_only_the_electrodes_of_a_clinical_edf_are_separated(tmp_path):
    others = {"ECG EKG": "mV", "POL DC01": "mV", "POL $A1": "mV", "EEG Mark1": "uV", "PHOTIC-REF": "uV"}
    others |= {"SpO2": "%", "HR": "bpm", "Flow": "uV", "IBI": "", "POL X9": "", "Patient Event": ""}
    ramp = np.linspace(0, 1, 400)
    small_edf(
        tmp_path / "a.edf",
        *(edfio.EdfSignal(ramp, 100, label=n, physical_dimension=u) for n, u in others.items()),
    )
    assert open_recording(tmp_path / "a.edf").info.channels == ("FP1-F7", "F7-T7", "ECG EKG")


@pytest.mark.parametrize("stored", ["scaled codes", "codes under a wrong scale"])
def test_an_edf_status_channel_gives_its_codes(tmp_path, stored):
    codes = np.repeat([0, 7, 0, 201], 100)
    if stored == "scaled codes":
        status = edfio.EdfSignal(codes.astype(float), 100, label="Status", physical_range=(0, 1000))
    else:
        status = edfio.EdfSignal(codes / 10, 100, label="Status", physical_range=(-3276.8, 3276.7))
    small_edf(tmp_path / "a.edf", status)
    np.testing.assert_array_equal(next(open_recording(tmp_path / "a.edf").pieces()).others["Status"], codes)


def test_a_renamed_brainvision_recording_is_read_from_the_headers_namesakes(data, tmp_path):
    for suffix in ("vhdr", "eeg", "vmrk"):
        shutil.copyfile(data / f"formats/test.{suffix}", tmp_path / f"new.{suffix}")
    original, renamed = open_recording(data / "formats/test.vhdr"), open_recording(tmp_path / "new.vhdr")
    np.testing.assert_array_equal(samples_of(renamed), samples_of(original))
    assert renamed.annotations == original.annotations != ()
    (tmp_path / "new.vmrk").unlink()
    assert open_recording(tmp_path / "new.vhdr").notes == ("The marker file test.vmrk is missing.",)
    (tmp_path / "new.eeg").unlink()
    with pytest.raises(InputError, match=r"DataFile=test\.eeg"):
        open_recording(tmp_path / "new.vhdr")


def test_xdf_markers_are_placed_by_the_smoothed_clock_and_only_within_the_recording(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.delete(np.arange(10_000), slice(5000, 5300))
    stamps = 100 + rows / 250.02 + rng.normal(0, 0.003, len(rows))
    eeg = xdf_stream(1, "EEG", 250, "int16", stamps, np.full((len(rows), 2), 30), scaling_factor=0.1)
    cues = np.array([-900, 1000, 4000, 7000, 20_000])
    markers = xdf_stream(2, "Markers", 0, "string", 100 + cues / 250.02, [["cue"]] * 5)
    held = [["go" if 20 <= i < 23 else ""] for i in range(100)]
    sampled = xdf_stream(3, "Markers", 10, "string", 100 + np.arange(100) / 10, held)
    (tmp_path / "a.xdf").write_bytes(xdf_file(eeg, markers, sampled))
    recording = open_recording(tmp_path / "a.xdf")
    assert [note.text for note in recording.annotations] == ["go", "cue", "cue", "cue"]
    lost = runs_of(recording)[1][0] - 5000
    assert lost == pytest.approx(300, abs=1)
    expected = np.array([500, 1000, 4000, 6700 + lost]) / 250
    np.testing.assert_allclose([note.onset for note in recording.annotations], expected, atol=3e-4)
    assert "left out: 2" in recording.notes[-1]
    assert recording.info.types == ("eeg", "eeg")
    np.testing.assert_allclose(samples_of(recording), 3)
