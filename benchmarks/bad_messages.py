"""Send malformed, oversized, repeated and out-of-order messages beside a healthy stream."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgpack
import numpy as np
import zmq

from benchmarks import harness
from benchmarks._daemon import PATIENCE_S, Daemon, collecting, mixture, wait_until
from streamica import Producer, wire
from streamica.net import sockets

CHANNELS, RATE, BLOCKS, BLOCK = 8, 250, 100, 50
BLOCK_LIMIT = 2**20


def main(quick: bool) -> None:
    harness.print_table("Bad messages beside a healthy stream", [run(1000 if quick else 10_000)])


def run(count: int) -> dict[str, Any]:
    with Daemon(config=f"[limits]\nblock_bytes = {BLOCK_LIMIT}") as daemon:
        gateway = daemon.ready().family()["gateway"]
        quiet = _stream(daemon, "quiet", 0, Counter())
        before = gateway.memory_info().rss
        answers: Counter[str] = Counter()
        beset = _stream(daemon, "healthy", count, answers)
        growth = gateway.memory_info().rss - before
        status = daemon.status()
        return {
            "sent": count,
            "refused with a reason": answers["refused"],
            "repeats ignored": answers["repeated"],
            "stage restarts": sum(stage["restarts"] for stage in status["stages"].values()),
            "gateway growth, MB": growth / 1e6,
            "log lines": len(daemon.log.splitlines()),
            "healthy output unchanged": quiet == beset,
        }


def _stream(daemon: Daemon, name: str, bad_count: int, answers: Counter[str]) -> list[bytes]:
    """The sources that a stream gives while `bad_count` bad messages arrive."""
    samples, _ = mixture(CHANNELS, BLOCKS * BLOCK)
    bad = _bad_messages(name)
    with (
        collecting(daemon.publish, ["sources"], stream=name) as output,
        Producer(daemon.listen, CHANNELS, RATE, name=name, live=False, timeout=PATIENCE_S) as producer,
        sockets.create(zmq.DEALER) as faulty,
    ):
        faulty.connect(daemon.listen)
        hello = wire.encode(
            "hello", f"{name}-faulty", {"session": "s", "channels": ["a", "b"], "sample_rate": 9}
        )
        _exchange(faulty, [hello, _block(f"{name}-faulty")], hello, Counter())
        for block in np.split(samples, BLOCKS):
            producer.send(block)
            _exchange(faulty, list(itertools.islice(bad, bad_count // BLOCKS)), hello, answers)
        wait_until(lambda: output and output[-1].value.end == len(samples), "the healthy stream's end")
        began = daemon.status()["uptime_s"]
        streams = daemon.await_status(lambda status: status["uptime_s"] > began)["streams"]
        answers["repeated"] = streams[f"{name}-faulty"]["repeated_samples"] // 4
    return [message.value.samples.tobytes() for message in output]


def _exchange(
    socket: zmq.Socket, messages: list[wire.Frames], hello: wire.Frames, answers: Counter[str]
) -> None:
    """Send `messages`, and count the answers that come before that to a closing hello."""
    for frames in [*messages, hello]:
        socket.send_multipart(frames)
    welcomes = 1 + messages.count(hello)
    while welcomes:
        wait_until(lambda: socket.poll(1000), "an answer")
        kind = socket.recv_multipart()[0].split(b"/")[0].decode()
        answers[kind] += 1
        welcomes -= kind == "welcome"


def _block(stream: str, **changes: Any) -> wire.Frames:
    return wire.encode("block", stream, {"start": 0, "samples": np.ones((4, 2))} | changes)


def _bad_messages(healthy: str) -> Iterator[wire.Frames]:
    rng, own = np.random.default_rng(0), f"{healthy}-faulty"
    topic, body = _block(own)
    hello = {"session": "other", "channels": ["a", "b"], "sample_rate": 100}
    fixed = [
        [topic, body],  # repeated
        _block(own, start=10**6),  # out of order
        _block(own, start=4, samples=np.zeros((BLOCK_LIMIT // 16 + 1, 2))),
        _block(own, start=4, samples=np.ones((4, 3))),
        _block(own, start=-1),
        _block(own, start=4, timestamps=np.ones(3)),
        _block(own, samples={"dtype": "|O", "shape": [1, 2], "data": bytes(16)}),
        _block(own, samples={"dtype": "<f8", "shape": [2**40, 2**40], "data": b""}),
        _block(healthy, start=0, samples=np.ones((4, CHANNELS))),  # another producer's stream
        wire.encode("close", healthy, {}),
        wire.encode("hello", healthy, hello),
        wire.encode("hello", "wide", hello | {"channels": ["c"] * 2000}),
        wire.encode("hello", "long", hello | {"settings": {"window_s": 1e12}}),
        wire.encode("hello", "odd", hello | {"sample_rate": float("nan")}),
        [topic, msgpack.packb([[{}] * 1000] * 1000)],
        [topic, b"\x91" * 100_000],  # lists within lists
        [topic],
        [topic, body, body],
    ]
    while True:
        yield from fixed
        yield [topic, body[: rng.integers(len(body))]]
        yield [rng.bytes(rng.integers(40)), rng.bytes(rng.integers(4000))]
