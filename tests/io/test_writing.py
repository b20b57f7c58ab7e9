import csv
import resource
from dataclasses import replace
from pathlib import Path

import edfio
import mne
import numpy as np
import pyedflib
import pytest
import soundfile

from streamica.errors import InputError
from streamica.io.reading import open_recording
from streamica.io.recording import Annotation, Column, Piece, Recording
from streamica.io.writing import write_recording

NOISE = np.random.default_rng(0).laplace(size=(1009, 3))
SLOW_HEADER = dict.fromkeys(["transducer", "prefilter", "reserved"], "") | {"samples": "10"}
SLOW_HEADER |= {"physical_min": "0", "physical_max": "255", "digital_min": "0", "digital_max": "255"}


def made(samples=NOISE, rate=256.0, names="abc", runs=None, **fields):
    pieces = [Piece(start, samples[start:end]) for start, end in runs or [(0, len(samples))]]
    columns = tuple(Column(name) for name in names)
    return Recording(Path("made"), columns, rate, lambda _: iter(pieces), len(samples), **fields)


def contents(recording):
    blocks = list(recording.blocks(10**7))
    return [(block.start, block.end) for block in blocks], np.concatenate([block.samples for block in blocks])


@pytest.mark.parametrize("suffix", [".edf", ".bdf", ".csv", ".tsv", ".fif"])
@pytest.mark.parametrize("rate", [256.0, 250.0, 0.955, 44100.0])
@pytest.mark.parametrize("runs", [None, [(0, 300), (302, 555), (900, 1009)]])
def test_samples_rate_and_gaps_come_back(tmp_path, suffix, rate, runs):
    original = made(rate=rate, runs=runs)
    write_recording(original, tmp_path / f"out{suffix}")
    back = open_recording(tmp_path / f"out{suffix}")
    assert back.info.channels == ("a", "b", "c")
    assert back.sample_rate == pytest.approx(rate, rel=1e-6)
    assert contents(back)[0] == contents(original)[0]
    np.testing.assert_allclose(
        contents(back)[1], contents(original)[1], atol=2e-4 if suffix == ".edf" else 1e-6
    )
    assert [path.name for path in tmp_path.iterdir()] == [f"out{suffix}"]


@pytest.mark.parametrize(
    ("suffix", "load"), [(".npy", np.load), (".wav", lambda path: soundfile.read(path)[0])]
)
def test_plain_arrays_fill_gaps_with_nan_and_do_not_clip(tmp_path, suffix, load):
    write_recording(made(NOISE * 50, runs=[(0, 300), (400, 1009)]), tmp_path / f"out{suffix}")
    expected = NOISE * 50
    expected[300:400] = np.nan
    np.testing.assert_allclose(load(tmp_path / f"out{suffix}"), expected, rtol=1e-6)


def test_a_gap_of_days_is_not_filled(tmp_path):
    pieces = [Piece(0, NOISE), Piece(10**9, NOISE)]
    with pytest.raises(InputError, match="would have to fill"):
        write_recording(replace(made(), read=lambda _: iter(pieces)), tmp_path / "out.npy")


@pytest.mark.parametrize(("scale", "offset"), [(1e-11, 0), (1e9, 0), (1, 62_000), (1e-5, -3e-3)])
def test_edf_holds_any_scale_for_other_readers(tmp_path, scale, offset):
    write_recording(made(NOISE[:1000] * scale + offset, 250.0), tmp_path / "out.edf")
    values = np.array([signal.data for signal in edfio.read_edf(tmp_path / "out.edf").signals]).T
    np.testing.assert_allclose((values - offset) / scale, NOISE[:1000], atol=5e-4)


def test_a_spike_that_would_blur_an_edf_is_refused(tmp_path):
    spiked = NOISE.copy()
    spiked[5, 1] = 1e5
    with pytest.raises(InputError, match=r"channel 'b'.*Write \.bdf"):
        write_recording(made(spiked), tmp_path / "out.edf")
    assert not any(tmp_path.iterdir())
    write_recording(made(spiked), tmp_path / "out.bdf")
    np.testing.assert_allclose(contents(open_recording(tmp_path / "out.bdf"))[1], spiked, atol=0.01)


