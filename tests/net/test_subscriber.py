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
