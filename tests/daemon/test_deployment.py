"""A real daemon on a machine where things are deleted, missing or stalled."""

import os
import shutil
import subprocess
import time

import numpy as np
import pytest
import zmq

from benchmarks._daemon import PATIENCE_S, STREAMICA, Daemon, mixture
from streamica import Producer, Subscriber, wire
from streamica.dashboard import health
from streamica.io.record_reader import read_takes
from streamica.net import sockets

SAMPLES, _ = mixture(4, 500)


def test_it_goes_on_after_its_temporary_state_and_record_folders_are_deleted(tmp_path_factory, monkeypatch):
    root = tmp_path_factory.mktemp("d")
    monkeypatch.setenv("TMPDIR", str(root))
    with (
        Daemon("--state", root / "state", "--record", root / "r.sica") as daemon,
        Subscriber(daemon.start().publish, kinds=["model"]) as models,
        Producer(daemon.listen, 4, 100, live=False, timeout=PATIENCE_S) as producer,
    ):
        producer.send(SAMPLES)
        assert models.receive(PATIENCE_S) and not health.faults(
            daemon.status()
        )  # as soon as there is a model
        producer.flush()
        root.rename(root.with_name("gone"))
        shutil.rmtree(root.with_name("gone"))
        for stage in ("solver", "moments"):
            daemon.family()[stage].kill()
        producer.send(SAMPLES)
        while models.receive(PATIENCE_S).value.valid_from < 1000:
            pass
        assert list(root.glob("state/*.checkpoint")) and read_takes(root / "r.sica")[0].samples == 500
        status = daemon.await_status(lambda status: status["record_lost_files"])
        assert status["stages"]["gateway"]["restarts"] == 0 and "r.sica was deleted" in daemon.log


@pytest.mark.parametrize(
    ("rows", "prefixes"),
    [(20_000, [""]), (70_000, [""]), (130_000, ["input/", "status/", "finished/"])],
    ids=["at its end", "to everything", "to some topics"],
)
def test_status_answers_while_a_replay_waits_for_a_stalled_subscriber(tmp_path, rows, prefixes):
    np.save(tmp_path / "in.npy", np.zeros((rows, 4)))
    flags = ("--input", tmp_path / "in.npy", "--sample-rate", 50, "--speed", 0, "--wait-for-subscriber")
    with Daemon(*flags, listen=False) as daemon, sockets.create(zmq.SUB, rcvhwm=1) as stalled:
        for prefix in prefixes:
            stalled.subscribe(prefix)
        stalled.connect(daemon.start().publish)
        daemon.await_status(lambda status: status["waiting_for_subscriber"])
        assert "waits for a subscriber" in health.warnings(daemon.status())[0]
        received = 0
        while stalled.poll(20_000) and (frames := sockets.receive(stalled))[0] != b"finished//":
            if frames[0] == b"input/default/":
                received += len(wire.read_block(wire.decode(frames)[2])[0].samples)
                time.sleep(0.02 if received > rows - 1500 else 0)  # the daemon must not leave before the end
        assert received == rows and frames[0] == b"finished//"
        assert daemon.process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("flags", ["--input lsl:EEG", "--lsl cleaned --listen ipc://l"])
def test_pylsl_without_its_library_stops_the_daemon_with_one_line(tmp_path, flags):
    (tmp_path / "pylsl.py").write_text("raise RuntimeError('LSL binary library file was not found.')")
    done = subprocess.run(
        [*STREAMICA, "run", *flags.split(), "--publish", "ipc://p"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr and "restarting" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("error: ")
