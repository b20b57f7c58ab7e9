"""`--input -` and `--output`, through real pipes."""

import io
import json
import os
import signal
import subprocess
import tty
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks._daemon import PATIENCE_S, STREAMICA, Daemon, mixture, wait_until
from streamica import Producer, Separator
from streamica.daemon.config import Config
from streamica.daemon.gateway import own_output
from streamica.daemon.gateway.lane import Applied
from streamica.daemon.gateway.own_output import OwnOutput
from streamica.errors import InputError, StreamicaError
from streamica.io.events import with_text_as_annotations
from streamica.io.reading import open_recording
from streamica.net.subscriber import fetch_status
from streamica.records import Block, Marker, StreamInfo

SAMPLES, _ = mixture(4, 3000)
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture
def publish(tmp_path_factory):
    return f"ipc://{tmp_path_factory.mktemp('s')}/publish"


def run(publish, *flags, **pipes):
    return subprocess.Popen(
        [*STREAMICA, "run", "--publish", publish, "--sample-rate", "100", *flags], **PIPES | pipes
    )


def as_lines(table):
    return [",".join(map(repr, row)) + "\n" for row in table.tolist()]


def test_rows_come_out_cleaned_as_they_come_in_and_the_daemon_ends_with_them(publish):
    table = np.column_stack([SAMPLES, np.arange(len(SAMPLES)) % 100 == 0])
    names, lines = ["a", "b", "c", "d", "Trigger"], as_lines(table)
    with run(publish, "--input", "-", "--output", "-", "--remove", "1") as daemon:
        daemon.stdin.write("".join([",".join(names) + "\n", *lines[:5], "low battery\n"]).encode())
        daemon.stdin.flush()
        assert [daemon.stdout.readline().decode() for _ in range(6)] == ["a,b,c,d,Trigger\n", *lines[:5]]
        wait_until(lambda: fetch_status(publish, None, PATIENCE_S)["skipped_input"] == 1, "the count")
        out, log = daemon.communicate("".join([*lines[5:99], "1,2\n", *lines[99:]]).encode(), PATIENCE_S)
    assert daemon.returncode == 0 and b"skipped in all: 2" in log
    cleaned = np.loadtxt(io.BytesIO(out), delimiter=",")
    expected = Separator(names, 100, remove=[1]).push(table).cleaned[5:]
    np.testing.assert_allclose(cleaned, expected, atol=1e-3)
    assert np.array_equal(cleaned[:, 4], table[5:, 4]) and np.abs(cleaned - table[5:]).max() > 1


def test_bare_values_give_sources_until_the_reader_leaves(publish):
    flags = ["--input", "-?format=float32", "--channels", "4", "--output", "-?kind=sources&format=float64"]
    with run(publish, *flags) as daemon:
        values = SAMPLES.astype("<f4").tobytes()
        for part in (values[:7], values[7:]):
            daemon.stdin.write(part)
            daemon.stdin.flush()
        sources = np.frombuffer(daemon.stdout.read(SAMPLES.nbytes)).reshape(-1, 4)
        daemon.stdout.close()
        daemon.stdin.write(values[:160])
        daemon.stdin.flush()
        assert daemon.wait(PATIENCE_S) == 0 and b"Traceback" not in daemon.stderr.read()
    assert not sources[0].any()
    np.testing.assert_allclose(np.corrcoef(sources[-1000:].T), np.eye(4), atol=0.15)


def test_what_came_before_a_device_failed_is_all_written(publish):
    port, device = os.openpty()  # reading it fails once the device has closed
    tty.setraw(device)
    with run(publish, "--input", "-", "--output", "-", stdin=port) as daemon, ThreadPoolExecutor(1) as thread:
        os.close(port)
        ending = thread.submit(daemon.communicate, None, PATIENCE_S)
        with os.fdopen(device, "w") as file:
            file.writelines(as_lines(SAMPLES[:500]))
        out, log = ending.result()
    assert daemon.returncode == 1 and b"standard input cannot be read" in log
    assert out.decode().splitlines(keepends=True)[1:] == as_lines(SAMPLES[:500])


def test_a_gateway_that_dies_with_part_of_a_pipe_ends_the_run(publish):
    with run(publish, "--input", "-") as daemon:
        os.kill(fetch_status(publish, None, PATIENCE_S)["stages"]["gateway"]["pid"], signal.SIGKILL)
        assert daemon.wait(PATIENCE_S) == 1 and b"its place in the pipe" in daemon.stderr.read()


