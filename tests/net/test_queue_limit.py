"""Large models, to subscribers that stall."""

import tracemalloc

import pytest
import zmq

from benchmarks._daemon import wait_until
from streamica import wire
from streamica.net import queue_limit, sockets
from streamica.net.publisher import Publisher

MODEL_BYTES = 2**20
LIMIT = 16 * MODEL_BYTES


@pytest.fixture
def context(monkeypatch):
    monkeypatch.setattr(queue_limit, "MOST_BYTES", LIMIT)
    context = zmq.Context()
    yield context
    context.destroy()


@pytest.fixture(params=["tcp", "ipc"])
def bind(request, context, tmp_path_factory):
    def bound(**options):
        publisher = Publisher(context, **options)
        path = tmp_path_factory.mktemp("s") / "s"
        publisher.socket.bind("tcp://127.0.0.1:*" if request.param == "tcp" else f"ipc://{path}")
        return publisher

    return bound


def join(publisher, prefix="model/"):
    subscriber = sockets.create(zmq.SUB, publisher.socket.context, rcvhwm=1, rcvbuf=2**16)
    subscriber.subscribe(prefix)
    subscriber.connect(publisher.socket.last_endpoint.decode())
    assert publisher.socket.poll(60_000)
    take_subscriptions(publisher)
    return subscriber


def take_subscriptions(publisher):
    while frames := sockets.receive_raw(publisher.socket):
        publisher.take_subscription(frames)


def publish(publisher, version, stream="s"):
    publisher.retain("model", stream, {"version": version, "unmixing": bytes(MODEL_BYTES)})


def next_version(subscriber, timeout_ms=60_000):
    return wire.decode(sockets.receive(subscriber))[2]["version"] if subscriber.poll(timeout_ms) else None


def test_a_stalled_subscriber_costs_bounded_memory_and_comes_back_to_the_latest_model(bind):
    publisher = bind()
    with join(publisher) as stalled, join(publisher) as quick:
        tracemalloc.start()  # ZeroMQ holds the very bytes objects that were published
        for version in range(200):
            publish(publisher, version)
            assert next_version(quick) == version
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert LIMIT < peak < 3 * LIMIT and publisher.overflows == 1
        wait_until(
            lambda: take_subscriptions(publisher) or next_version(stalled, 10) == 199, "the latest model"
        )


def test_where_none_can_be_cut_off_models_go_past_a_stalled_subscriber(bind, monkeypatch):
    monkeypatch.setattr(queue_limit, "CAN_CUT_OFF", False)
    publisher = bind()
    endpoint = publisher.socket.last_endpoint.decode()
    with join(publisher) as stalled, sockets.create(zmq.SUB, publisher.socket.context) as quick:
        quick.connect(endpoint)
        for prefix in ("@quick.model/", "model/"):
            quick.subscribe(prefix)
            assert publisher.socket.poll(60_000)
            take_subscriptions(publisher)
        tracemalloc.start()
        for version in range(200):
            publish(publisher, version)
            assert next_version(quick) == version
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert LIMIT < peak < 3 * LIMIT and publisher.overflows
        wait_until(lambda: publisher.flush() or next_version(stalled, 10) == 199, "the latest model")


def test_a_slow_subscriber_is_cut_off_too(bind):
    publisher = bind()
    with join(publisher) as slow:
        for version in range(100):
            publish(publisher, version)
            if version % 2 and not publisher.overflows:
                next_version(slow)
        assert publisher.overflows == 1


def test_a_late_joiner_gets_every_streams_model_though_they_pass_the_limit(bind):
    publisher = bind()
    for number in range(50):
        publish(publisher, number, f"s{number}")
    with join(publisher) as late:
        publish(publisher, 50)
        assert [next_version(late) for _ in range(51)] == list(range(51)) and not publisher.overflows


def test_a_lossless_publisher_asks_to_wait_instead(bind):
    publisher = bind(lossless=True)
    with join(publisher) as stalled:
        for version in range(100):
            publish(publisher, version)
            if publisher.waiting:
                break
        assert publisher.waiting
        assert [next_version(stalled) for _ in range(version + 1)] == list(range(version + 1))
        wait_until(lambda: not publisher.waiting, "room")
