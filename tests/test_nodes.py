import numpy as np
import pytest
import zmq
from streamz import Stream

import streamica.nodes  # noqa: F401
from streamica import Separator
from streamica.records import Block
from tests.net.test_subscriber import ROWS, Daemon

SAMPLES = np.random.default_rng(0).laplace(size=(2000, 3)) @ np.random.default_rng(1).normal(size=(3, 3))


@pytest.fixture
def daemon():
    context = zmq.Context()
    yield Daemon(context, lossless=True)
    context.destroy()


def test_a_node_gives_what_push_gives_and_knows_a_gap():
    blocks, direct = Stream(), Separator(3, 100)
    outputs = blocks.separate(Separator(3, 100)).sink_to_list()
    blocks.emit(SAMPLES[:1500])
    blocks.emit(Block(1700, SAMPLES[1700:]))
    direct.push(SAMPLES[:1500])
    np.testing.assert_array_equal(outputs[1].sources, direct.push(SAMPLES[1700:], 1700).sources)
    assert "gap" in [event.kind for event in outputs[1].events]


def test_a_subscriber_feeds_a_graph_across_a_stop_until_the_replay_ends(daemon):
    with daemon.join(kinds=["cleaned"]) as subscriber:
        messages = Stream.from_subscriber(subscriber)
        starts = messages.map(lambda message: message.value.start).sink_to_list()
        messages.sink(lambda _: len(starts) == 2 and messages.stop())
        for _ in range(5):
            daemon.send()
        daemon.publisher.publish("finished", "", {})
        for count in (2, 5):
            messages.start()
            messages.wait(60)
            assert starts == list(range(0, count * ROWS, ROWS))


def test_a_nodes_error_reaches_the_one_who_waits(daemon):
    with daemon.join(kinds=["cleaned"]) as subscriber:
        messages = Stream.from_subscriber(subscriber)
        messages.sink(lambda _: 1 / 0)
        daemon.send()
        messages.start()
        with pytest.raises(ZeroDivisionError):
            messages.wait(60)
