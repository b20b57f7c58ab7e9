import time

import numpy as np
import pytest
import zmq

from benchmarks._daemon import wait_until
from streamica import Subscriber, wire
from streamica.errors import InputError
from streamica.net import publisher as publishing
from streamica.net import sockets
from streamica.net.subscriber import Missed
from streamica.records import Block, StreamInfo

ROWS = 2048  # 32 kB a block
OVERFLOWING = 2000  # more blocks than the subscriber and the system together hold


class Daemon:
    """A real publisher, driven by the test."""

    def __init__(self, context, lossless=False):
        self.publisher = publishing.Publisher(context, lossless)
        self.publisher.socket.bind("tcp://127.0.0.1:*")
        self.endpoint = self.publisher.socket.last_endpoint.decode()
        self.end = 0

    def join(self, **options):
        subscriber = Subscriber(self.endpoint, **options)
        last = None
        while last != b"\1status/":
            assert self.publisher.socket.poll(60_000)
            self.publisher.take_subscription(frames := sockets.receive_raw(self.publisher.socket))
            last = frames[0].bytes
        return subscriber

    def send(self, gap=0, stream="s"):
        block = Block(self.end + gap, np.zeros((ROWS, 2)))
        self.publisher.publish("cleaned", stream, wire.block_fields(block, self.end))
        self.end = block.end


@pytest.fixture
def context(monkeypatch):
    monkeypatch.setattr(publishing, "_QUEUED_MESSAGES", 200)
    context = zmq.Context()
    yield context
    context.destroy()


def test_a_late_joiner_catches_up_and_the_others_see_no_repeat(context):
    daemon = Daemon(context)
    info = StreamInfo(("a", "b"), 100.0, "s")
    daemon.publisher.retain("stream", "s", wire.fields_of(info))
    with daemon.join(kinds=["stream"]) as early, daemon.join(kinds=["stream"]) as late:
        daemon.publisher.publish("finished", "", {})
        assert [message.value for message in early] == [message.value for message in late] == [info]


def raw(daemon, *prefixes, **options):
    socket = sockets.create(zmq.SUB, daemon.publisher.socket.context, **options)
    socket.connect(daemon.endpoint)
    for prefix in prefixes:
        socket.subscribe(prefix)
        assert daemon.publisher.socket.poll(60_000)
        daemon.publisher.take_subscription(sockets.receive_raw(daemon.publisher.socket))
    return socket


def topics_until(last, socket, daemon):
    topics = []
    while last not in topics[-1:]:
        if socket.poll(20):
            topics.append(sockets.receive(socket)[0])
        else:
            daemon.publisher.flush()
    return topics


def retain_streams(daemon, count, width=1):
    for number in range(count):
        info = StreamInfo(("x" * width,), 100.0, f"s{number}")
        daemon.publisher.retain("stream", info.name, wire.fields_of(info))


def test_a_subscribers_catch_up_reaches_nobody_else(context):
    daemon = Daemon(context)
    with raw(daemon, "stream/", "finished/") as bystander:
        retain_streams(daemon, 1)
        with daemon.join(kinds=["stream"]) as late:
            assert late.receive(60).stream == "s0"
        daemon.publisher.publish("finished", "", {})
        assert topics_until(b"finished//", bystander, daemon) == [b"stream/s0/", b"finished//"]


def test_a_catch_up_longer_than_the_queue_arrives_whole(context):
    daemon = Daemon(context)
    retain_streams(daemon, 3000, width=10_000)
    with daemon.join(kinds=["stream"]) as late:
        for number in range(3000):
            message = wait_until(lambda: daemon.publisher.flush() or late.receive(0.1), "a description")
            assert message.stream == f"s{number}"


def test_plain_subscribers_that_join_cost_a_busy_bystander_no_samples(context, monkeypatch):
    monkeypatch.setattr(publishing, "_QUEUED_MESSAGES", 2048)
    daemon = Daemon(context)
    retain_streams(daemon, 1500, width=10_000)
    with raw(daemon, "cleaned/", "finished/", "stream/", rcvhwm=10) as bystander:
        for _ in range(9):
            with raw(daemon, "stream/"):
                for _ in range(3):
                    daemon.send()
                    daemon.publisher.flush()
                    time.sleep(0.02)  # the gateway's tick
            while daemon.publisher.socket.poll(0):
                daemon.publisher.take_subscription(sockets.receive_raw(daemon.publisher.socket))
        assert not daemon.publisher.overflows
        daemon.publisher.publish("finished", "", {})
        assert topics_until(b"finished//", bystander, daemon).count(b"cleaned/s/") == 27


def test_one_stream_is_not_mistaken_for_another_whose_name_it_begins(context):
    daemon = Daemon(context)
    with daemon.join(kinds=["cleaned"], stream="eeg1") as subscriber:
        assert not daemon.publisher.wants("cleaned", "eeg10") and not daemon.publisher.wants(
            "sources", "eeg1"
        )
        daemon.send(stream="eeg10")
        daemon.send(stream="eeg1")
        assert subscriber.receive(60).stream == "eeg1"


def test_a_gap_in_the_source_is_not_a_miss(context):
    daemon = Daemon(context)
    with daemon.join(kinds=["cleaned"]) as subscriber:
        daemon.send()
        daemon.send(gap=7)
        assert [subscriber.receive(60).value.start for _ in range(2)] == [0, ROWS + 7]


def test_a_slow_subscriber_is_told_exactly_what_it_missed_and_slows_nobody(context):
    daemon = Daemon(context)
    with daemon.join(kinds=["cleaned"]) as slow, daemon.join(kinds=["cleaned"]) as quick:
        spans = []

        def slow_has_reached_the_end():
            daemon.publisher.publish("position", "s", {"end": daemon.end, "version": 1})
            while message := slow.receive(0.01):
                spans.append(message.value)
            return spans and spans[-1].end == daemon.end

        for _ in range(2):
            for _ in range(OVERFLOWING):
                daemon.send()
                assert quick.receive(60).value.end == daemon.end
            wait_until(slow_has_reached_the_end, "the slow subscriber")
    assert [span.start for span in spans] == [0] + [span.end for span in spans[:-1]]
    assert sum(isinstance(span, Missed) for span in spans) >= 2 and daemon.publisher.overflows >= 2


def test_a_lossless_publisher_holds_what_a_subscriber_has_no_room_for(context):
    daemon = Daemon(context, lossless=True)
    with daemon.join(kinds=["cleaned"]) as subscriber:
        for _ in range(OVERFLOWING):
            daemon.send()
        assert daemon.publisher.waiting
        for number in range(OVERFLOWING):
            message = wait_until(lambda: daemon.publisher.flush() or subscriber.receive(0.1), "a block")
            assert message.kind == "cleaned" and message.value.start == number * ROWS


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="no messages of kind 'models'"):
        Subscriber("inproc://unused", kinds=["models"])
