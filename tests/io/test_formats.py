"""Formats that are read through their makers' libraries, and those that are refused."""

import struct
from datetime import UTC, datetime

import h5py
import mffpy
import mne
import numpy as np
import pytest
import scipy.io
import wfdb
from mffpy.bin_writer import BinWriter
from mne.io._read_raw import _get_supported

from streamica.errors import InputError
from streamica.io.formats.catalogue import FORMATS
from streamica.io.reading import open_recording
from streamica.io.writing import write_recording

NAMES = ("Fp1", "Fp2", "Cz")
COUNTS = np.random.default_rng(0).integers(-500, 500, (1000, 3)).astype("<i2")  # of 0.5 µV, at 250 Hz


def gdf(folder):
    head = b"GDF 1.25" + b"X X".ljust(160) + b"2020010112000000" + struct.pack("<q44xqIII", 1024, 4, 1, 1, 3)
    head += b"".join(name.encode().ljust(16) for name in NAMES) + b" " * 240 + b"uV      " * 3
    head += struct.pack("<6d6q", *[-500] * 3, *[500] * 3, *[-1000] * 3, *[1000] * 3) + b" " * 240
    head += struct.pack("<6i96x", *[250] * 3, *[3] * 3)
    (folder / "rec.gdf").write_bytes(head + COUNTS.reshape(4, 250, 3).transpose(0, 2, 1).tobytes() + b"\0")
    return "rec.gdf"


def persyst(folder):
    COUNTS.tofile(folder / "rec.dat")
    (folder / "rec.lay").write_text(
        "[FileInfo]\nFile=rec.dat\nFileType=Interleaved\nSamplingRate=250\nHeaderLength=0\nCalibration=0.5\n"
        "WaveformCount=3\nDataType=0\n[ChannelMap]\nFp1=1\nFp2=2\nCz=3\n[Patient]\nFirst=\nMI=\nLast=\nSex=\n"
        "Hand=\nID=\nBirthDate=//\nTestDate=01/01/2020\nTestTime=12:00:00\n[Comments]\n"
    )
    return "rec.dat"


def nicolet(folder):
    COUNTS.tofile(folder / "rec.data")
    (folder / "rec.head").write_text(
        "start_ts=2020-01-01 12:00:00.000\nnum_samples=1000\nsample_freq=250\nconversion_factor=0.5\n"
        "num_channels=3\nelec_names=[Fp1,Fp2,Cz]\n"
    )
    return "rec.data"


def physionet(folder):
    wfdb.wrsamp(
        "rec", 250, ["uV"] * 3, list(NAMES), d_signal=COUNTS, fmt=["212"] * 3, adc_gain=[2] * 3,
        baseline=[0] * 3, write_dir=folder,
    )  # fmt: skip
    return "rec.hea"


def samples_of(recording):
    return np.concatenate([block.samples for block in recording.blocks(333)])


@pytest.mark.parametrize("write", [gdf, persyst, nicolet, physionet])
def test_a_format_gives_its_microvolts_and_keeps_them_in_fif_and_edf(tmp_path, write):
    recording = open_recording(tmp_path / write(tmp_path))
    assert [name.upper() for name in recording.info.channels] == ["FP1", "FP2", "CZ"]
    assert recording.sample_rate == 250
    np.testing.assert_allclose(samples_of(recording), COUNTS / 2, atol=1e-4)
    for result in (tmp_path / "out_raw.fif", tmp_path / "out.edf"):
        write_recording(recording, result)
        volts = mne.io.read_raw(result, verbose="error").get_data().T
        np.testing.assert_allclose(volts * 1e6, COUNTS / 2, atol=0.01)


def test_a_recording_that_is_a_folder(tmp_path):
    microvolts = np.random.default_rng(0).normal(0, 20, (33, 500)).astype(np.float32)
    writer, samples = mffpy.Writer(str(tmp_path / "rec.mff")), BinWriter(250)
    writer.addxml("fileInfo", recordTime=datetime(2020, 1, 1, tzinfo=UTC))
    writer.add_coordinates_and_sensor_layout("HydroCel GSN 32 1.0")
    samples.add_block(microvolts)
    writer.addbin(samples)
    writer.write()
    np.testing.assert_allclose(samples_of(open_recording(tmp_path / "rec.mff")), microvolts.T, atol=1e-4)


