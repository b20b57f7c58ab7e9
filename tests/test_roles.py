import numpy as np
import pytest

from streamica.io.reading import open_recording
from streamica.records import StreamInfo
from streamica.roles import signal_mask


def signals(names, types=""):
    info = StreamInfo(tuple(names.split(",")), 100.0, types=tuple(types.split(",")) if types else ())
    return ",".join(np.array(info.channels)[signal_mask(info)])


@pytest.mark.parametrize(
    ("names", "types", "expected"),
    [
        ("Fp1,Cz,EOG,Counter,Trigger,Battery Level,Accel X", "", "Fp1,Cz,EOG"),
        ("Fp1,Cz,Counter", "eeg,eeg,eeg", "Fp1,Cz"),
        ("RAW-AF7,FP1-F7,Gyro X", "", "RAW-AF7,FP1-F7"),
        ("a,b,c,d", "EEG,EEG,stim,misc", "a,b"),
        ("time,accel x,accel y,gyro z", "", "accel x,accel y,gyro z"),
        ("a,b", "misc,misc", "a,b"),
        ("time,Marker 1 X,Marker 1 Y", "", "Marker 1 X,Marker 1 Y"),
        ("time,counter", "", "time,counter"),
        ("thumb,index,Trigger", ",signal,", "thumb,index"),
    ],
)
def test_only_signals_are_separated(names, types, expected):
    assert signals(names, types) == expected


def test_a_channel_chosen_in_a_file_is_separated(tmp_path):
    samples = np.random.default_rng(0).normal(size=(99, 4))
    np.savetxt(tmp_path / "a.csv", samples, delimiter=",", header="Fp1,Cz,Accel X,Trigger", comments="")
    info = open_recording(tmp_path / "a.csv", ["1-4"], 100).info
    assert signal_mask(info).tolist() == [True] * 4


def test_beside_eeg_a_channel_in_another_unit_is_another_sensor():
    info = StreamInfo(("EEG Fp1", "EEG Cz", "X1", "HR", "X2"), 100.0, units=("uV", "uV", "mV", "bpm", "%"))
    assert signal_mask(info).tolist() == [True, True, True, False, False]
