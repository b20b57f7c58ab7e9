"""One recording, saved by other programs in each format, written by us in each, and read by others again."""

from datetime import UTC, date, datetime, time, timedelta

import edfio
import mne
import numpy as np
import pandas as pd
import pyedflib
import pytest
import scipy.io
import soundfile

from streamica.io.reading import open_recording
from streamica.io.writing import write_recording
from tests.io.xdf_files import xdf_file, xdf_stream

RATE, ROWS = 250, 2250
NAMES = ["Fp1", "Cz", "O2"]
MICROVOLTS = (np.random.default_rng(0).laplace(size=(ROWS, 3)) * 20).round(2)
EVENTS = [[100, 7], [589, 128], [2000, 40_000]]
CODES = np.zeros(ROWS)
for sample, code in EVENTS:
    CODES[sample : sample + 5] = code
ONSETS, TEXTS = [1.0, 7.5], ["left", "eyes closed"]
STARTED = datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC)
SUBJECT = {"his_id": "P-7", "sex": 2, "birthday": date(1990, 5, 2), "first_name": "A", "last_name": "B"}
PASSBAND = (0.5, 70)
GAP = slice(1000, 1101)  # in the formats that can skip time
KEPT = np.delete(np.arange(ROWS), GAP)
FIRST_SAMP = 500


def save_edf(path):
    is_bdf = path.suffix == ".bdf"
    file, signal = (edfio.Bdf, edfio.BdfSignal) if is_bdf else (edfio.Edf, edfio.EdfSignal)
    signals = [
        signal(values, RATE, label=name, physical_dimension="uV", prefiltering="HP:0.5Hz LP:70Hz")
        for name, values in zip(NAMES, MICROVOLTS.T, strict=True)
    ]
    if is_bdf:  # with the amplifier's flags, and a header that calls them microvolts
        stored = (CODES + 0x980000 - 2**24) / 32
        status = signal(
            stored, RATE, label="Status", physical_dimension="uV", physical_range=(-262144, 262144)
        )
        status.digital[:] = stored * 32
    else:
        status = signal(CODES, RATE, label="Status", physical_range=(0, 65535))
    file(
        [*signals, status],
        patient=edfio.Patient(code="P-7", sex="F", birthdate=SUBJECT["birthday"], name="A_B"),
        recording=edfio.Recording(startdate=STARTED.date()),
        starttime=time(5, 6, 7),
        annotations=[
            edfio.EdfAnnotation(onset, None, text) for onset, text in zip(ONSETS, TEXTS, strict=True)
        ],
    ).write(path)


def save_fif(path):
    info = mne.create_info([*NAMES, "Status"], RATE, ["eeg"] * 3 + ["stim"])
    info["subject_info"] = SUBJECT
    with info._unlock():
        info["highpass"], info["lowpass"] = PASSBAND
    raw = mne.io.RawArray(np.c_[MICROVOLTS * 1e-6, CODES].T, info, first_samp=FIRST_SAMP)
    raw.set_meas_date(STARTED - timedelta(seconds=FIRST_SAMP / RATE))
    raw.set_annotations(mne.Annotations(ONSETS, 0, TEXTS)).save(path)


def save_brainvision(path):
    channels = "".join(f"Ch{i}={name},,1,microvolts\n" for i, name in enumerate(NAMES, 1))
    path.write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nDataFile=in.eeg\n"
        "MarkerFile=in.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\nNumberOfChannels=4\n"
        "SamplingInterval=4000\n[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\n"
        f"{channels}Ch4=Status,,1,uV\n"
    )
    resumed = STARTED + timedelta(seconds=GAP.stop / RATE)
    marks = [
        f"New Segment,,1,1,0,{STARTED:%Y%m%d%H%M%S%f}",
        f"New Segment,,1001,1,0,{resumed:%Y%m%d%H%M%S%f}",
    ]
    marks += [
        f"Comment,{text},{KEPT.searchsorted(s * RATE) + 1},0,0" for s, text in zip(ONSETS, TEXTS, strict=True)
    ]
    path.with_suffix(".vmrk").write_text(
        "Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\n"
        + "".join(f"Mk{i}={mark}\n" for i, mark in enumerate(marks, 1))
    )
    np.c_[MICROVOLTS, CODES][KEPT].astype("<f4").tofile(path.with_suffix(".eeg"))


def save_eeglab(path):
    events = [(text, KEPT.searchsorted(s * RATE) + 1.0, 0.0) for s, text in zip(ONSETS, TEXTS, strict=True)]
    events.insert(1, ("boundary", GAP.start + 0.5, float(GAP.stop - GAP.start)))
    fields = {"data": np.c_[MICROVOLTS, CODES][KEPT].T, "srate": float(RATE), "nbchan": 4, "trials": 1}
    fields |= {
        "pnts": len(KEPT),
        "xmin": 0.0,
        "chanlocs": np.rec.fromarrays([[*NAMES, "Status"]], names="labels"),
    }
    scipy.io.savemat(path, fields | {"event": np.rec.fromrecords(events, names="type,latency,duration")})


def save_xdf(path):
    table = np.c_[MICROVOLTS, CODES][KEPT]
    eeg = xdf_stream(1, "EEG", RATE, "float32", 50 + KEPT / RATE, table, [*NAMES, "Status"], unit="microvolt")
    markers = xdf_stream(2, "Markers", 0, "string", 50 + np.array(ONSETS), [[text] for text in TEXTS])
    path.write_bytes(xdf_file(eeg, markers))


def save_csv(path):
    table = pd.DataFrame(np.c_[np.arange(ROWS) / RATE, MICROVOLTS, CODES], columns=["time", *NAMES, "Status"])
    rows = np.rint(np.array(ONSETS) * RATE).astype(int)
    table.loc[rows, "annotation"], table.loc[rows, "annotation duration (s)"] = TEXTS, 0
    table.iloc[KEPT].to_csv(path, index=False)


