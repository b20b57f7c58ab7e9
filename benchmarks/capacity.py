"""Stream in real time at the sizes that two cores should carry, and count late and lost samples."""

import contextlib
import time
from typing import Any

import numpy as np
import psutil

from benchmarks import harness
from benchmarks._daemon import PATIENCE_S, Daemon, cpu_seconds, mixture
from streamica import Producer, Subscriber, simulate
from streamica.montage import positions

BLOCK_S = 0.04
LATE_S = 0.1


def main(quick: bool) -> None:
    loads = (
        [(20, 32, 250, 10), (1, 64, 250, 10, ("all",))]
        if quick
        else [(140, 32, 250, 140), (200, 32, 250, 170), (1, 256, 1000, 150, ("all",))]
    )
    harness.print_table(f"Capacity; late is over {LATE_S * 1000:.0f} ms", (measure(*load) for load in loads))


def measure(
    streams: int, channels: int, rate: int, seconds: int, remove: tuple[str, ...] = ()
) -> dict[str, Any]:
    """The producers and the subscriber run in this process, on the same cores as the daemon.

    The streams all begin at once. They are mixed Laplacian sources, or EEG if there is something to remove.
    """
    rows, count = round(BLOCK_S * rate), seconds * rate
    names, samples = _eeg(channels, rate, seconds) if remove else (channels, mixture(channels, count)[0])
    with Daemon(tcp=True) as daemon, contextlib.ExitStack() as stack:
        subscriber = stack.enter_context(Subscriber(daemon.ready().publish, kinds=["cleaned"]))
        producers = [
            stack.enter_context(Producer(daemon.listen, names, rate, name=f"s{number}", remove=remove))
            for number in range(streams)
        ]
        delays: list[float] = []
        arrived, sent_late = 0, 0

        def receive(timeout: float) -> bool:
            nonlocal arrived
            if (message := subscriber.receive(timeout)) and message.kind == "cleaned":
                delays.append(time.monotonic() - message.value.timestamps[0])
                arrived += len(message.value.samples)
            return message is not None

        cpu_before, began = _cpu_by_process(daemon), time.monotonic()
        for turn in range(count // rows * streams):
            due, (block, number) = began + turn * BLOCK_S / streams, divmod(turn, streams)
            while receive(0) or time.monotonic() < due:
                time.sleep(max(min(due - time.monotonic(), 0.002), 0))
            sent_late += time.monotonic() > due + LATE_S
            first = (block + number * 37) % (count // rows) * rows
            # Streams start at other phases of the refit interval, as independent devices do.
            start = None if block else number * rate // streams // rows * rows
            producers[number].send(samples[first : first + rows], np.full(rows, due), start)
        cores = {
            name: (cpu - cpu_before.get(name, 0)) / seconds for name, cpu in _cpu_by_process(daemon).items()
        }
        statuses = daemon.status()["streams"].values()
        while arrived < count * streams and receive(PATIENCE_S / 30):
            pass
    refits, skipped = (sum(status[key] for status in statuses) for key in ("refits", "refits_skipped"))
    return {
        "load": f"{streams} × {channels} channels at {rate} Hz, {seconds} s"
        + "".join(f", remove {kind}" for kind in remove),
        "lost": count * streams - arrived,
        "not learnt": sum(status["dropped_samples"] for status in statuses),
        "late blocks": int(np.sum(np.array(delays) > LATE_S)),
        "of them sent late": sent_late,
        "median, ms": 1e3 * np.median(delays),
        "p99, ms": 1e3 * np.percentile(delays, 99),
        "worst, ms": 1e3 * max(delays),
        "refits made, %": 100 * refits / max(refits + skipped, 1),
        "classes removed": len(
            {kind for status in statuses for kind, db in status["altered_db"].items() if db}
        ),
        **{f"{name} cores": cores[name] for name in ("clients", "gateway", "moments")},
        "solver cores": sum(cores.get(name, 0) for name in ("solver", "worker", "worker 2")),
    }


def _eeg(channels: int, rate: int, seconds: int) -> tuple[tuple[str, ...], np.ndarray]:
    """Simulated rhythms with every kind of artefact. Channels past the 10-10 system lie anywhere."""
    rng = np.random.default_rng(0)
    names, samples, _ = simulate.eeg(channels, rate, seconds, rng)
    places = positions(names)
    places = np.where(np.isnan(places), rng.uniform(-0.65, 0.65, places.shape), places)
    for kind in simulate.ARTEFACTS:
        samples += simulate.artefact(kind, places, rate, len(samples), rng)
    return names, samples


def _cpu_by_process(daemon: Daemon) -> dict[str, float]:
    processes = daemon.family() | {"clients": psutil.Process()}
    return {name: cpu_seconds(process) for name, process in processes.items()}