def test_a_file_follows_one_producer_through_gaps_and_a_restart():
    with Daemon("--output", "out.csv", "--name", "mine") as daemon:
        path = daemon.folder / "out.csv"
        with Producer(daemon.ready().listen, 4, 100, name="other") as other:
            other.send(SAMPLES[50:60])
        with Producer(daemon.listen, 4, 100, name="mine") as producer:
            producer.send(SAMPLES[:2])
            producer.flush()
            wait_until(lambda: path.read_text().count("\n") == 3, "the rows")
            daemon.family()["gateway"].kill()
            producer.send(SAMPLES[2:3], start=50)
        wait_until(lambda: path.read_text().count("\n") > 3, "the next row")
        expected = as_lines(np.column_stack([[0, 0.01, 0.5], SAMPLES[:3]]))
        assert path.read_text() == "".join(["time (s),ch1,ch2,ch3,ch4\n", *expected])
        assert path.stat().st_mode & 0o777 == 0o600


def applied(start, channels=("a", "b", "c", "d")):
    lane = SimpleNamespace(info=StreamInfo(channels, 100.0))
    return Applied(lane, Block(start, SAMPLES), start, None, SAMPLES)


def test_a_stalled_reader_costs_bounded_memory_and_every_drop_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(own_output, "MOST_BYTES", 10 * SAMPLES.nbytes)
    os.mkfifo(path := tmp_path / "fifo")
    output = OwnOutput(Config(output=f"{path}?format=float64"), lambda: None, False)
    for number in range(30):
        output.put(applied(number * len(SAMPLES)), may_drop=True)
    assert output.is_behind and output.lost_samples == 20 * len(SAMPLES)
    output.put(applied(0, tuple("wxyz")), may_drop=False)
    output.put(applied(10**6), may_drop=False)
    with path.open("rb") as reader:
        assert reader.read(11 * SAMPLES.nbytes) == SAMPLES.tobytes() * 11
        output.close()
    assert output.lost_samples == 21 * len(SAMPLES)


def test_markers_go_into_json_and_on_request_into_csv(tmp_path):
    notes = (Marker(3, "late"), Marker(11, "go, now", 0.5), Marker(11, "=1"))
    lane = SimpleNamespace(info=StreamInfo(tuple("abcd"), 100.0))
    for address in ("out.csv?markers=true", "out.json?format=json"):
        output = OwnOutput(Config(output=str(tmp_path / address)), lambda: None, False)
        for block in (Block(0, SAMPLES[:10]), Block(10, SAMPLES[10:20], None, notes)):
            output.put(Applied(lane, block, block.start, None, block.samples), may_drop=False)
        wait_until(lambda output=output: output.is_flushed, "the rows")
    messages = map(json.loads, (tmp_path / "out.json").read_text().splitlines())
    sent = [marker for message in messages for marker in message.get("markers", ())]
    assert [(marker["sample"], marker["text"]) for marker in sent] == [(m.sample, m.text) for m in notes]
    recording = with_text_as_annotations(open_recording(tmp_path / "out.csv"))
    read = [(round(note.onset * 100), note.text, note.duration) for note in recording.annotations]
    assert read == [(10, "late", 0), (11, "go, now", 0.5), (11, "=1", 0)]
    assert recording.info.channels == lane.info.channels


def test_a_full_disk_is_named():
    output = OwnOutput(Config(output="/dev/full"), lambda: None, False)
    output.put(applied(0), may_drop=True)
    output.close()
    assert output.lost_samples == len(SAMPLES)
    with pytest.raises(StreamicaError, match="cannot write to /dev/full: No space"):
        output.check()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("old.csv", "exists. Name another"),
        ("new.edf", "use --record"),
        ("new.csv?kind=raw", "no kind 'raw'"),
        ("new?format=int16&markers=true", "cannot hold markers"),
    ],
)
def test_an_output_that_would_do_harm_is_refused(name, message, tmp_path):
    (tmp_path / "old.csv").write_text("kept")
    with pytest.raises(InputError, match=message):
        OwnOutput(Config(output=str(tmp_path / name)), lambda: None, False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