SAVERS = {".edf": save_edf, ".bdf": save_edf, ".fif": save_fif, ".vhdr": save_brainvision}
SAVERS |= {".set": save_eeglab, ".xdf": save_xdf, ".csv": save_csv}
SAVERS |= {
    ".npy": lambda path: np.save(path, MICROVOLTS),
    ".wav": lambda path: soundfile.write(path, MICROVOLTS, RATE, "FLOAT"),
}
NAMELESS, WITH_GAP, WITH_PERSON = (
    (".npy", ".wav"),
    (".vhdr", ".set", ".xdf", ".csv"),
    (".edf", ".bdf", ".fif"),
)


@pytest.fixture(autouse=True)
def quiet_mne():
    with mne.use_log_level("error"):
        yield


@pytest.fixture(params=SAVERS)
def source(request):
    return request.param


@pytest.fixture
def converted(source, tmp_path):
    def converted(target):
        SAVERS[source](tmp_path / f"in{source}")
        recording = open_recording(tmp_path / f"in{source}", sample_rate=RATE if source == ".npy" else None)
        write_recording(recording, tmp_path / f"out{target}")
        return tmp_path / f"out{target}"

    return converted


def assert_samples(source, found, per_microvolt=1.0):
    rows = KEPT if source in WITH_GAP else slice(ROWS)
    np.testing.assert_allclose(found[rows, :3] / per_microvolt, MICROVOLTS[rows], atol=0.01)


def assert_annotations(onsets, texts):
    found = [(round(s, 5), text.removeprefix("Comment/")) for s, text in zip(onsets, texts, strict=True)]
    added = ("BAD_ACQ_SKIP", "New Segment/", "boundary")
    assert [note for note in found if note[1] not in added] == list(zip(ONSETS, TEXTS, strict=True))


def events_in(codes):
    return [[row, codes[row]] for row in np.flatnonzero(np.diff(codes) > 0) + 1]


@pytest.mark.parametrize("target", WITH_PERSON)
def test_mne_finds_the_same_recording(source, converted, target):
    raw = mne.io.read_raw(converted(target)).drop_channels("time", on_missing="ignore")
    assert (raw.info["sfreq"], raw.n_times) == (RATE, ROWS)
    assert_samples(source, raw.get_data().T, 1 if source in NAMELESS else 1e-6)
    if source in NAMELESS:
        return
    assert raw.get_channel_types() == ["eeg"] * 3 + ["stim"]
    assert raw.first_samp == (FIRST_SAMP if source == target == ".fif" else 0)
    assert (mne.find_events(raw)[:, [0, 2]] - [raw.first_samp, 0]).tolist() == EVENTS
    assert_annotations(raw.annotations.onset - raw.first_time, raw.annotations.description)
    skipped = np.flatnonzero(np.isnan(raw.get_data(reject_by_annotation="NaN")[0]))
    assert skipped.tolist() == (list(range(ROWS)[GAP]) if source in WITH_GAP else [])
    if source in (*WITH_PERSON, ".vhdr"):
        assert raw.info["meas_date"] + timedelta(seconds=raw.first_time) == STARTED
    if source in WITH_PERSON:
        assert dict(raw.info["subject_info"]) == SUBJECT
        assert (raw.info["highpass"], raw.info["lowpass"]) == PASSBAND


@pytest.mark.parametrize("target", [".edf", ".bdf"])
def test_pyedflib_and_edfio_find_the_same_recording(source, converted, target):
    path = converted(target)
    edf = (edfio.read_edf if target == ".edf" else edfio.read_bdf)(path)
    with pyedflib.EdfReader(str(path)) as reader:
        signals = np.array([reader.readSignal(i) for i in range(reader.signals_in_file)])
        onsets, _, texts = reader.readAnnotations()
        rates = {*reader.getSampleFrequencies(), *(signal.sampling_frequency for signal in edf.signals)}
        unit = reader.getPhysicalDimension(0)
    assert rates == {RATE} and edf.is_continuous and unit == edf.signals[0].physical_dimension
    np.testing.assert_allclose(signals, [signal.data for signal in edf.signals], atol=1e-9)
    assert_samples(source, signals.T, 1e-6 if unit == "V" else 1)
    if source not in NAMELESS:
        assert unit == ("V" if source == ".fif" else "uV")
        assert events_in(signals[3] % 2**16) == EVENTS
        assert_annotations(onsets, texts)
        assert_annotations([note.onset for note in edf.annotations], [note.text for note in edf.annotations])


@pytest.mark.parametrize(("target", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_pandas_finds_the_same_recording(source, converted, target, separator):
    table = pd.read_csv(converted(target), sep=separator)
    table.index = np.rint(table.iloc[:, 0] * RATE).astype(int)
    assert table.index.tolist() == list(KEPT if source in WITH_GAP else range(ROWS))
    table = table.reindex(range(ROWS))
    assert_samples(source, table.iloc[:, 1:4].to_numpy(), 1e-6 if source == ".fif" else 1)
    if source not in NAMELESS:
        assert events_in(table["Status"].to_numpy()) == EVENTS
        assert_annotations(table["annotation"].dropna().index / RATE, table["annotation"].dropna())


@pytest.mark.parametrize("target", NAMELESS)
def test_plain_arrays_hold_the_same_samples(source, converted, target):
    samples, rate = (
        soundfile.read(converted(target)) if target == ".wav" else (np.load(converted(target)), RATE)
    )
    assert (samples.shape, rate) == ((ROWS, 3), RATE)
    assert_samples(source, samples, 1e-6 if source == ".fif" else 1)
