"""Markers and triggers through a real daemon: to subscribers, into the record, and out as annotations."""

import subprocess

import mne
import numpy as np
import pytest

from benchmarks._daemon import STREAMICA, Daemon, collecting, mixture, wait_until
from streamica import Producer
from streamica.errors import InputError
from streamica.io.reading import open_recording
from streamica.io.record_reader import read_takes
from streamica.io.writing import write_recording
from streamica.records import Marker

SAMPLES, _ = mixture(3, 1000)


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--record", "record.sica") as daemon:
        yield daemon.ready()


def take_of(daemon, name):
    (take,) = [take for take in read_takes(daemon.folder / "record.sica") if take.info.name == name]
    return take


def values(messages, kind):
    return [message.value for message in messages if message.kind == kind]


def test_markers_are_published_and_recorded_at_their_samples(daemon, tmp_path):
    with collecting(daemon.publish, ["marker", "cleaned"], stream="marks") as messages:
        with Producer(daemon.listen, 3, 100, name="marks") as producer:
            producer.mark("start")
            producer.mark("ahead", 250, duration=1.5, channels=["ch2"])
            producer.send(SAMPLES[:100], start=40)
            producer.mark("late", 90)
            producer.mark("in the gap", 150)
            producer.send(SAMPLES[100:300], start=200)
            producer.mark("=réponse", np.int64(399))
            producer.flush()
            assert take_of(daemon, "marks").markers()[-1].text == "=réponse"
            producer.mark("end")
            producer.mark("never reached", 5000)
        wait_until(lambda: len(values(messages, "marker")) == 7, "the markers")
    expected = [Marker(40, "start"), Marker(90, "late"), Marker(150, "in the gap")]
    expected += [Marker(250, "ahead", 1.5, ("ch2",)), Marker(399, "=réponse"), Marker(400, "end")]
    expected += [Marker(5000, "never reached")]
    assert values(messages, "marker") == take_of(daemon, "marks").markers() == expected
    assert [marker for block in values(messages, "cleaned") for marker in block.markers] == expected[:4]

    recording = open_recording(daemon.folder / "record.sica", stream="marks")
    assert recording.omissions == ["Markers from before or after the samples are left out: 1."]
    for name in ("marks_raw.fif", "marks.edf"):
        write_recording(recording, tmp_path / name)
        notes = mne.io.read_raw(tmp_path / name, verbose="error").annotations
        found = [(round(100 * note["onset"]) + 40, note["description"]) for note in notes]
        assert [pair for pair in found if "BAD" not in pair[1]] == [(m.sample, m.text) for m in expected[:6]]


def test_a_bad_marker_is_refused_and_costs_nothing(daemon):
    with Producer(daemon.listen, 3, 100, name="bad") as producer:
        for arguments in [("a", -1), ("a", 1.5), ("a", "3"), ("a", 0, -1), ("a" * 70_000,), ("\ud800",)]:
            with pytest.raises(InputError, match="marker"):
                producer.mark(*arguments)
        for number in range(2000):  # more than one message holds
            producer.mark(number)
        producer.send(SAMPLES[:2])
    assert take_of(daemon, "bad").markers() == [Marker(0, str(number)) for number in range(2000)]


def test_play_sends_a_files_trigger_annotations_and_positions(daemon, tmp_path):
    codes = np.zeros(len(SAMPLES))
    codes[[100, 700]] = 3, 255
    info = mne.create_info(["E1", "E2", "E3", "STI 014"], 100, ["eeg"] * 3 + ["stim"])
    raw = mne.io.RawArray(np.vstack([1e-5 * SAMPLES.T, codes]), info, verbose="error")
    places = {"E1": (0.0625, 0, 0.0625), "E2": (0, 0.0625, 0.0625), "E3": (0, 0, 0.125)}
    raw.set_montage(mne.channels.make_dig_montage(places, coord_frame="head"), verbose="error")
    raw.set_annotations(mne.Annotations([1, 7.5], [0, 0.5], ["go", "stop"]))
    raw.save(tmp_path / "in_raw.fif", verbose="error")
    play = ["play", tmp_path / "in_raw.fif", "--connect", daemon.listen, "--speed", "0", "--name", "file"]
    with collecting(daemon.publish, ["model", "cleaned"], stream="file") as messages:
        subprocess.run([*STREAMICA, *play], check=True)
        wait_until(lambda: sum(len(b.samples) for b in values(messages, "cleaned")) == len(codes), "samples")
    np.testing.assert_array_equal(
        np.concatenate([b.samples[:, 3] for b in values(messages, "cleaned")]), codes
    )
    assert not values(messages, "model")[-1].unmixing[:, 3].any()

    write_recording(open_recording(daemon.folder / "record.sica", stream="file"), tmp_path / "out_raw.fif")
    out = mne.io.read_raw(tmp_path / "out_raw.fif", verbose="error")
    np.testing.assert_array_equal(mne.find_events(out, verbose="error"), [[100, 0, 3], [700, 0, 255]])
    assert [tuple(note.values())[:3] for note in out.annotations] == [(1, 0, "go"), (7.5, 0.5, "stop")]
    np.testing.assert_array_equal([ch["loc"][:3] for ch in out.info["chs"][:3]], list(places.values()))


def test_markers_come_once_across_a_killed_gateway(daemon):
    with Producer(daemon.listen, 3, 100, name="kill") as producer:
        for start in range(0, 400, 10):
            if start in (100, 390):
                daemon.family()["gateway"].kill()
            producer.mark(f"at {start}")
            producer.send(SAMPLES[start : start + 10])
            if start == 200:
                producer.flush()
        producer.mark("at 400")
    assert take_of(daemon, "kill").markers() == [Marker(start, f"at {start}") for start in range(0, 410, 10)]