def test_mne_gets_volts_from_an_edf_of_eeg_that_stated_no_unit(tmp_path):
    recording = replace(made(NOISE * 20), columns=tuple(Column(name, type="eeg") for name in "abc"))
    write_recording(recording, tmp_path / "out.edf")
    volts = mne.io.read_raw_edf(tmp_path / "out.edf", verbose="error").get_data().T
    np.testing.assert_allclose(volts[: len(NOISE)], NOISE * 20e-6, atol=1e-8)


def test_edf_marks_missing_values(tmp_path):
    holed = NOISE[:1000].copy()
    holed[250:300, 0] = np.nan
    write_recording(made(holed, 250.0), tmp_path / "out.edf")
    assert edfio.read_edf(tmp_path / "out.edf").annotations == (edfio.EdfAnnotation(1, 0.2, "BAD_missing"),)


@pytest.mark.parametrize(
    "name",
    ["eeg/S001R01.edf", "formats/test_utf8_annotations.edf", "formats/test.bdf"],
)
def test_edf_comes_back_bit_for_bit(data, tmp_path, name):
    read = edfio.read_bdf if name.endswith("bdf") else edfio.read_edf
    assert write_recording(open_recording(data / name), tmp_path / Path(name).name) == []
    before, after = read(data / name), read(tmp_path / Path(name).name)
    for field in ("labels", "annotations", "is_continuous", "startdatetime", "local_patient_identification"):
        assert getattr(after, field) == getattr(before, field)
    np.testing.assert_array_equal([s.data for s in after.signals], [s.data for s in before.signals])


def test_channels_at_other_rates_pass_through_an_edf(data, tmp_path):
    recording = open_recording(data / "formats/test_generator.bdf", channels=["ramp 7Hz"])
    write_recording(recording, tmp_path / "out.bdf")
    for before, after in zip(
        *(edfio.read_bdf(p).signals for p in (recording.path, tmp_path / "out.bdf")), strict=True
    ):
        np.testing.assert_array_equal(after.data, before.data)
    assert "cannot hold 'sine 5Hz'" in write_recording(recording, tmp_path / "out.csv")[0]


@pytest.mark.parametrize("suffix", [".edf", ".fif"])
def test_mne_reads_markers_and_annotations_that_came_from_text(data, tmp_path, suffix):
    recording = replace(open_recording(data / "eeg/muse.csv"), annotations=(Annotation(2, 0.5, "仰卧"),))
    write_recording(recording, tmp_path / f"out{suffix}")
    raw = mne.io.read_raw(tmp_path / f"out{suffix}", verbose="error")
    assert (raw.n_times, raw.info["sfreq"]) == (30732, 256)
    assert np.bincount(raw.get_data("Marker0")[0].astype(int)).tolist() == [30535, 108, 89]
    assert raw.annotations.onset.tolist() == [2]
    assert open_recording(tmp_path / f"out{suffix}").annotations == recording.annotations


def test_fif_is_in_volts_and_keeps_sensor_positions(data, tmp_path):
    for name in ("eeg/S001R01.edf", "formats/test_elekta_3ch_raw.fif", "formats/test.vhdr"):
        write_recording(open_recording(data / name), tmp_path / "out.fif")
        before, after = (
            mne.io.read_raw(path, verbose="error") for path in (data / name, tmp_path / "out.fif")
        )
        np.testing.assert_allclose(after.get_data(), before.get_data(), rtol=1e-6, atol=1e-20)
        assert after.get_channel_types() == before.get_channel_types()
        np.testing.assert_allclose(
            after.annotations.onset - after.first_time,
            before.annotations.onset - before.first_time,
            atol=1e-4,
        )
        assert np.isfinite(after.info["chs"][0]["loc"][:3]).all()


def test_csv_keeps_every_column_of_a_text_file(data, tmp_path):
    write_recording(open_recording(data / "sensors/pump.csv"), tmp_path / "out.csv")
    before = list(csv.reader((data / "sensors/pump.csv").read_text().splitlines(), delimiter=";"))
    after = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [after[0], [row[0] for row in after]] == [before[0], [row[0] for row in before]]
    np.testing.assert_array_equal(*(np.array(rows)[1:, 1:].astype(float) for rows in (before, after)))


