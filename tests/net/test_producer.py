"""A Producer against a daemon that the test plays by hand."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import zmq

from streamica import Producer, wire
from streamica.errors import InputError, ProtocolError, StreamicaError
from streamica.net import sockets


class Daemon:
    def __init__(self, socket, thread):
        self.socket, self.thread = socket, thread
        socket.bind("tcp://127.0.0.1:*")
        self.endpoint = socket.last_endpoint.decode()

    def expect(self, wanted):
        while self.socket.poll(60_000):
            self.peer, *frames = sockets.receive(self.socket)
            kind, _, fields = wire.decode(frames)
            if kind == wanted:
                return fields
        raise TimeoutError(wanted)

    def answer(self, kind, **fields):
        self.socket.send_multipart([self.peer, *wire.encode(kind, "default", fields)])

    def welcome(self, position=0):
        hello = self.expect("hello")
        self.answer("welcome", next=position, done=position, window_bytes=100_000, block_bytes=2400)
        return hello

    def connect(self, position=0, **options):
        connecting = self.thread.submit(Producer, self.endpoint, 2, 100, **options)
        self.welcome(position)
        return connecting.result()


@pytest.fixture
def daemon():
    with ThreadPoolExecutor(1) as thread, sockets.create(zmq.ROUTER) as socket:
        yield Daemon(socket, thread)


def test_what_is_not_acknowledged_is_sent_again(daemon):
    producer = daemon.connect()
    for number in range(3):
        producer.send(np.full((10, 2), number))
        daemon.expect("block")
    daemon.answer("ack", done=10)
    closing = daemon.thread.submit(producer.close)
    while daemon.expect("hello")["start"] != 10:
        pass
    daemon.answer("welcome", next=20, done=20, window_bytes=100_000, block_bytes=2400)
    block, _ = wire.read_block(daemon.expect("block"))
    assert block.start == 20 and (block.samples == 2).all() and not closing.done()
    daemon.answer("ack", done=30)
    daemon.expect("close")


def test_a_large_block_is_split_and_send_waits_for_room(daemon):
    producer = daemon.connect()
    sending = daemon.thread.submit(producer.send, np.ones((10_000, 2)))
    end = held = 0
    while held < 95_000:  # the window is 100,000
        block, after = wire.read_block(daemon.expect("block"))
        assert after == block.start == end and block.samples.nbytes <= 2400
        end, held = block.end, held + wire.cost(block.samples.nbytes)
    assert daemon.socket.poll(60_000) and sockets.receive(daemon.socket)[1] == b"hello/default/"  # it waits
    assert not sending.done()
    while end < 10_000:
        daemon.answer("ack", done=end)
        end = wire.read_block(daemon.expect("block"))[0].end
    daemon.answer("ack", done=end)
    sending.result()
    producer.close()


def test_an_acknowledgement_is_asked_for_as_soon_as_it_is_waited_for(daemon):
    producer = daemon.connect()
    producer.send(np.ones((5, 2)))
    assert daemon.expect("block")["ack_may_wait"]
    closing = daemon.thread.submit(producer.close)
    asking = daemon.expect("block")
    assert "ack_may_wait" not in asking and wire.read_block(asking)[0].samples.shape == (0, 2)
    daemon.answer("ack", done=5)
    closing.result()


def test_the_callers_buffer_may_be_reused_at_once(daemon):
    producer, buffer = daemon.connect(), np.ones((5, 2), np.float32)
    producer.send(buffer)
    buffer[:] = 0
    samples = wire.read_block(daemon.expect("block"))[0].samples
    np.testing.assert_array_equal(samples, np.ones((5, 2), np.float32), strict=True)
    daemon.answer("ack", done=5)
    producer.close()


def test_a_data_frame_is_matched_by_name_and_a_mask_is_missing_data(daemon):
    producer = daemon.connect()
    producer.send(pd.DataFrame({"ch2": [2.0], "ch1": [1.0]}))
    producer.send(np.ma.masked_equal([[3, -999]], -999))
    sent = [wire.read_block(daemon.expect("block"))[0].samples for _ in range(2)]
    np.testing.assert_array_equal(np.concatenate(sent), [[1, 2], [3, np.nan]])
    daemon.answer("ack", done=2)
    producer.close()


def test_an_acknowledgement_of_another_producers_samples_is_not_taken_for_its_own(daemon):
    producer = daemon.connect()
    producer.send(np.ones((5, 2)))
    daemon.answer("ack", done=50)
    with pytest.raises(ProtocolError, match="another producer"):
        producer.close()
    assert producer.acknowledged == 0


def test_after_a_pause_samples_follow_a_hello_so_that_a_restarted_daemon_takes_them(daemon):
    producer = daemon.connect()
    producer.send(np.ones((5, 2)))
    daemon.expect("block")
    daemon.answer("refused", reason="send hello first.", retry=True)
    time.sleep(0.6)
    producer.send(np.ones((5, 2)))
    daemon.expect("hello")
    assert [daemon.expect("block")["start"] for _ in range(2)] == [0, 5]
    daemon.answer("ack", done=10)
    producer.close()


def test_a_known_session_carries_on_where_the_daemon_is(daemon):
    with daemon.connect(position=500, session="bench-3") as producer:
        assert producer.position == 500


def test_a_refusal_is_raised_with_its_reason(daemon):
    connecting = daemon.thread.submit(Producer, daemon.endpoint, 2, 100)
    daemon.expect("hello")
    daemon.answer("refused", reason="too many streams.", retry=False)
    with pytest.raises(ProtocolError, match="too many streams"):
        connecting.result()


def test_after_a_refusal_of_a_full_daemon_nothing_is_lost(daemon):
    producer = daemon.connect()
    producer.send(np.ones((5, 2)))
    daemon.expect("block")
    daemon.answer("refused", reason="too many streams.", retry=False)
    with pytest.raises(ProtocolError, match="too many streams"):
        producer.close()
    closing = daemon.thread.submit(producer.close)
    daemon.welcome()
    assert wire.read_block(daemon.expect("block"))[0].end == 5
    daemon.answer("ack", done=5)
    closing.result()


def test_silence_is_an_error_that_names_the_endpoint(daemon):
    with pytest.raises(StreamicaError, match=f"no answer from {daemon.endpoint}"):
        Producer(daemon.endpoint, 2, 100, timeout=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.ones((2, 5))], r"shape \(samples, 2\), not \(2, 5\)"),
        ([np.ones(2)], "shape"),
        ([[["a", "b"]]], "real numbers"),
        ([np.ones((3, 2)), [0.0]], "as many timestamps"),
        ([np.ones((3, 2)), None, -1], "start = -1"),
        ([np.ones((3, 2)), None, 2.5], "whole number"),
        ([np.ones((3, 2)), None, float("nan")], "whole number"),
    ],
)
def test_bad_blocks_are_refused_before_they_are_sent(daemon, arguments, message):
    with daemon.connect() as producer, pytest.raises(InputError, match=message):
        producer.send(*arguments)
