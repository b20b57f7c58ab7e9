import errno
import os
import resource
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np
import pytest

from benchmarks._daemon import wait_until
from streamica.errors import InputError
from streamica.io import recorder as recorder_module
from streamica.io.record_reader import FIRST_ENTRY, is_record, read_takes
from streamica.io.recorder import Recorder
from streamica.records import Block, Event, Model, StreamInfo

INFO = StreamInfo(("index", "other"), 100.0, "eeg")
MODEL = Model(3, 8, INFO.channels, (5, 6), np.ones(2), np.eye(2), np.eye(2), "good", np.ones(2), 8)


def block(start, end):
    index = np.arange(start, end, dtype=float)
    return Block(start, np.column_stack([index, -index]), index / 100)


def indices(take):
    """The recorded indices, having checked that each sample and timestamp is the one sent."""
    found = []
    for piece in take.blocks():
        np.testing.assert_equal(vars(piece), vars(block(piece.start, piece.end)))
        found += range(piece.start, piece.end)
    assert take.samples == len(found)
    return found


def record(path, spans, origin="run", info=INFO):
    with Recorder(path) as recorder:
        resumed = recorder.begin(info, origin)
        for span in spans:
            recorder.write_block(info.name, block(*span))
    return resumed


@pytest.fixture
def path(tmp_path):
    return tmp_path / "session.sica"


@pytest.fixture(params=[2**24, 900], ids=["no summary", "summaries"])
def summaries(request, monkeypatch):
    monkeypatch.setattr(recorder_module, "_SUMMARY_EVERY_BYTES", request.param)


def test_resent_samples_are_held_once_and_gaps_stay(path, summaries):
    assert record(path, [(0, 10), (0, 10), (5, 20), (30, 40)]) == 0
    assert record(path, [(10, 20), (35, 50)]) == 40
    (take,) = read_takes(path)
    assert is_record(path) and take.info == INFO
    assert indices(take) == [*range(20), *range(30, 50)]


def test_other_streams_and_other_runs_get_their_own_takes(path, summaries):
    record(path, [(0, 50)])
    record(path, [(0, 50)], info=StreamInfo(INFO.channels, 100.0, "ecg"))
    assert record(path, [(0, 7)], origin="again") == 0
    assert record(path, [(7, 9)], origin="again") == 7
    assert record(path, [(0, 3)], origin="again", info=StreamInfo(INFO.channels, 200.0, "eeg")) == 0
    takes = {take.label: len(indices(take)) for take in read_takes(path)}
    assert takes == {"eeg": 50, "ecg": 50, "eeg#2": 9, "eeg#3": 3}


def test_models_and_events_are_kept(path):
    event = Event("gap", 4, "lost", ("index",))
    with Recorder(path) as recorder:
        recorder.begin(INFO, "run")
        recorder.write_block("eeg", block(0, 10))
        recorder.write_model("eeg", MODEL, 10, (6,))
        recorder.write_event("eeg", event)
        (take,) = read_takes(path)
    (applied,) = take.models()
    assert (applied.first_sample, applied.removed, list(take.events())) == (10, (6,), [event])
    np.testing.assert_equal(applied.model.published(), MODEL.published())


def test_a_file_cut_anywhere_is_completed_by_resending(path, summaries):
    spans = [(start, start + 10) for start in range(0, 60, 10)]
    record(path, spans)
    whole = path.read_bytes()
    for length in range(FIRST_ENTRY, len(whole), 29):
        path.write_bytes(whole[:length])
        held = sum(take.samples for take in read_takes(path))
        assert record(path, spans) == held
        assert [indices(take) for take in read_takes(path)] == [list(range(60))]


def test_damage_in_the_middle_costs_one_block_and_is_told(path, caplog):
    record(path, [(0, 100), (100, 200), (200, 300)])
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert record(path, [(300, 310)]) == 300
    assert indices(read_takes(path)[0]) == [*range(100), *range(200, 310)]
    assert "damaged" in caplog.text


@contextmanager
def full_disk(path):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 50, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_a_full_disk_leaves_a_counted_gap(path):
    events = []
    with Recorder(path) as recorder:
        recorder.begin(INFO, "run")
        for start in range(0, 60, 10):
            full = start in (0, 30, 40)
            with full_disk(path) if full else nullcontext():
                events += recorder.write_block("eeg", block(start, start + 10))
            assert recorder.failing == full
    told = [(event.kind.removeprefix("record_"), event.sample) for event in events]
    assert told == [("failed", 0), ("restored", 10), ("failed", 30), ("restored", 50)]
    assert recorder.lost_samples == 30 and "20 samples" in events[-1].message
    assert indices(read_takes(path)[0]) == [*range(10, 30), *range(50, 60)]


def test_the_model_that_came_while_the_disk_was_full_is_recorded_with_the_next_samples(path):
    with Recorder(path) as recorder:
        recorder.begin(INFO, "run")
        recorder.write_model("eeg", MODEL, 0, ())
        with full_disk(path):
            for version in (4, 5):
                recorder.write_model("eeg", replace(MODEL, version=version), version, ())
        recorder.write_block("eeg", block(10, 20))
        recorder.write_block("eeg", block(20, 30))
    assert [applied.model.version for applied in read_takes(path)[0].models()] == [3, 5]


def test_a_disk_that_is_found_full_only_on_syncing_is_reported(path, monkeypatch):
    def refuse(_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(os, "fsync", refuse)
    with Recorder(path) as recorder:
        recorder.begin(INFO, "run")
        blocks = (block(start, start + 1) for start in range(10**6))
        (event,) = wait_until(lambda: recorder.write_block("eeg", next(blocks)), "an event")
        assert event.kind == "record_failed" and "quota" in event.message and recorder.failing


def test_other_files_and_other_daemons_are_left_alone(path, tmp_path):
    (tmp_path / "notes.csv").write_text("precious")
    with pytest.raises(InputError, match="not a streamica record"):
        Recorder(tmp_path / "notes.csv")
    assert (tmp_path / "notes.csv").read_text() == "precious"
    with Recorder(path), pytest.raises(InputError, match="another daemon"):
        Recorder(path)


RECORD_FOR_EVER = """
import itertools, pathlib, runpy, sys
test = runpy.run_path(sys.argv[1])
recorder = test["Recorder"](pathlib.Path(sys.argv[2]))
recorder.begin(test["INFO"], "run")
for start in itertools.count(int(sys.argv[3]), 5000):
    recorder.write_block("eeg", test["block"](start, start + 5000))
    print(start + 5000, flush=True)
"""


def test_kills_neither_lose_nor_double_a_sample(path):
    acknowledged = 0
    for delay in (0, 0.001, 0.004, 0.01, 0.02):
        command = [sys.executable, "-c", RECORD_FOR_EVER, __file__, path, str(max(acknowledged - 7000, 0))]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            first = writer.stdout.readline()
            time.sleep(delay)
            writer.kill()
            acknowledged = int((first + writer.stdout.read()).split()[-1])
    held = indices(read_takes(path)[0])
    assert len(held) >= acknowledged and held == list(range(len(held)))
