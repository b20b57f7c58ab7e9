"""Kill -9 the stages and the whole daemon at random moments, and check the record and the models."""

import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil

from benchmarks import harness
from benchmarks._daemon import PATIENCE_S, Daemon, collecting, is_running, mixture, wait_until
from streamica import Producer
from streamica.io.record_reader import read_takes
from streamica.net.subscriber import Message

VICTIMS = ("gateway", "moments", "solver", "worker", "supervisor", "everything")
CHANNELS, RATE, BLOCK, SPEED = 8, 250, 50, 20


def main(quick: bool) -> None:
    harness.print_table("Fault run", [run(6 if quick else 50)])


def run(kills: int, seed: int = 0) -> dict[str, Any]:
    samples, mixing = mixture(CHANNELS, 1000 * BLOCK, seed)
    rng, stop = np.random.default_rng(seed), threading.Event()
    victims = itertools.chain.from_iterable(rng.permutation(VICTIMS) for _ in itertools.count())
    with (
        Daemon("--state", "state", "--record", "record.sica", "--record-part", "64KiB") as daemon,
        ThreadPoolExecutor(1) as thread,
    ):
        with collecting(daemon.ready().publish, ["model"]) as models:
            sending = thread.submit(_produce, daemon.listen, samples, stop)
            try:
                wait_until(lambda: models and models[-1].value.state == "good", "a good model")
                first = len(models) - 1
                in_checkpoints = sum(_kill(daemon, next(victims), models, rng) for _ in range(kills))
                _await_new_model(models)
            finally:
                stop.set()
            sent = sending.result()
        takes = read_takes(daemon.folder / "record.sica")
        blocks = [block for take in takes for block in take.blocks()]
        recorded_versions = {applied.model.version for take in takes for applied in take.models()}
    indices = np.concatenate([np.arange(block.start, block.end) for block in blocks])
    values = np.concatenate([block.samples for block in blocks])
    versions = [message.value.version for message in models]
    # Which true source each id stands for.
    meanings = {
        frozenset(zip(model.ids, np.abs(model.unmixing @ mixing).argmax(axis=1).tolist(), strict=True))
        for model in (message.value for message in models[first:])
    }
    return {
        "kills": kills,
        "during a checkpoint": in_checkpoints,
        "samples sent": sent,
        "lost": sent - len(np.unique(indices)),
        "doubled": len(indices) - len(np.unique(indices)),
        "altered": int(np.any(values != samples[indices % len(samples)], axis=1).sum()),
        "models": len(versions),
        "not in the record": len(set(versions) - recorded_versions),
        "versions that did not rise": int(np.sum(np.diff(versions) <= 0)),
        "id changes": len(meanings) - 1,
    }


def _produce(endpoint: str, samples: np.ndarray, stop: threading.Event) -> int:
    with Producer(endpoint, CHANNELS, RATE, timeout=PATIENCE_S) as producer:
        while not stop.wait(BLOCK / RATE / SPEED):
            first = producer.position % len(samples)
            producer.send(samples[first : first + BLOCK])
    return producer.position


def _kill(daemon: Daemon, victim: str, models: list[Message], rng: np.random.Generator) -> bool:
    """One kill, at times before the last is recovered from. Returns whether it cut a checkpoint short."""

    def targets() -> list[psutil.Process]:
        family = daemon.family()
        return [process for name, process in family.items() if victim in (name, "everything")]

    recovered = rng.random() < 0.75
    if recovered:
        _await_new_model(models)
    time.sleep(rng.uniform(0, 0.5))
    doomed, family = wait_until(targets, victim), daemon.family().values()
    aimed, began = recovered and victim in ("gateway", "everything"), time.monotonic()
    while aimed and time.monotonic() < began + 1 and not _half_written(daemon):
        pass
    for process in doomed:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    wait_until(lambda: not any(map(is_running, doomed)), "the kill")
    struck = aimed and _half_written(daemon)
    if victim in ("supervisor", "everything"):
        wait_until(lambda: not any(map(is_running, family)), "the orphans to end")
        daemon.start()
    return struck


def _half_written(daemon: Daemon) -> bool:
    return any((daemon.folder / "state").glob("*.partial"))


def _await_new_model(models: list[Message]) -> None:
    count = len(models)
    wait_until(lambda: len(models) > count + 2, "new models")
