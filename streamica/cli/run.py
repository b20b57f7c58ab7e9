import signal
from pathlib import Path
from typing import Any

import click

from streamica.cli import _options


@click.command()
@_options.config
@click.option(
    "--input",
    metavar="SOURCE",
    help="A stream for the daemon itself to read: FILE, - for a pipe, lsl:NAME, mqtt://HOST:PORT/TOPIC, "
    "sub:ENDPOINT or brainflow:BOARD.",
)
@click.option(
    "--output",
    metavar="PLACE",
    help="Write cleaned samples as they come to FILE, - or mqtt://HOST:PORT/TOPIC. "
    "Add ?kind=sources for the sources.",
)
@_options.speed
@click.option(
    "--wait-for-subscriber",
    is_flag=True,
    default=None,
    help="Start a replay once models or samples have a subscriber, and go no faster than the slowest.",
)
@_options.name
@_options.channels
@_options.names
@_options.sample_rate
@_options.file_stream
@click.option(
    "--markers", multiple=True, metavar="NAME", help="An LSL stream of markers for --input lsl:NAME."
)
@click.option(
    "--listen",
    metavar="ENDPOINT",
    help="Where producers connect.  [default: tcp://127.0.0.1:7471 if no --input]",
)
@click.option("--publish", metavar="ENDPOINT", help="Models and events.  [default: tcp://127.0.0.1:7470]")
@click.option(
    "--publish-samples", metavar="ENDPOINT", help="Sources and cleaned samples.  [default: --publish]"
)
@click.option("--control", metavar="ENDPOINT", help="Where `ctl` connects.  [default: a free loopback port]")
@click.option("--lsl", multiple=True, type=click.Choice(["cleaned", "sources"]), help="Offer an LSL outlet.")
@click.option("--http", metavar="HOST:PORT", help="Serve the live page, /metrics and /health.")
@click.option("--model", type=_options.PATH, metavar="FILE|DIR", help="Start from this saved model.")
@click.option(
    "--state", type=_options.PATH, metavar="DIR", help="Keep checkpoints here, and resume from them."
)
@click.option("--record", type=_options.PATH, metavar="FILE", help="Append every sample and model.")
@click.option("--record-part", metavar="SIZE", help="Begin another file at this size.  [default: 1GiB]")
@click.option(
    "--record-limit", metavar="SIZE", help="Delete the oldest parts to stay under this, such as 50GB."
)
@click.option("--keys", type=_options.PATH, metavar="DIR", help="Encrypt, and admit only these clients.")
@click.option("--token-file", type=_options.PATH, metavar="FILE", help="The page's token.")
@click.option("--scheduler", metavar="ADDRESS", help="Solve on this Dask cluster.")
@click.option("--workers", type=int, metavar="N", help="Solves at a time.  [default: one a core, at least 2]")
@_options.settings
def command(config: Path | None, lsl: tuple[str, ...], **flags: Any) -> None:
    """Run the daemon. Flags override the file."""
    from streamica.daemon.config import load_config
    from streamica.daemon.logs import start_logging
    from streamica.daemon.supervisor import Supervisor

    supervisor = Supervisor(load_config(config, lsl=dict.fromkeys(lsl, True) or None, **flags))
    start_logging("run")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, supervisor.stop)
    supervisor.run()