def test_no_text_in_a_csv_can_run_as_a_formula(tmp_path):
    names = ("=1+1", "<script>", '@a,"b"')
    write_recording(made(names=names, annotations=(Annotation(0, 1, "-cmd|x"),)), tmp_path / "out.csv")
    header, first, *_ = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert (header[1:4], first[4]) == (["'=1+1", "<script>", '\'@a,"b"'], "'-cmd|x")
    assert open_recording(tmp_path / "out.csv").info.channels == names


@pytest.mark.parametrize("suffix", [".edf", ".fif"])
def test_long_and_foreign_names_stay_distinct(tmp_path, suffix):
    write_recording(
        made(names=[f"Temperatur des {x} Kühlers: Halle" for x in "上中下"]), tmp_path / f"out{suffix}"
    )
    names = mne.io.read_raw(tmp_path / f"out{suffix}", verbose="error").ch_names
    assert len(set(names)) == 3
    assert all(name.startswith("Temperatu") for name in names)


@pytest.mark.parametrize("suffix", [".edf", ".csv", ".npy", ".wav", ".fif"])
def test_a_full_disk_gets_one_line_and_leaves_nothing(tmp_path, suffix):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot write"):
            write_recording(made(), tmp_path / f"out{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".edf", ".csv", ".npy", ".wav", ".fif"])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path, suffix):
    def interrupted(_):
        yield Piece(0, NOISE)
        raise KeyboardInterrupt

    (tmp_path / f"out{suffix}").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_recording(replace(made(), read=interrupted), tmp_path / f"out{suffix}")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_input_is_safe_under_any_name(tmp_path):
    write_recording(made(), tmp_path / "in.csv")
    (tmp_path / "soft.csv").symlink_to("in.csv")
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "in.csv")
    for name in ("in.csv", "soft.csv", "hard.csv"):
        with pytest.raises(InputError, match="would overwrite the input"):
            write_recording(open_recording(tmp_path / "in.csv"), tmp_path / name)


@pytest.mark.parametrize("scale", [1e-13, 1, 1e15])
def test_csv_holds_twelve_digits_of_any_value(tmp_path, scale):
    samples = NOISE * scale
    samples[0], samples[1, 0] = (0, np.nan, np.inf), -np.inf
    write_recording(made(samples), tmp_path / "out.csv")
    np.testing.assert_allclose(
        np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)[:, 1:], samples, rtol=6e-12
    )
    np.testing.assert_allclose(contents(open_recording(tmp_path / "out.csv"))[1], samples, rtol=1e-11)


def test_csv_keeps_the_unit_that_stood_under_a_time_column(tmp_path):
    rows = (f"{i / 2},{a},{b}" for i, (a, b, _) in enumerate(NOISE))
    (tmp_path / "in.csv").write_text("time,a,b\nms,V,V\n" + "\n".join(rows))
    write_recording(open_recording(tmp_path / "in.csv"), tmp_path / "out.csv")
    assert open_recording(tmp_path / "out.csv").sample_rate == 2000


def test_an_edf_whose_digital_range_has_decimals_can_be_written_again(tmp_path):
    write_recording(made(), tmp_path / "in.edf")
    content = (tmp_path / "in.edf").read_bytes()
    (tmp_path / "in.edf").write_bytes(
        content.replace(b"-32768  ", b"-32768.0").replace(b"32767   ", b"32767.00")
    )
    write_recording(open_recording(tmp_path / "in.edf"), tmp_path / "out.edf")
    assert (tmp_path / "out.edf").read_bytes() == content


@pytest.mark.parametrize("rate", [250.0, 256.0, 160.0, 500.0, 1000.0, 100.0, 2048.0])
def test_an_edf_of_any_length_has_the_exact_rate(tmp_path, rate):
    for length in range(990, 1010):
        write_recording(made(NOISE[:length], rate), tmp_path / "out.edf")
        assert mne.io.read_raw_edf(tmp_path / "out.edf", verbose="error").info["sfreq"] == rate
        assert contents(open_recording(tmp_path / "out.edf"))[0] == [(0, length)]


