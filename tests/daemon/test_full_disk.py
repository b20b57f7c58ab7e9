"""A real daemon whose record runs out of room, and gets it back."""

import re
import resource
import subprocess

import numpy as np
import pytest

from benchmarks._daemon import PATIENCE_S, STREAMICA, Daemon, collecting, mixture, refusal_of, wait_until
from streamica import Producer
from streamica.dashboard import health, metrics
from streamica.errors import StreamicaError
from streamica.io.record_reader import read_takes

SAMPLES, _ = mixture(4, 3000)


def recorded(path):
    takes = read_takes(path)
    return {take.label: np.concatenate([block.samples for block in take.blocks()]) for take in takes}


def test_on_a_full_disk_a_live_producer_is_told_and_any_other_waits(caplog, monkeypatch):
    with (
        Daemon("--record", "record.sica") as daemon,
        collecting(daemon.ready().publish, ["event"], stream="live") as events,
        Producer(daemon.listen, 4, 100, name="live") as live,
        Producer(daemon.listen, 4, 100, name="patient", live=False) as patient,
    ):
        gateway, path = daemon.family()["gateway"], daemon.folder / "record.sica"
        usual = gateway.rlimit(resource.RLIMIT_FSIZE)
        for producer in (live, patient):
            producer.send(SAMPLES[:1050])
        daemon.await_status(lambda status: [s["position"] for s in status["streams"].values()] == [1050] * 2)

        gateway.rlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 50, usual[1]))
        for producer in (live, patient):
            producer.send(SAMPLES[1050:2050])
        with pytest.raises(StreamicaError, match="1000 samples were published, but the daemon cannot record"):
            live.flush()
        with monkeypatch.context() as patch:
            patch.setattr(patient, "_timeout", 1)
            assert re.search(r"cannot record to .* The samples wait", refusal_of(patient.flush))
        assert (live.unrecorded, patient.acknowledged) == (1000, 1050) and "losing samples" in caplog.text
        status = daemon.status()
        assert "the record cannot be written" in health.warnings(status)[0]
        assert b"streamica_record_failing 1.0" in metrics.exposition(status)
        assert "WARNING gateway: live: cannot record to" in daemon.log
        told = subprocess.run([*STREAMICA, "status", "--connect", daemon.publish], capture_output=True)
        assert told.returncode == 1 and told.stdout.startswith(b"unhealthy")

        gateway.rlimit(resource.RLIMIT_FSIZE, usual)
        for producer in (live, patient):
            producer.send(SAMPLES[2050:])
        status = daemon.await_status(
            lambda status: live.flush() or [s["position"] for s in status["streams"].values()] == [3000] * 2
        )
        assert not status["record_failing"] and health.losses(status)[0].endswith("recorded: 1000")
        wait_until(lambda: any(event.value.kind == "record_restored" for event in events), "the event")
        told = [(event.value.kind, event.value.sample) for event in events if "record" in event.value.kind]
        assert told == [("record_failed", 1050), ("record_restored", 2050)]
        held = recorded(path)
        np.testing.assert_array_equal(held["live"], np.delete(SAMPLES, np.s_[1050:2050], axis=0))
        np.testing.assert_array_equal(held["patient"], SAMPLES)


def test_a_replay_that_cannot_be_recorded_fails_and_goes_on_when_it_is_run_again(tmp_path):
    np.save(tmp_path / "in.npy", SAMPLES)
    flags = [
        "--input",
        "in.npy",
        "--sample-rate",
        "100",
        "--speed",
        "0",
        "--record",
        "out.sica",
        "--publish",
        "ipc://p",
    ]

    def replay(room):
        return subprocess.run(
            [*STREAMICA, "run", *flags],
            cwd=tmp_path,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY)),
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )

    failed = replay(50_000)
    assert failed.returncode == 1 and "error: cannot record to" in failed.stderr
    assert replay(resource.RLIM_INFINITY).returncode == 0
    np.testing.assert_array_equal(recorded(tmp_path / "out.sica")["default"], SAMPLES)
