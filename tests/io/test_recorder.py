import errno
import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks._daemon import wait_until
from streamica.errors import InputError
from streamica.io import entries
from streamica.io import recorder as recorder_module
from streamica.io.record_reader import FIRST_ENTRY, is_record, read_takes
from streamica.io.recorder import Recorder, RecordError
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


def test_a_block_that_a_full_disk_refuses_can_be_tried_again_or_left_as_a_gap(path):
    with Recorder(path) as recorder:
        recorder.begin(INFO, "run")
        for start in (0, 20):
            with full_disk(path), pytest.raises(RecordError, match="File too large"):
                recorder.write_block("eeg", block(start, start + 10))
            assert recorder.trouble
            recorder.write_block("eeg", block(start * 2, start * 2 + 10))
        recorder.end("eeg")
    assert indices(read_takes(path)[0]) == [*range(10), *range(40, 50)]


def test_a_full_disk_is_trouble_until_there_is_room_though_no_stream_is_open(path):
    with Recorder(path) as recorder:
        recorder.begin(INFO, "run")
        recorder.write_block("eeg", block(0, 10))
        with full_disk(path):
            with pytest.raises(RecordError):
                recorder.write_block("eeg", block(10, 20))
            recorder.end("eeg")
            recorder.check()
            assert recorder.trouble
        content = path.read_bytes()
        recorder.check()
        assert not recorder.trouble and path.read_bytes() == content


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
        wait_until(lambda: recorder.check() or recorder.trouble, "the failure")
        with pytest.raises(RecordError, match="quota"):
            recorder.write_block("eeg", block(0, 1))
        with pytest.raises(RecordError, match="quota"):
            recorder.finish()


RELEASED = Path(__file__).with_name("version-1.sica")  # by 0.2.0: three takes, each with a gap of 10


def contents(path):
    return [
        (
            take.label,
            take.info,
            [(piece.start, piece.samples.tobytes(), piece.timestamps.tobytes()) for piece in take.blocks()],
            [applied.model.version for applied in take.models()],
            [event.kind for event in take.events()],
        )
        for take in read_takes(path)
    ]


def test_a_record_of_version_1_opens_whole_and_is_gone_on_with(path):
    takes = read_takes(shutil.copyfile(RELEASED, path))
    assert [(take.label, take.samples) for take in takes] == [("eeg", 290), ("ecg", 290), ("eeg#2", 290)]
    assert takes[0].info == StreamInfo(("Fp1", "Fp2"), 100.0, "eeg", ("uV",) * 2, ("eeg",) * 2)
    before = contents(path)
    assert all(versions and "gap" in kinds for *_, versions, kinds in before)
    with Recorder(path, part_bytes=4096) as recorder:
        assert recorder.begin(takes[2].info, "c") == 300
        recorder.write_block("eeg", block(300, 310))
    after = contents(path)
    assert after[:2] == before[:2] and after[2][2][:-1] == before[2][2] and after[2][2][-1][0] == 300


def descriptions(path):
    with path.open("rb") as file:
        return [entry for entry in entries.scan(file, FIRST_ENTRY) if entry.kind == "take"]


def test_a_flipped_bit_in_a_takes_only_description_costs_nothing(path):
    whole, rng = contents(RELEASED), np.random.default_rng(0)
    for entry in descriptions(RELEASED):
        for offset in [*range(entry.start, entry.start + 20, 3), *rng.integers(entry.start, entry.end, 5)]:
            content = bytearray(RELEASED.read_bytes())
            content[offset] ^= 1 << rng.integers(8)
            path.write_bytes(content)
            assert contents(path) == whole


def test_a_ruined_description_costs_nothing_and_the_loss_of_every_copy_is_told(path, caplog):
    record(path, [(start, start + 100) for start in range(0, 500, 100)])
    for left, entry in reversed(list(enumerate(reversed(descriptions(path))))):
        with path.open("r+b") as file:
            file.seek(entry.start + 5)
            file.write(bytes(40))
        assert [indices(take) for take in read_takes(path)] == [list(range(500))] * bool(left)
    assert "500 samples whose description is damaged" in caplog.text


def test_a_long_record_is_parts_that_read_as_one_and_each_alone(path):
    for first in (0, 1000):  # across a restart
        with Recorder(path, part_bytes=8000) as recorder:
            assert recorder.begin(INFO, "run") == first
            recorder.write_model("eeg", MODEL, first, ())
            for start in range(first, first + 1000, 50):
                recorder.write_block("eeg", block(start, start + 50))
                if start == 100:
                    (early,) = read_takes(path)
    (take,), parts = read_takes(path), sorted(path.parent.glob("session.part*.sica"))
    assert indices(take) == list(range(2000)) and indices(early) == list(range(150))
    assert [applied.first_sample for applied in take.models()] == [0, 1000]
    assert len(parts) > 5 and max(part.stat().st_size for part in parts) < 10_000
    assert all(next(read_takes(part)[0].models()).model.version == 3 for part in parts)


def test_a_kill_between_two_parts_doubles_nothing(path):
    record(path, [(0, 10)])
    path.rename(path.with_name("session.part000001.sica"))
    assert record(path, [(0, 20)]) == 10
    assert [indices(take) for take in read_takes(path)] == [list(range(20))]


def test_a_limit_costs_the_oldest_parts_and_says_so(path):
    with Recorder(path, most_bytes=200_000) as recorder:
        recorder.begin(INFO, "run")
        for start in range(0, 30_000, 50):
            recorder.write_block("eeg", block(start, start + 50))
            assert sum(part.stat().st_size for part in path.parent.iterdir()) < 202_000
        assert {event.kind for event in recorder.check()} == {"record_pruned"}
    held = indices(read_takes(path)[0])
    assert len(held) > 4000 and held == list(range(held[0], 30_000))


@pytest.mark.parametrize(
    ("mishap", "kind"),
    [
        (lambda path: path.rename(path.with_name("moved.sica")), "record_moved"),
        (Path.unlink, "record_deleted"),
        (lambda path: shutil.rmtree(path.parent), "record_deleted"),
        (lambda path: os.truncate(path, 0), "record_deleted"),
    ],
)
def test_a_record_that_goes_away_is_noticed_before_the_next_block(path, mishap, kind):
    with Recorder(path) as recorder:
        recorder.begin(INFO, "run")
        recorder.write_block("eeg", block(0, 10))
        mishap(path)
        recorder.write_block("eeg", block(10, 20))
        assert [event.kind for event in recorder.check()] == [kind]
        assert recorder.lost_files == (kind == "record_deleted")
    assert indices(read_takes(path)[0]) == list(range(10, 20))


def test_a_file_that_takes_the_records_place_is_left_alone(path):
    with Recorder(path) as recorder:
        recorder.begin(INFO, "run")
        path.unlink()
        path.write_text("precious")
        with pytest.raises(RecordError, match="not a streamica record"):
            recorder.write_block("eeg", block(0, 10))
    assert path.read_text() == "precious"


def test_records_are_private_unless_a_group_was_let_in(path):
    for given, kept in [(None, 0o600), (0o644, 0o600), (0o640, 0o640)]:
        if given:
            path.chmod(given)
        record(path, [(0, 10)])
        assert path.stat().st_mode & 0o777 == kept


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
