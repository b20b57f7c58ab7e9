"""Producers that are twins, slow, forked or faulty, around one running daemon."""

import subprocess
import sys
import time

import numpy as np
import pytest
import zmq

from benchmarks._daemon import PATIENCE_S, Daemon, collecting, mixture, refusal_of, wait_until
from streamica import Producer, Separator, wire
from streamica.errors import ProtocolError
from streamica.io.record_reader import read_takes
from streamica.net import sockets

SAMPLES, _ = mixture(4, 1000)
LIMITS = "[limits]\nidle_s = 0.8\nblock_bytes = 1_048_576"


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--record", "record.sica", "--state", "state", config=LIMITS, tcp=True) as daemon:
        yield daemon.ready()


def values(messages, kind):
    return [message.value for message in messages if message.kind == kind]


def await_closes(messages, count):
    wait_until(lambda: [e.kind for e in values(messages, "event")].count("stream_closed") >= count, "a close")


def recorded(daemon, name):
    takes = [take for take in read_takes(daemon.folder / "record.sica") if take.info.name == name]
    return np.concatenate([block.samples for take in takes for block in take.blocks()])


def test_a_second_producer_under_the_same_session_is_refused_until_the_first_has_left(daemon):
    twin = {"name": "twin", "session": "bench"}
    with Producer(daemon.listen, 4, 100, **twin) as first:
        first.send(SAMPLES[:100])
        reason = refusal_of(lambda: first.flush() or Producer(daemon.listen, 4, 100, timeout=0.2, **twin))
        assert "another producer is sending" in reason
        first.send(SAMPLES[100:200])
    with Producer(daemon.listen, 4, 100, **twin) as second:
        second.send(SAMPLES[second.position : 300])
    np.testing.assert_array_equal(recorded(daemon, "twin"), SAMPLES[:300])


@pytest.mark.parametrize("session", ["same", "other"])
def test_a_producer_whose_name_is_taken_over_hears_at_its_next_call(daemon, session):
    with (
        collecting(daemon.publish, ["event"], stream=session) as messages,
        Producer(daemon.listen, 4, 100, name=session, session="same") as first,
    ):
        first.send(SAMPLES[:50])
        await_closes(messages, 1)
        with Producer(daemon.listen, 4, 100, name=session, session=session) as second:
            second.send(SAMPLES[50:80])
        with pytest.raises(ProtocolError, match="took the name over"):
            first.send(SAMPLES[500:600])
    np.testing.assert_array_equal(recorded(daemon, session), SAMPLES[:80])


def test_a_logger_that_is_slower_than_idle_s_delivers_each_upload_and_keeps_its_window(daemon):
    with (
        collecting(daemon.publish, ["event", "input", "model"], stream="logger") as messages,
        Producer(daemon.listen, 4, 10, name="logger", live=False) as producer,
    ):
        for uploads in (1, 2, 3):
            await_closes(messages, uploads - 1)
            for half in np.split(SAMPLES[producer.position :][:40], 2):  # too few for a model
                producer.send(half)
            wait_until(
                lambda: [b for b in values(messages, "input") if b.end == producer.position], "samples"
            )
        separator = Separator(4, 10)
        separator.push(SAMPLES[:120])
        wait_until(lambda: [m for m in values(messages, "model") if m.valid_from == 120], "a model")
    np.testing.assert_array_equal(values(messages, "model")[-1].unmixing, separator.model.unmixing)


def test_a_counter_and_a_trigger_pass_through_unchanged(daemon):
    index = np.arange(1000)
    table = np.column_stack([index % 256, SAMPLES, 8 * (index % 97 == 0)])
    names = ["Counter", "a", "b", "c", "d", "Trigger"]
    with collecting(daemon.publish, ["event", "cleaned", "model"], stream="mixed") as messages:
        with Producer(daemon.listen, names, 100, name="mixed", live=False, remove=[0]) as producer:
            producer.send(table)
        await_closes(messages, 1)
    cleaned = np.concatenate([block.samples for block in values(messages, "cleaned")])
    np.testing.assert_array_equal(cleaned[:, [0, 5]], table[:, [0, 5]])
    assert np.std(cleaned[:, 1:5] - SAMPLES) > 0.1 * np.std(SAMPLES)
    assert not values(messages, "model")[-1].unmixing[:, [0, 5]].any()


def test_versions_go_on_rising_when_a_stream_returns_with_other_channels(daemon):
    with collecting(daemon.publish, ["event", "model"], stream="cap") as messages:
        for number, width in enumerate((4, 3, 4)):
            with Producer(daemon.listen, width, 100, name="cap", live=False) as producer:
                producer.send(SAMPLES[:500, :width])
            await_closes(messages, number + 1)
    models = values(messages, "model")
    assert len({len(model.channels) for model in models}) == 2
    assert np.all(np.diff([model.version for model in models]) == 1)


def test_a_second_hello_brings_its_settings_in_any_languages_numbers(daemon):
    hello = {"session": "s", "channels": ["a", "b"], "sample_rate": 100, "units": None, "start": 2.0**33}
    with sockets.create(zmq.DEALER) as socket:
        socket.connect(daemon.listen)
        for settings in ({"refit_s": None}, {"remove": [1.0]}):
            socket.send_multipart(wire.encode("hello", "again", hello | {"settings": settings}))
            assert socket.poll(60_000)
            assert wire.decode(sockets.receive(socket))[2]["next"] == 2**33
    wait_until(lambda: "again: closed after" in daemon.log, "the first opening to end")
    with Producer(daemon.listen, 2, 100, name="again", session="s", remove=["ch2"]) as producer:
        status = daemon.await_status(
            lambda status: producer.send(SAMPLES[:1, :2]) or status["streams"].get("again", {}).get("samples")
        )
    assert status["streams"]["again"]["remove"] == ["ch2"]


FORK = """
import os, sys, numpy, streamica
with streamica.Producer(sys.argv[1], 2, 100, name="fork") as producer:
    producer.send(numpy.ones((10, 2)))
    if not os.fork():
        try:
            producer.send(numpy.ones((10, 2)))
        except ValueError as error:
            sys.exit(print(error))
    assert os.wait()[1] == 0
    producer.send(numpy.ones((10, 2)))
"""


def test_a_forked_child_leaves_its_parents_stream_alone(daemon):
    done = subprocess.run(
        [sys.executable, "-c", FORK, daemon.listen], capture_output=True, text=True, timeout=50, check=True
    )
    assert "Make one after the fork" in done.stdout and len(recorded(daemon, "fork")) == 20


def test_a_message_of_endless_frames_is_cut_off_before_it_fills_the_memory(daemon):
    gateway, frame = daemon.family()["gateway"], zmq.Frame(bytes(2**20))
    before = gateway.memory_info().rss
    with Producer(daemon.listen, 4, 100, name="beside") as producer, sockets.create(zmq.DEALER) as faulty:
        faulty.connect(daemon.listen)
        faulty.send_multipart([b"block/big/", *[frame] * 1000], copy=False)
        peak, deadline = before, time.monotonic() + PATIENCE_S
        while "connection was dropped" not in daemon.log and time.monotonic() < deadline:
            peak = max(peak, gateway.memory_info().rss)
            assert not faulty.poll(5), "the whole message was taken in"
        producer.send(SAMPLES)
    assert peak - before < 500e6 and len(recorded(daemon, "beside")) == len(SAMPLES)
