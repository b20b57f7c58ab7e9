"""Against real liblsl. Each scenario runs in a network namespace of its own, with this file as its script."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from benchmarks._daemon import wait_until
from streamica import simulate
from streamica.errors import InputError, StreamicaError
from streamica.io.lsl import Outlets, open_lsl
from streamica.io.record_reader import read_takes
from streamica.net.sockets import DEFAULT_PUBLISH
from streamica.net.subscriber import fetch_status
from streamica.records import Block, Marker, StreamInfo, numbered_channels
from tests.isolation import assert_isolated, can_isolate, run_isolated

RATE = 100.0
LABELS = ["Fp1", "<Fp2>", "Cz", "TRIGGER"]


def device(name="Ann's EEG", labels=LABELS, rate=RATE, source_id="", content="float32"):
    import pylsl

    described = pylsl.StreamInfo(name, "EEG", len(labels), rate, content, source_id)
    described.set_channel_labels(labels)
    described.set_channel_units("microvolts")
    described.set_channel_types("EEG")
    return pylsl.StreamOutlet(described)


def reader(name):
    import pylsl

    (stream,) = pylsl.resolve_byprop("name", name, timeout=300)
    inlet = pylsl.StreamInlet(stream, as_numpy=True)
    inlet.open_stream(60)
    return inlet


def send(outlet, first, count, first_stamp, step=1 / RATE):
    values = np.arange(first, first + count)[:, None] * np.ones(outlet.channel_count)
    stamps = first_stamp + step * np.arange(count)
    outlet.push_chunk(values, stamps.tolist())
    return stamps


def take(blocks, count):
    """The index, first value and timestamp of the next `count` samples."""
    rows, deadline = [], time.monotonic() + 60
    while len(rows) < count:
        assert time.monotonic() < deadline
        block = next(blocks)
        rows += zip(range(block.start, block.end), block.samples[:, 0], block.timestamps, strict=True)
    return np.array(rows).T


def channels_are_described_and_chosen():
    _devices = device(), device("bare", [""] * 3, rate=0)
    info, _ = open_lsl("Ann's EEG")
    units, types = ("microvolts",) * 3 + ("",), ("eeg",) * 3 + ("stim",)
    assert info == StreamInfo(tuple(LABELS), RATE, "Ann's EEG", units, types)
    info, _ = open_lsl("bare", channels=["2-3"], sample_rate=50)
    assert (info.channels, info.sample_rate) == (("ch2", "ch3"), 50)
    assert open_lsl("bare", sample_rate=50, names=["x", "y", "z"])[0].channels == ("x", "y", "z")


def unusable_streams_are_named():
    _devices = [device("irregular", rate=0), device("notes", content="string")]
    _devices += [device("twin", source_id=serial) for serial in "ab"]
    stopped = threading.Event()
    stopped.set()
    with ThreadPoolExecutor(4) as threads:
        opened = {name: threads.submit(open_lsl, name) for name in ("irregular", "notes", "twin", "b")}
    for name, remedy in [("irregular", "--sample-rate"), ("notes", "holds text"), ("twin", "SOURCE_ID")]:
        with pytest.raises(InputError, match=remedy):
            opened[name].result()
    assert opened["b"].result()[0].sample_rate == RATE
    with pytest.raises(StreamicaError, match="stopped"):
        open_lsl("absent", stop=stopped)


def only_lost_samples_make_a_gap():
    outlet, stop = device(), threading.Event()
    _, blocks = open_lsl("Ann's EEG", stop=stop)
    sent = skipped = 0
    for count, first_stamp, step, lost in [
        (100, 1000.0, 1 / RATE, 0),
        (3000, 1001.0, 1 / RATE, 0),  # a burst
        (200, 1033.0, 1e-5, 0),  # a stall, then its samples, stamped on arrival
        (300, 1033.0 + 1 / RATE, 1 / RATE, 0),
        (300, 1041.0 + 1 / RATE, 1 / RATE, 500),  # five seconds lost
        (300, 20.0, 1 / RATE, 0),  # the clock steps back
        (300, 1.7e9, 1 / RATE, 0),  # the clock is set
    ]:
        assert len(next(blocks).samples) == 0
        stamps = send(outlet, sent, count, first_stamp, step)
        index, values, received_stamps = take(blocks, count)
        np.testing.assert_array_equal(values, np.arange(sent, sent + count))
        np.testing.assert_allclose(received_stamps, stamps, rtol=0, atol=0.005)
        np.testing.assert_allclose(index - values, skipped + lost, atol=1 if lost else 0)
        sent, skipped = sent + count, index[0] - values[0]
    stop.set()
    assert list(blocks) == []


def wait_for_reader(outlet, blocks):
    deadline = time.monotonic() + 60
    while not outlet.have_consumers():
        assert time.monotonic() < deadline and len(next(blocks).samples) == 0


def a_restarted_device_is_found_again():
    outlet = device(source_id="first run")
    _, blocks = open_lsl("Ann's EEG")
    send(outlet, 0, 10, 1000.0)
    take(blocks, 10)
    del outlet
    outlet = device(source_id="second run")
    wait_for_reader(outlet, blocks)
    send(outlet, 10, 10, 5.0)
    index, values, _ = take(blocks, 10)
    assert index[0] > 10 and list(values) == list(range(10, 20))
    del outlet
    _rewired = device(labels=LABELS[::-1])
    with pytest.raises(InputError, match="other channels"):
        take(blocks, 1)


def a_frozen_device_gives_way_to_its_successor():
    program = f"import runpy, time; outlet = runpy.run_path({__file__!r})['device'](); time.sleep(300)"
    frozen = subprocess.Popen([sys.executable, "-c", program])
    _, blocks = open_lsl("Ann's EEG")
    frozen.send_signal(signal.SIGSTOP)  # its connection stays open, as when a cable is pulled
    outlet = device()
    wait_for_reader(outlet, blocks)
    send(outlet, 7, 1, 5.0)
    assert take(blocks, 1)[1] == 7


def outlets_keep_metadata_stamps_and_columns():
    info = StreamInfo(("Fp1", "<b>", "VEOG"), RATE, "eeg", ("uV", "uV", "mV"), ("eeg", "eeg", "eog"))
    outlets = Outlets(info, cleaned=True, sources=True)
    cleaned, sources = reader("eeg-cleaned"), reader("eeg-sources")
    described = cleaned.info(60)
    assert (described.type(), described.nominal_srate()) == ("EEG", RATE)
    assert described.get_channel_labels() == ["Fp1", "<b>", "VEOG"]
    assert described.get_channel_units() == ["uV", "uV", "mV"]
    assert described.get_channel_types() == ["EEG", "EEG", "EOG"]
    row = np.array([[1e9 + 0.125, 2, 3]])
    outlets.push(Block(1, row, np.array([1.0])), row, None, ())
    for stamp, ids in [(2.0, (0, 1, 2)), (3.0, (2, 0)), (4.0, (7, 2, 0))]:
        outlets.push(Block(int(stamp), row, np.array([stamp])), row, np.array([ids]) + 10.0, ids)
    np.testing.assert_equal(cleaned.pull_chunk(60, 4), (np.repeat(row, 4, axis=0), [1, 2, 3, 4]))
    np.testing.assert_equal(sources.pull_chunk(60, 3), ([[10, 11, 12], [10, 0, 12], [10, 17, 12]], [2, 3, 4]))


def the_streams_type_and_scaling_factor_are_used():
    import pylsl

    described = pylsl.StreamInfo("raw", "EEG", 3, RATE, "int16")
    channels = described.desc().append_child("channels")
    for label in ("E1", "E2", "Counter"):
        channels.append_child("channel").append_child_value("label", label).append_child_value(
            "scaling_factor", "0.5"
        )
    outlet = pylsl.StreamOutlet(described)
    info, blocks = open_lsl("raw")
    assert (info.channels, info.types) == (("E1", "E2", "Counter"), ("eeg", "eeg", ""))
    outlet.push_chunk([[7, 7, 7]])
    assert take(blocks, 1)[1] == 3.5
    _outlets = Outlets(StreamInfo(("Fp1", "Cz"), RATE, "untyped"), cleaned=True, sources=False)
    assert reader("untyped-cleaned").info(60).type() == "EEG"


def a_closed_outlet_still_delivers_its_queue():
    outlets = Outlets(StreamInfo(numbered_channels(64), 500.0, "last"), cleaned=True, sources=False)
    inlet = reader("last-cleaned")
    inlet.info(60)  # or the first pull would ask for it, and wait for ever if the outlet had gone
    block = Block(0, np.ones((20_000, 64)))
    outlets.push(block, block.samples, None, ())
    outlets.close()
    assert len(inlet.pull_chunk(20, 20_000)[1]) == 20_000


def a_marker_has_its_samples_stamp_though_the_source_gave_none():
    places = ((0.01, 0.02, 0.09), ())
    outlets = Outlets(StreamInfo(("E1", "E2"), RATE, "own", positions=places), cleaned=True, sources=False)
    cleaned, markers = reader("own-cleaned"), reader("own-markers")
    assert "<X>10</X>" in cleaned.info(60).as_xml() and open_lsl("own-cleaned")[0].positions == places
    for start in range(0, 100, 10):  # much faster than its rate
        block = Block(start, np.zeros((10, 2)), None, (Marker(start + 3, str(start + 3)),))
        outlets.push(block, block.samples, None, ())
    outlets.push_markers([Marker(99, "99")])
    stamps = cleaned.pull_chunk(60, 100)[1]
    assert np.diff(stamps).min() > 0.4 / RATE
    for _ in range(11):
        (text,), stamp = markers.pull_sample(60)
        assert stamp == pytest.approx(stamps[int(text)], abs=1e-6, rel=0)


def stimuli(content="string"):
    import pylsl

    outlet = pylsl.StreamOutlet(pylsl.StreamInfo("Stimuli", "Markers", 1, 0, content, ""))
    assert outlet.wait_for_consumers(60)
    return outlet


def markers_land_on_the_nearest_sample():
    outlet = device()
    _, blocks = open_lsl("Ann's EEG", markers=["Stimuli"])
    found, position = [], 0

    def stream_until(count):
        nonlocal position
        while len(found) < count:
            send(outlet, position, 1, 1005 + position / RATE)  # five seconds were lost
            position += 1
            found.extend(next(blocks).markers)
            time.sleep(0.01)

    program = stimuli()
    position = len(send(outlet, 0, 100, 1000.0))
    take(blocks, 100)
    for text, stamp in [("too early", 900), ("late", 1000.204), ("lost", 1003), ("ahead", 1006.096)]:
        program.push_sample([text], stamp)
    stream_until(3)
    del program
    program = stimuli("int32")  # the next block's program
    program.push_sample([7], 1006.0)
    stream_until(4)
    assert found == [Marker(20, "late"), Marker(300, "lost"), Marker(610, "ahead"), Marker(600, "7")]


def mne_lsl_averages_the_cleaned_outlet():
    from mne_lsl.stream import EpochsStream, StreamLSL

    names, samples, _ = simulate.eeg(8, RATE, 20, np.random.default_rng(0))
    onsets, count = np.arange(300, 1900, 200), len(samples)
    samples = np.column_stack([samples, np.isin(np.arange(count), onsets) * 5, np.arange(count) % 256])
    samples, stamps = samples.astype(np.float32), 1000 + np.arange(count) / RATE
    outlet = device("cap", [*names, "TRIGGER", "Counter"])
    command = ["streamica", "run", "--input", "lsl:cap", "--markers", "Stimuli", "--lsl", "cleaned"]
    daemon = subprocess.Popen([*command, "--record", "cap.sica"])
    program, markers = stimuli(), reader("cap-markers")
    stream = StreamLSL(30, name="cap-cleaned").connect(acquisition_delay=None, timeout=60)
    assert stream.get_channel_types() == ["eeg"] * 8 + ["stim", "misc"]
    assert {exponent for _, exponent in stream.get_channel_units("eeg")} == {-6}
    x, y, _ = stream.info["chs"][names.index("Fp1")]["loc"][:3]
    assert x < 0 < 0.07 < y < 0.1
    epochs = EpochsStream(
        stream, 20, event_id=5, event_channels="TRIGGER", tmin=-0.2, tmax=0.5, baseline=None
    )
    epochs.connect(acquisition_delay=None)
    program.push_sample(["go"], stamps[300])
    for part in np.split(np.arange(count), 20):
        outlet.push_chunk(samples[part], stamps[part].tolist())
        time.sleep(0.05)

    def has_all_trials():
        stream.acquire()
        epochs.acquire()
        return epochs.n_new_epochs == len(onsets)

    wait_until(has_all_trials, "the trials")
    trials = epochs.get_data(len(onsets), picks="eeg")
    expected = [samples[onset - 20 :][: trials.shape[2], :8].T for onset in onsets]
    np.testing.assert_array_equal(trials, expected)
    (text,), stamp = markers.pull_sample(60)
    assert text == b"go" and stamp == pytest.approx(stamps[300], abs=0.004, rel=0)
    daemon.terminate()
    assert daemon.wait(60) == 0
    (recorded,) = read_takes(Path("cap.sica"))
    assert recorded.markers() == [Marker(300, "go")] and recorded.info.channels[8:] == ("TRIGGER", "Counter")


def the_daemon_cleans_a_device_that_restarts():
    names, samples, _ = simulate.eeg(8, RATE, 60, np.random.default_rng(0))
    samples, stamps = samples.astype(np.float32), 1000 + np.arange(len(samples)) / RATE
    command = ["streamica", "run", "--input", "lsl:cap", "--lsl", "cleaned", "--remove", "0"]
    daemon = subprocess.Popen([*command, "--record", "cap.sica"])
    cleaned, received = None, []
    for part in np.split(np.arange(len(samples)), 2):
        outlet = device("cap", list(names))
        cleaned = cleaned or reader("cap-cleaned")
        assert outlet.wait_for_consumers(60) and cleaned.info(60).get_channel_labels() == list(names)
        outlet.push_chunk(samples[part], stamps[part].tolist())
        received.append(cleaned.pull_chunk(120, len(part)))
        wait_until(
            lambda: fetch_status(DEFAULT_PUBLISH, timeout=60)["streams"].get("cap", {}).get("removed"),
            "cleaning",
        )
        del outlet
    daemon.terminate()
    assert daemon.wait(60) == 0

    values, times = map(np.concatenate, zip(*received, strict=True))
    np.testing.assert_allclose(times, stamps, rtol=0, atol=0.004)
    np.testing.assert_array_equal(values[:50], samples[:50])  # before the first model
    assert np.abs(values - samples)[-1000:].max() > 1
    (recorded,) = read_takes(Path("cap.sica"))
    np.testing.assert_array_equal(np.concatenate([block.samples for block in recorded.blocks()]), samples)


SCENARIOS = [
    channels_are_described_and_chosen,
    unusable_streams_are_named,
    only_lost_samples_make_a_gap,
    a_restarted_device_is_found_again,
    a_frozen_device_gives_way_to_its_successor,
    outlets_keep_metadata_stamps_and_columns,
    the_streams_type_and_scaling_factor_are_used,
    a_closed_outlet_still_delivers_its_queue,
    a_marker_has_its_samples_stamp_though_the_source_gave_none,
    markers_land_on_the_nearest_sample,
    mne_lsl_averages_the_cleaned_outlet,
    the_daemon_cleans_a_device_that_restarts,
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_lsl(scenario, require, tmp_path):
    require(can_isolate(), "needs network namespaces, unshare and ip")
    run_isolated(__file__, scenario.__name__, folder=tmp_path)


def test_pylsl_without_liblsl_is_one_line(tmp_path, monkeypatch):
    (tmp_path / "pylsl.py").write_text("raise RuntimeError('LSL binary library file was not found.\\nSee')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pylsl", raising=False)
    with pytest.raises(StreamicaError, match=r"cannot load: LSL binary library file was not found\. See"):
        open_lsl("cap")


if __name__ == "__main__":
    assert_isolated()
    globals()[sys.argv[1]]()