def test_a_bci2000_file_is_told_from_a_table_and_claims_no_unit(tmp_path):
    head = "HeaderLen= 200 SourceCh= 3 StatevectorLen= 1\n[ Parameter Definition ]\nSamplingRate= 250\n"
    rows = np.c_[COUNTS.view(np.uint8), np.zeros(len(COUNTS), np.uint8)]
    (tmp_path / "rec.dat").write_bytes(head.encode().ljust(200, b"\n") + rows.tobytes())
    recording = open_recording(tmp_path / "rec.dat")
    assert (recording.sample_rate, recording.info.units) == (250, ())
    np.testing.assert_array_equal(samples_of(recording), COUNTS)


def test_wfdb_keeps_every_sample_of_a_faster_signal_and_its_annotations(tmp_path):
    signals = [*COUNTS.T[:2], COUNTS[:500, 2]]
    wfdb.wrsamp(
        "rec", 125, ["mV"] * 3, ["I", "II", "Resp"], e_d_signal=signals, samps_per_frame=[2, 2, 1],
        fmt=["16"] * 3, adc_gain=[1] * 3, baseline=[0] * 3, write_dir=tmp_path,
    )  # fmt: skip
    wfdb.wrann("rec", "atr", np.array([125, 250]), ["N", "V"], write_dir=tmp_path)
    write_recording(open_recording(tmp_path / "rec.hea"), tmp_path / "out.edf")
    for recording in map(open_recording, (tmp_path / "rec.hea", tmp_path / "out.edf")):
        assert (recording.info.channels, recording.sample_rate) == (("I", "II"), 250)
        np.testing.assert_allclose(samples_of(recording), COUNTS[:, :2], atol=0.02)
        np.testing.assert_allclose(next(recording.pieces()).others["Resp"], signals[2], atol=0.02)
        assert [(note.onset, note.text) for note in recording.annotations] == [(1, "N"), (2, "V")]


def test_a_file_that_only_shares_a_recordings_name_does_not_open_it(tmp_path):
    physionet(tmp_path)
    scipy.io.savemat(tmp_path / "rec.mat", {"x": COUNTS})
    assert open_recording(tmp_path / "rec.dat").info.channels == NAMES
    with pytest.raises(InputError, match="MATLAB"):
        open_recording(tmp_path / "rec.mat")


def test_the_catalogue_has_every_suffix_that_mne_reads():
    listed = {ending for format in FORMATS for ending in (*format.suffixes, *format.parts)}
    assert {suffix.removesuffix(".gz") for suffix in _get_supported()} - listed == {
        ".asc"
    }  # read_raw fails on those


@pytest.mark.parametrize("suffix", [".dat", ".data", ".asc", ".txt", ".bin", ".raw", ".eeg"])
def test_a_table_is_a_table_whatever_format_shares_its_suffix(tmp_path, suffix):
    np.savetxt(tmp_path / f"table{suffix}", COUNTS / 2)
    np.testing.assert_array_equal(
        samples_of(open_recording(tmp_path / f"table{suffix}", None, 250)), COUNTS / 2
    )


@pytest.mark.parametrize(
    ("name", "write", "said"),
    [
        ("rec.mat", lambda path: scipy.io.savemat(path, {"x": COUNTS}), "is a MATLAB file.*writematrix"),
        ("rec.h5", lambda path: h5py.File(path, "w").close(), "is an HDF5 file.*h5py"),
        ("rec.npz", lambda path: np.savez(path, COUNTS), "is an archive of arrays.*numpy.save"),
        ("rec.fdt", COUNTS.tofile, r"give its header: EEGLAB \(.set\)"),
        ("rec.csv", lambda path: path.write_text("a,b\n1,2\n", "utf-16"), "Save the table as CSV UTF-8"),
        ("rec.xyz", COUNTS.tofile, "Export it as EDF"),
        ("rec.mff", lambda path: path.mkdir(), "rec.mff"),
        ("rec", lambda path: path.mkdir(), "is a folder"),
    ],
)
def test_anything_else_is_refused_by_name_with_a_way_to_convert_it(tmp_path, name, write, said):
    write(tmp_path / name)
    with pytest.raises(InputError, match=said):
        open_recording(tmp_path / name)
