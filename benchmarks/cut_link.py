"""Run each stage in a network namespace of its own, over CURVE, and cut their links. Needs root."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness
from benchmarks._daemon import PATIENCE_S, STREAMICA, Daemon, collecting, mixture, wait_until
from streamica import Producer
from streamica.net import keys

CHANNELS, RATE, BLOCK = 8, 250, 50
# The stage that binds, the one that connects, and the first three numbers of their addresses.
LINKS = {"moments": ("gateway", "192.0.2"), "solver": ("moments", "198.51.100")}


def main(quick: bool) -> None:
    cuts = [(["moments", "solver"], 8)]
    if not quick:
        cuts += [([link], seconds) for link in LINKS for seconds in (1, 10, 60)]
    harness.print_table("Cut links between stages", run(cuts))


def run(cuts: Sequence[tuple[Sequence[str], float]]) -> Iterator[dict[str, Any]]:
    """Each cut names the stages that lose their link toward the gateway, and its seconds."""
    samples, _ = mixture(CHANNELS, 1000 * BLOCK)
    with Daemon() as daemon:
        hosts = _start_stages(daemon)
        with (
            collecting(daemon.ready().publish, ["model", "cleaned"]) as messages,
            Producer(daemon.listen, CHANNELS, RATE, timeout=PATIENCE_S) as producer,
        ):

            def models() -> list[Any]:
                return [message.value for message in messages if message.kind == "model"]

            def cleaned_end() -> int:
                return max(
                    (message.value.end for message in messages if message.kind == "cleaned"), default=0
                )

            def stream_until(condition: Any) -> float:
                began = time.monotonic()

                def send() -> bool:
                    first = producer.position % len(samples)
                    producer.send(samples[first : first + BLOCK])
                    return condition(time.monotonic() - began)

                wait_until(send, "the stream")  # whose pauses make this ten times real time
                return time.monotonic() - began

            stream_until(lambda _: models() and models()[-1].state == "good")
            for links, seconds in cuts:
                ids, first = models()[-1].ids, producer.position
                _set_links(hosts, links, "down")
                stream_until(lambda elapsed, seconds=seconds: elapsed > seconds)
                end = producer.position
                wait_until(lambda end=end: cleaned_end() == end, "samples to flow past the cut")
                stale_s = (end - models()[-1].valid_from) / RATE
                _set_links(hosts, links, "up")
                recovery_s = stream_until(lambda _, end=end: models()[-1].valid_from > end)
                yield {
                    "cut off": " and ".join(links),
                    "seconds": seconds,
                    "signal with no new model, s": stale_s,
                    "samples cleaned meanwhile": end - first,
                    "missed": sum(message.kind == "missed" for message in messages),
                    "seconds to an up-to-date model": recovery_s,
                    "ids kept": models()[-1].ids == ids,
                    "versions rise": bool(np.all(np.diff([model.version for model in models()]) > 0)),
                    "stage restarts": sum(stage["restarts"] for stage in daemon.status()["stages"].values()),
                }


def _start_stages(daemon: Daemon) -> dict[str, int]:
    """Returns a process in each stage's namespace. The namespaces, and their links, end with those."""
    hosts = {}
    for stage in ("gateway", "moments", "solver"):
        hosts[stage] = pid = daemon.launch("unshare", "--net", "sleep", "infinity").pid
        wait_until(lambda pid=pid: Path(f"/proc/{pid}/comm").read_text() == "sleep\n", "a namespace")
        _ip(pid, "link set lo up")
    for guest, (host, network) in LINKS.items():
        _ip(hosts[host], f"link add to-{guest} type veth peer name uplink netns {hosts[guest]}")
        for stage, device, number in ((host, f"to-{guest}", 1), (guest, "uplink", 2)):
            _ip(hosts[stage], f"address add {network}.{number}/24 dev {device}")
            _ip(hosts[stage], f"link set {device} up")
    keys.create_folder(daemon.folder / "keys")
    # Socket files are reached from any network namespace.
    lines = ['keys = "keys"', f'publish = "{daemon.publish}"', f'listen = "{daemon.listen}"', "[stages]"]
    lines += [f'{guest} = "tcp://{network}.1:7480"' for guest, (_, network) in LINKS.items()]
    (daemon.folder / "daemon.toml").write_text("\n".join(lines))
    for stage, pid in hosts.items():
        daemon.launch(*_inside(pid), *STREAMICA, "stage", stage, "daemon.toml")
    return hosts


def _set_links(hosts: dict[str, int], links: Sequence[str], state: str) -> None:
    for guest in links:
        _ip(hosts[LINKS[guest][0]], f"link set to-{guest} {state}")


def _inside(pid: int) -> list[str]:
    return ["nsenter", f"--net=/proc/{pid}/ns/net"]


def _ip(pid: int, command: str) -> None:
    subprocess.run([*_inside(pid), "ip", *command.split()], check=True)
