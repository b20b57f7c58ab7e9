"""What one stream costs each stage of the daemon, what 10,000 need, and what Dask adds to a solve."""

import contextlib
import time
from collections import Counter
from typing import Any

import psutil

from benchmarks import harness
from benchmarks._daemon import Daemon, collecting, cpu_seconds, mixture
from streamica import Producer
from streamica.daemon.pool import Pool
from streamica.engine.schedule import window_samples
from streamica.settings import Settings

BLOCK_S = 0.04
FLEET = 10_000
JOB_BYTES = 2**19


def main(quick: bool) -> None:
    loads = [(4, 8, 250, 3)] if quick else [(20, 8, 250, 20), (20, 32, 250, 20), (6, 64, 500, 20)]
    harness.print_table(
        "One stream with a full window, in real time", (stream_costs(*load) for load in loads)
    )
    harness.print_table(f"Handing over a job of {JOB_BYTES // 1024} KiB", job_costs(20 if quick else 300))


def stream_costs(streams: int, channels: int, rate: int, seconds: int) -> dict[str, Any]:
    """The daemon's fixed costs are in the CPU figures, which therefore err on the safe side."""
    rows = round(BLOCK_S * rate)
    with Daemon("--state", "state", "--workers", 1, tcp=True) as daemon, contextlib.ExitStack() as stack:
        daemon.ready()
        producers = []
        for number in range(streams):
            producer = stack.enter_context(Producer(daemon.listen, channels, rate, name=f"s{number}"))
            window = window_samples(producer.info, Settings())
            samples, _ = mixture(channels, window + seconds * rate)
            producers.append(producer)
            _fill_window(daemon, producer, samples[:window])
            if number == 0:  # libraries and kernels are loaded by now
                _, memory_before = _usage(daemon)
        stack.enter_context(collecting(daemon.publish, ["model", "cleaned"]))
        (cpu_before, _), refits_before, began = _usage(daemon), _refits(daemon), time.monotonic()
        for turn in range(seconds * rate // rows * streams):
            time.sleep(max(began + turn * BLOCK_S / streams - time.monotonic(), 0))
            producer = producers[turn % streams]
            producer.send(samples[producer.position :][:rows])
        (cpu, memory), refits = _usage(daemon), _refits(daemon) - refits_before
    cores = {
        stage: (cpu[stage] - cpu_before[stage]) / seconds / streams
        for stage in ("gateway", "moments", "solver")
    }
    megabytes = (memory - memory_before) / (streams - 1) / 1e6
    return {
        "stream": f"{channels} channels at {rate} Hz",
        **{f"{stage}, % of a core": 100 * share for stage, share in cores.items()},
        "refits a second": refits / seconds / streams,
        "memory, MB": megabytes,
        f"cores for {FLEET:,}": FLEET * sum(cores.values()),
        f"GB for {FLEET:,}": FLEET * megabytes / 1e3,
    }


def _fill_window(daemon: Daemon, producer: Producer, samples: Any) -> None:
    def is_learnt(status: dict[str, Any]) -> bool:
        stream = status["streams"].get(producer.info.name, {})
        return stream.get("position") == len(samples) and stream["refits"] and stream["learning_lag_s"] < 1

    producer.send(samples)
    producer.flush()
    daemon.await_status(is_learnt)


def _usage(daemon: Daemon) -> tuple[Counter[str], int]:
    """Each stage's CPU seconds, with the workers' under "solver"; and the bytes that hold streams."""
    cpu: Counter[str] = Counter()
    family = daemon.family()
    for name, process in family.items():
        cpu["solver" if name.startswith("worker") else name] += cpu_seconds(process)
    return cpu, sum(family[stage].memory_info().rss for stage in ("gateway", "moments"))


def _refits(daemon: Daemon) -> int:
    return sum(stream["refits"] for stream in daemon.status()["streams"].values())


def job_costs(jobs: int) -> list[dict[str, Any]]:
    from distributed import LocalCluster

    def measure(name: str, pool: Pool) -> dict[str, Any]:
        def total_cpu() -> float:
            return sum(map(cpu_seconds, [psutil.Process(), *psutil.Process().children(recursive=True)]))

        with pool:
            pool.submit(len, b"").result()
            before, began = total_cpu(), time.monotonic()
            for _ in range(jobs):
                pool.submit(len, bytes(JOB_BYTES)).result()
            wall, cpu = time.monotonic() - began, total_cpu() - before
        return {"pool": name, "round trip, ms": 1e3 * wall / jobs, "CPU, ms": 1e3 * cpu / jobs}

    rows = [measure("local processes", Pool(2))]
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        return [*rows, measure("Dask", Pool(2, cluster.scheduler_address))]
