import contextlib
from pathlib import Path

import click

from streamica.cli import _options


@click.command()
@_options.connect
@click.option("--stream", metavar="NAME", help="Only this stream.")
@click.option("--samples", is_flag=True, help="Also print a line for each block of samples.")
@click.option("--json", "as_json", is_flag=True, help="Print each message whole, as a line of JSON.")
@click.option("--count", type=click.IntRange(1), metavar="N", help="Stop after N models.")
@_options.key
def command(
    connect: str | None, stream: str | None, samples: bool, as_json: bool, count: int | None, key: Path | None
) -> None:
    """Print a daemon's models and events as they come."""
    from streamica.daemon.watch import watch
    from streamica.net.sockets import DEFAULT_PUBLISH

    with contextlib.suppress(KeyboardInterrupt):
        watch(connect or DEFAULT_PUBLISH, stream, key, samples, as_json, count)
