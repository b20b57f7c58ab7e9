"""Producers, subscribers and commands around one running daemon."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks._daemon import PATIENCE_S, STREAMICA, Daemon, collecting, mixture, wait_until
from streamica import Producer, Separator, Subscriber
from streamica.ica.scores import sir_db

SERVICES = Path(__file__).parents[2] / "services"


@pytest.fixture(scope="module")
def daemon():
    config = '[streams.bounded]\nsolver = "labica"'
    with Daemon("--publish-samples", "tcp://127.0.0.1:*", config=config) as daemon:
        yield daemon.ready()


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE_S).stdout


def model_from(daemon, stream, sample):
    with Subscriber(daemon.publish, kinds=["model"], stream=stream) as subscriber:
        while (model := subscriber.receive(PATIENCE_S).value).valid_from < sample:
            pass
    return model


def test_streams_with_their_own_settings_do_not_disturb_each_other(daemon):
    rng = np.random.default_rng(0)
    streams = {
        "plain": (mixture(5, 2000)[0], {}),
        "slow": (mixture(3, 2000)[0].astype(np.float32), {"refit_s": 4.0}),
        "bounded": (rng.uniform(size=(2000, 3)) @ rng.normal(size=(3, 3)), {}),
        "wide": (mixture(130, 2000)[0], {"refit_s": 20.0}),  # is learnt on a thread of its own
        "broken": (np.full((2000, 2), np.nan), {}),
    }
    producers = {
        name: Producer(daemon.listen, samples.shape[1], 100, name=name, live=False, **settings)
        for name, (samples, settings) in streams.items()
    }
    for first in range(0, 2000, 125):
        for name, producer in producers.items():
            producer.send(streams[name][0][first : first + 125])
    for producer in producers.values():
        producer.close()
    for name, extra in [
        ("plain", {}),
        ("slow", {"refit_s": 4.0}),
        ("bounded", {"solver": "labica"}),
        ("wide", {"refit_s": 20.0}),
    ]:
        separator = Separator(streams[name][0].shape[1], 100, **extra)
        separator.push(streams[name][0])
        model = model_from(daemon, name, separator.model.valid_from)
        np.testing.assert_allclose(model.unmixing, separator.model.unmixing, rtol=1e-6)
    daemon.await_status(lambda status: not streams.keys() & status["streams"].keys())


def test_a_live_burst_is_all_published_with_its_timestamps_and_learnt_to_its_end(daemon):
    samples, mixing = mixture(6, 30_000)
    samples_endpoint = daemon.status()["endpoints"]["publish_samples"]
    with collecting(daemon.publish, ["cleaned"], stream="burst") as blocks:  # it finds the endpoint by itself
        with Producer(daemon.listen, 6, 250, name="burst") as producer:
            wait_until(lambda: producer.send(samples[:1]) or blocks, f"a block from {samples_endpoint}")
            first = producer.position
            producer.send(samples[first:], timestamps=np.arange(first, 30_000) / 250)
        wait_until(lambda: blocks[-1].value.end == 30_000, "the last block")
    burst = [message.value for message in blocks if message.value.start >= first]
    np.testing.assert_array_equal(np.concatenate([block.samples for block in burst]), samples[first:])
    assert all(block.timestamps[0] == block.start / 250 for block in burst)
    assert sir_db(model_from(daemon, "burst", 30_000).unmixing @ mixing) > 25


def test_ctl_changes_what_is_removed(daemon):
    samples, _ = mixture(4, 4000)
    ctl = [*STREAMICA, "ctl", "--connect", daemon.publish, "--stream", "ctl"]
    with Producer(daemon.listen, 4, 100, name="ctl", live=False) as producer:
        producer.send(samples[:3000])
        model = model_from(daemon, "ctl", 3000)
        assert f"now removing IC {model.ids[1]}" in output(*ctl, "remove", str(model.ids[1]))
        with collecting(daemon.publish, ["cleaned"], stream="ctl") as blocks:
            wait_until(lambda: producer.send(samples[producer.position :][:10]) or len(blocks) > 20, "blocks")
        block = blocks[-1].value
        left, whole = (
            (x - model.mean) @ model.unmixing[1] for x in (block.samples, samples[block.start : block.end])
        )
        assert np.std(left) < 0.2 * np.std(whole) and blocks[-1].fields["removed"] == [model.ids[1]]
        refused = subprocess.run([*ctl, "remove", "nose"], capture_output=True, text=True)
        assert refused.returncode == 1 and refused.stderr.startswith("error: cannot remove 'nose'")


def test_play_and_watch(daemon, tmp_path):
    np.save(path := tmp_path / "played.npy", mixture(3, 1000)[0])
    flags = ["--sample-rate", "100", "--speed", "0", "--connect", daemon.listen]
    assert "sent 1,000 samples" in output(*STREAMICA, "play", path, *flags)
    model = model_from(daemon, "played", 1000)
    watch = [*STREAMICA, "watch", "--connect", daemon.publish, "--stream", "played", "--count", "1"]
    assert f"version {model.version} at sample 1000: 3 components" in output(*watch)
    assert json.loads(output(*watch, "--json").splitlines()[-1])["unmixing"] == model.unmixing.tolist()


def test_the_standalone_producer(daemon):
    output(sys.executable, SERVICES / "producer.py", daemon.listen, "10", "100")
    assert model_from(daemon, "example", 2500).channels[0] == "sensor 1"


def test_subscribers_may_come_and_go_quickly(daemon):
    endpoint = daemon.status()["endpoints"]["publish_samples"]
    for number in range(1000):
        with Subscriber(daemon.publish, endpoint) as subscriber:
            subscriber.receive(0.001 * (number % 3))
    assert daemon.status()["stages"]["gateway"]["restarts"] == 0
