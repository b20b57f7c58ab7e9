"""Replay 24 hours of signal flat out, and follow memory, file handles and separation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import harness
from benchmarks._daemon import PATIENCE_S, Daemon
from streamica import Model, Producer, Subscriber, simulate
from streamica.ica.scores import sir_db

CHANNELS, RATE, MINUTE = 16, 250, 60 * 250


def main(quick: bool) -> None:
    harness.print_table(f"Soak, {CHANNELS} channels at {RATE} Hz", run(4, 5) if quick else run(12, 120))


def run(reports: int, minutes_each: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    mixing = simulate.mixing(CHANNELS, rng)
    with (
        Daemon("--state", "state") as daemon,
        Subscriber(daemon.ready().publish, kinds=["model", "cleaned"]) as subscriber,
        Producer(daemon.listen, CHANNELS, RATE, live=False, timeout=PATIENCE_S) as producer,
    ):
        for report in range(1, reports + 1):
            ratios, ids = [], set()
            for _ in range(minutes_each):
                producer.send(rng.laplace(scale=0.5**0.5, size=(MINUTE, CHANNELS)) @ mixing.T)
                model = _model_at(producer.position, subscriber)
                ratios.append(sir_db(model.unmixing @ mixing))
                ids.update(model.ids)
            family = daemon.family()
            yield {
                "hours": report * minutes_each / 60,
                "version": model.version,
                "highest id": max(ids),
                "median SIR, dB": float(np.median(ratios)),
                "lowest SIR, dB": min(ratios),
                **{
                    f"{name}, MB": family[name].memory_info().rss / 1e6
                    for name in ("gateway", "moments", "solver", "worker")
                },
                "file handles": sum(process.num_fds() for process in family.values()),
            }


def _model_at(position: int, subscriber: Subscriber) -> Model:
    """The last model before the samples reach `position`."""
    while message := subscriber.receive(PATIENCE_S):
        if message.kind == "missed":
            raise RuntimeError(f"the subscriber missed {message.value}")
        if message.kind == "model":
            model = message.value
        elif message.value.end == position:
            return model
    raise TimeoutError("the daemon has fallen silent")
