"""Time a block from Producer to Subscriber, beside a bare pyzmq relay, with and without refits."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import zmq

from benchmarks import harness
from benchmarks._daemon import PATIENCE_S, Daemon, cpu_seconds, mixture, wait_until
from streamica import Producer, Subscriber

Trip = Callable[[np.ndarray], object]

PAUSE_S = 0.004
ROUND = 250  # the variants take turns, so that each meets the same machine
RELAY = """
import pathlib, zmq
context = zmq.Context()
inward, outward = context.socket(zmq.ROUTER), context.socket(zmq.PUB)
ports = [socket.bind_to_random_port("tcp://127.0.0.1") for socket in (inward, outward)]
pathlib.Path("ports").write_text("%d %d" % tuple(ports))
while True:
    outward.send_multipart(inward.recv_multipart()[1:])
"""


def main(quick: bool) -> None:
    shapes = [(32, 64)] if quick else [(1, 8), (10, 32), (32, 64), (1000, 21)]
    rows = (_measure(rows, channels, 2 if quick else 12) for rows, channels in shapes)
    harness.print_table("Producer to subscriber over loopback TCP, µs", rows)


def _measure(rows: int, channels: int, rounds: int) -> dict[str, Any]:
    samples, _ = mixture(channels, 60_000)
    # A block lasts a tenth of a second of signal, so a refit falls due every tenth block: 25 a second.
    rate = 10 * rows
    with Daemon(tcp=True) as daemon, contextlib.ExitStack() as stack:
        daemon.ready()
        trips = {
            "still": stack.enter_context(_through(daemon, "still", samples, rate, refit_s=1e7)),
            "refits": stack.enter_context(_through(daemon, "refits", samples, rate, refit_s=1.0)),
        }
        solving = daemon.family()
        trips["relay"] = stack.enter_context(_through_relay(daemon))
        times: dict[str, list[float]] = {name: [] for name in trips}
        busy_s = elapsed_s = 0.0
        for turn in range(rounds):
            for name, trip in trips.items():
                cpu_s, began = _refit_seconds(solving), time.perf_counter()
                times[name] += _time(trip, samples, rows, turn)
                if name == "refits":
                    busy_s += _refit_seconds(solving) - cpu_s
                    elapsed_s += time.perf_counter() - began
                time.sleep(0.3)  # for the last refit to end
    (relay, _), (median, p99), (_, p99_refits) = (
        1e6 * np.percentile(times[name], [50, 99]) for name in ("relay", "still", "refits")
    )
    return {
        "block": f"{rows} × {channels}",
        "relay median": relay,
        "median": median,
        "ratio": median / relay,
        "p99": p99,
        "p99 during refits": p99_refits,
        "p99 ratio": p99_refits / p99,
        "cores refitting": busy_s / elapsed_s,
    }


def _time(trip: Trip, samples: np.ndarray, rows: int, turn: int) -> list[float]:
    times = []
    for number in range(turn * ROUND, (turn + 1) * ROUND):
        first = number * rows % (len(samples) - rows)
        time.sleep(PAUSE_S)
        began = time.perf_counter()
        trip(samples[first : first + rows])
        times.append(time.perf_counter() - began)
    return times


def _refit_seconds(family: dict[str, Any]) -> float:
    return sum(cpu_seconds(process) for name, process in family.items() if name != "gateway")


@contextlib.contextmanager
def _through(daemon: Daemon, name: str, samples: np.ndarray, rate: float, refit_s: float) -> Iterator[Trip]:
    channels = samples.shape[1]
    with (
        Subscriber(daemon.publish, stream=name) as models,
        Producer(daemon.listen, channels, rate, name=name) as first,
    ):
        while (message := models.receive(0.05)) is None or message.kind != "model":
            first.send(samples[:2000])  # leaves a model for the next producer of this name
    with (
        Subscriber(daemon.publish, kinds=["sources"], stream=name) as subscriber,
        Producer(daemon.listen, channels, rate, name=name, refit_s=refit_s) as producer,
    ):

        def trip(block: np.ndarray) -> None:
            producer.send(block)
            while (message := subscriber.receive(PATIENCE_S)) and message.value.end < producer.position:
                pass

        daemon.status()  # by when the subscription has arrived
        trip(samples[: 20_000 - 20_000 % round(rate)])
        time.sleep(2)
        yield trip


@contextlib.contextmanager
def _through_relay(daemon: Daemon) -> Iterator[Trip]:
    daemon.launch(sys.executable, "-c", RELAY)
    ports = daemon.folder / "ports"
    inward, outward = wait_until(lambda: ports.exists() and ports.read_text().split(), "the relay")
    with zmq.Context() as context, context.socket(zmq.DEALER) as sender, context.socket(zmq.SUB) as receiver:
        sender.connect(f"tcp://127.0.0.1:{inward}")
        receiver.connect(f"tcp://127.0.0.1:{outward}")
        receiver.subscribe("")
        time.sleep(0.5)

        def trip(block: np.ndarray) -> np.ndarray:
            sender.send_multipart([b"block/relay/", block.tobytes()])
            return np.frombuffer(receiver.recv_multipart()[1]).reshape(block.shape)

        yield trip