def test_edf_records_keep_to_the_specified_size(tmp_path):
    notes = tuple(Annotation(i / 500, 0, "a long remark " * 9) for i in range(500))
    wide = made(np.resize(NOISE, (2000, 30)), 1000.0, [f"e{i}" for i in range(30)], annotations=notes)
    for name, read in (("out.edf", edfio.read_edf), ("out.bdf", edfio.read_bdf)):
        write_recording(wide, tmp_path / name)
        back = read(tmp_path / name)
        assert (
            (tmp_path / name).stat().st_size - back.bytes_in_header_record
        ) / back.num_data_records <= 61_440
        assert len(back.annotations) == 500


@pytest.mark.parametrize(
    ("unit", "volts"),
    [("microvolt", 1e-6), ("Millivolts", 1e-3), ("\u03bcV", 1e-6), ("nV", 1e-9), ("volts", 1), ("uv", 1e-6)],
)
@pytest.mark.parametrize("suffix", [".edf", ".fif"])
def test_mne_gets_volts_however_the_unit_is_spelt(tmp_path, unit, volts, suffix):
    recording = replace(made(), columns=tuple(Column(name, unit, "eeg") for name in "abc"))
    write_recording(recording, tmp_path / f"out{suffix}")
    found = mne.io.read_raw(tmp_path / f"out{suffix}", verbose="error").get_data().T
    np.testing.assert_allclose(found[: len(NOISE)] / volts, NOISE, atol=2e-4)


def test_an_edf_with_gaps_and_a_slower_trigger_is_continuous_for_other_readers(data, tmp_path):
    write_recording(open_recording(data / "formats/edfPlusD.edf"), tmp_path / "out.edf")
    with pyedflib.EdfReader(str(tmp_path / "out.edf")) as reader:
        assert reader.getFileDuration() == 20
    codes = np.repeat([0.0, 9, 0, 0], 5)
    pieces = [Piece(start, NOISE[:200], {"Trigger": codes}) for start in (0, 303)]
    slow = Column("Trigger", role="marker", rate=10, edf_header=SLOW_HEADER)
    recording = replace(made(rate=100.0), columns=(*made().columns, slow), read=lambda _: iter(pieces))
    for suffix in (".edf", ".fif"):
        write_recording(recording, tmp_path / f"slow{suffix}")
        raw = mne.io.read_raw(tmp_path / f"slow{suffix}", preload=True, verbose="error")
        events = mne.find_events(raw, verbose="error")
        np.testing.assert_allclose(events[:, [0, 2]], [[50, 9], [353, 9]], atol=3)


def test_a_biosemi_trigger_keeps_its_code_and_sample(data, tmp_path):
    for suffix in (".fif", ".edf", ".bdf"):
        write_recording(open_recording(data / "formats/test.bdf"), tmp_path / f"out{suffix}")
        raw = mne.io.read_raw(tmp_path / f"out{suffix}", verbose="error")
        assert mne.find_events(raw, verbose="error")[:, [0, 2]].tolist() == [[589, 128]]


def test_text_markers_become_annotations(tmp_path):
    cues = {10: "left", 50: "rest", 51: "rest", 52: "rest"}
    rows = (f"{i / 100},{a},{b},{cues.get(i, '')}" for i, (a, b, _) in enumerate(NOISE))
    (tmp_path / "in.csv").write_text("time,a,b,Marker\n" + "\n".join(rows))
    write_recording(open_recording(tmp_path / "in.csv"), tmp_path / "out.edf")
    assert edfio.read_edf(tmp_path / "out.edf").annotations == ((0.1, None, "left"), (0.5, 0.03, "rest"))


def test_what_a_format_cannot_hold_or_must_assume_is_said(tmp_path):
    stated, unstated = (tuple(Column(name, unit, "eeg") for name in "abc") for unit in ("nV", ""))
    assert write_recording(replace(made(), columns=stated), tmp_path / "a.csv") == [
        "a.csv cannot hold the units (nV)."
    ]
    for scale, unit in ((20, "µV"), (0.02, "mV"), (2e-5, "V")):
        said = write_recording(replace(made(NOISE * scale), columns=unstated), tmp_path / "a.fif")
        assert said == [f"No unit is stated, so {unit} is assumed."]
