"""Files through the real daemon, and the lines that bad input gets."""

import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks._daemon import PATIENCE_S, STREAMICA, Daemon, mixture, wait_until
from streamica import Separator, Subscriber
from streamica.io.reading import open_recording
from streamica.io.record_reader import read_takes
from streamica.settings import Settings

SERVICES = Path(__file__).parents[2] / "services"
UNPACED = ("--speed", 0, "--wait-for-subscriber")


@pytest.fixture
def simulated(tmp_path):
    np.save(tmp_path / "mixture.npy", mixture(4, 3050)[0])
    return "--input", tmp_path / "mixture.npy", "--sample-rate", 100


def replayed(daemon, *endpoints, kinds):
    with Subscriber(daemon.start().publish, *endpoints, kinds=kinds) as subscriber:
        messages = list(iter(lambda: subscriber.receive(PATIENCE_S), None))
    assert daemon.process.wait(PATIENCE_S) == 0 and subscriber.finished
    return {kind: [message for message in messages if message.kind == kind] for kind in [*kinds, "missed"]}


def test_an_unpaced_replay_loses_nothing_and_gives_what_separator_gives(data, tmp_path):
    path, samples_endpoint = data / "eeg" / "Demo_EmotivEPOC_EyeOpen.set", f"ipc://{tmp_path}/s"
    recording = open_recording(path)
    separator, models, cleaned = Separator.for_stream(recording.info, Settings(remove=("eye",))), {}, []
    for block in recording.blocks(128):
        cleaned.append(separator.push(block.samples).cleaned)
        models |= {separator.model.version: separator.model} if separator.model else {}

    flags = ("--input", path, *UNPACED, "--remove", "eye", "--publish-samples", samples_endpoint)
    with Daemon(*flags, listen=False) as daemon:
        got = replayed(daemon, samples_endpoint, kinds=["model", "input", "sources", "cleaned"])

    assert not got["missed"] and [message.version for message in got["model"]] == list(models)
    for message in got["model"]:
        assert message.value.ids == models[message.version].ids and not message.value.resume.scores
        np.testing.assert_array_equal(message.value.unmixing, models[message.version].unmixing)
    np.testing.assert_allclose(
        np.concatenate([m.value.samples for m in got["cleaned"]]), np.concatenate(cleaned)
    )
    last, model = got["sources"][-1], models[got["sources"][-1].version]
    expected = (got["input"][-1].value.samples - model.mean) @ model.unmixing.T
    np.testing.assert_allclose(last.value.samples, expected, atol=1e-6)


def test_the_standalone_subscriber_prints_models_of_a_paced_edf(data):
    flags = ("--input", data / "eeg" / "S001R01.edf", "--speed", 20, "--wait-for-subscriber")
    with Daemon(*flags, listen=False) as daemon:
        command = [sys.executable, SERVICES / "subscriber.py", daemon.start().publish]
        lines = subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE_S).stdout
        assert daemon.process.wait(PATIENCE_S) == 0
    assert "default: model 1 from sample" in lines and " x 64" in lines


def test_a_restart_resumes_the_model_and_sets_aside_a_checkpoint_for_other_channels(simulated):
    with Daemon(*simulated, *UNPACED, "--state", "state", listen=False) as daemon:
        first, second = (replayed(daemon, kinds=["model"])["model"] for _ in range(2))
        assert second[0].version == first[-1].version < second[1].version
        assert second[-1].value.ids == first[-1].value.ids

        np.save(simulated[1], mixture(3, 500)[0])
        third = replayed(daemon, kinds=["model"])["model"]
        assert {len(message.value.channels) for message in third} == {3}
        assert "channels changed" in daemon.log and list(daemon.folder.glob("state/*.unused-1"))


def test_a_replay_goes_on_from_where_its_gateway_was_killed(simulated):
    with Daemon(*simulated, "--speed", 8, "--record", "record.sica", listen=False) as daemon:
        with Subscriber(daemon.start().publish, kinds=["model"]) as subscriber:
            gateway = wait_until(lambda: daemon.family().get("gateway"), "the gateway")
            first = subscriber.receive(PATIENCE_S)
            gateway.kill()
        assert daemon.process.wait(PATIENCE_S) == 0 and "gateway stage was killed" in daemon.log
        (take,) = read_takes(daemon.folder / "record.sica")
        np.testing.assert_array_equal(
            np.concatenate([b.samples for b in take.blocks()]), np.load(simulated[1])
        )
        versions = [applied.model.version for applied in take.models()]
    # With no state folder, the moments stage hands the model back.
    assert versions == sorted(versions) and versions[-1] > first.version


def test_another_daemon_can_be_the_input(simulated):
    with (
        Daemon(*simulated, *UNPACED, listen=False) as source,
        Daemon(
            "--input", f"sub:{source.publish}", "--name", "second", "--components", 2, listen=False
        ) as daemon,
    ):
        daemon.ready()
        source.start()
        status = daemon.await_status(lambda status: status["streams"].get("second", {}).get("model_version"))
        wait_until(lambda: daemon.status()["streams"]["second"]["samples"] == 3050, "every sample")
        with Subscriber(daemon.publish, kinds=["model"]) as subscriber:
            assert subscriber.receive(PATIENCE_S).value.unmixing.shape == (2, 4)
    assert status["streams"]["second"]["sample_rate"] == 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run typo.toml", "unknown key 'publsh'. Did you mean 'publish'?"),
        ("run --input absent.edf", "absent.edf: No such file"),
        ("run --input mixture.npy --sample-rate 100 --publish tcp://127.0.0.1:{port}", "already in use"),
        ("run --input mixture.npy --sample-rate 100 --publish ipc://p --remove nose", "cannot remove 'nose'"),
        ("run --input mixture.npy --record ./mixture.npy", "both the input and the record"),
        ("run --record r.sica --record-limit lots", "record_limit = 'lots' is not valid"),
        ("stage solver", "Set it under [stages]"),
        ("play mixture.npy --sample-rate 100 --connect ipc://nobody --timeout 0.1", "no answer from"),
    ],
)
def test_bad_input_gets_one_line(simulated, tmp_path, arguments, cause):
    (tmp_path / "typo.toml").write_text('publsh = "tcp://127.0.0.1:1"')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*STREAMICA, *arguments.format(port=taken.getsockname()[1]).split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 1 and done.stderr.startswith("error: ") and done.stderr.count("\n") == 1
    assert cause in done.stderr
