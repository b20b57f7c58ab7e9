"""Calibrate, freeze, save and reuse, as a user of the daemon would."""

import re
import subprocess
from urllib.request import urlopen

import numpy as np
import pytest

from benchmarks._daemon import PATIENCE_S, STREAMICA, Daemon, collecting, mixture, wait_until
from streamica import Producer, Separator, Subscriber, load_model, save_model

NAMES = ["Fp1", "Fp2", "C3", "C4", "O1"]
SAMPLES = mixture(5, 12_000)[0]


def ctl(daemon, *words):
    command = [*STREAMICA, "ctl", "--connect", daemon.publish, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    return done.stdout + done.stderr


def stream_when(daemon, condition):
    status = daemon.await_status(
        lambda status: "eeg" in status["streams"] and condition(status["streams"]["eeg"])
    )
    return status["streams"]["eeg"]


def latest_model(daemon):
    with Subscriber(daemon.publish, kinds=["model"], stream="eeg") as subscriber:
        return subscriber.receive(PATIENCE_S).value


def test_a_frozen_stream_reports_faults_and_stays_frozen_across_a_restart(tmp_path):
    flags = "--state", tmp_path / "state", "--names", ",".join(NAMES)
    with (
        Daemon(*flags, "--http", "127.0.0.1:0") as daemon,
        Producer(daemon.ready().listen, 5, 100, name="eeg", live=False) as producer,
    ):
        producer.send(SAMPLES[:10])
        assert "no model to freeze" in ctl(daemon, "freeze")
        producer.send(SAMPLES[10:4000])
        wait_until(lambda: latest_model(daemon).valid_from == 4000, "the calibration")
        assert ctl(daemon, "freeze") == "eeg: frozen\n"
        assert "saved model" in ctl(daemon, "save", tmp_path / "a,b.model")
        held, faulty = load_model(tmp_path / "a,b.model"), SAMPLES[4000:8000].copy()
        faulty[1000:, [0, 3]] = faulty[1000:, [3, 0]]
        faulty[3000:, 2] = 0
        producer.send(faulty)
        stream = stream_when(daemon, lambda stream: stream["position"] == 8000)
        assert (stream["channel_faults"], stream["model_state"]) == ({"C3": "flat"}, "stale")
        assert "sensors Fp1, C4 have been swapped" in daemon.log
        page = re.search(r"http://127.0.0.1:\d+", daemon.log)[0]
        line = 'streamica_channel_status{channel="C3",status="flat",stream="eeg"} 1.0'
        metrics = wait_until(
            lambda: line in (text := urlopen(f"{page}/metrics").read().decode()) and text, line
        )
        assert 'streamica_events_total{kind="change",stream="eeg"} 1.0' in metrics
        assert "channel C3 of eeg is flat" in urlopen(f"{page}/health").read().decode()
    with (
        Daemon(*flags) as daemon,
        Producer(daemon.ready().listen, 5, 100, name="eeg", live=False) as producer,
    ):
        producer.send(SAMPLES[8000:10_000])
        assert stream_when(daemon, lambda stream: stream["position"] == 2000)["frozen"]
        np.testing.assert_array_equal(latest_model(daemon).unmixing, held.unmixing)
        assert latest_model(daemon).state == "good"
        assert "no channel 'T7'" in ctl(daemon, "bad", "T7")
        assert ctl(daemon, "bad", "o1") + ctl(daemon, "unfreeze") == "eeg: bad channels: O1\neeg: learning\n"
        producer.send(SAMPLES[10_000:])
        wait_until(lambda: latest_model(daemon).valid_from == 4000, "new models")
        model = latest_model(daemon)
        assert (len(model.ids), model.channel_status[4]) == (4, "bad")


@pytest.mark.parametrize("frozen", [True, False])
def test_a_saved_model_cleans_from_the_first_sample(tmp_path, frozen):
    separator = Separator(NAMES, 100, remove=[1])
    separator.push(SAMPLES[:4000])
    save_model(separator, path := tmp_path / "monday.model")
    names, today = NAMES[:0:-1], SAMPLES[4000:5000, :0:-1]
    wanted = Separator(names, 100, model=load_model(path), frozen=frozen).push(today).cleaned
    with Daemon("--model", path, *["--frozen"] * frozen) as daemon:
        with collecting(daemon.ready().publish, ["cleaned"]) as messages:
            with Producer(daemon.listen, names, 100, name="eeg", live=False) as producer:
                producer.send(today)
            wait_until(lambda: messages and messages[-1].value.end == len(today), "every block")
        np.testing.assert_allclose(np.concatenate([m.value.samples for m in messages]), wanted, atol=1e-6)
        assert (wanted[0] != today[0]).all() and "Fp1 are missing" in daemon.log
        with Producer(daemon.listen, names, 100, name="eeg"):
            assert "warning: the daemon has no --state" in ctl(daemon, "freeze")
        with pytest.raises(Exception, match="lacks 5 of the model's 5"):
            Producer(daemon.listen, 5, 100, name="other").close()
