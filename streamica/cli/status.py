import json
import sys
from pathlib import Path

import click

from streamica.cli import _options


@click.command()
@_options.connect
@_options.key
@click.option("--json", "as_json", is_flag=True, help="Print the status message itself.")
@click.option(
    "--timeout", type=click.FloatRange(0), default=5.0, metavar="S", help="How long to wait.  [default: 5]"
)
def command(connect: str | None, key: Path | None, as_json: bool, timeout: float) -> None:
    """Show a running daemon's stages and streams.

    Exits with 1 if the daemon does not answer, a stage is down or the record cannot be written.
    """
    from rich.console import Console

    from streamica.dashboard.health import is_failing
    from streamica.dashboard.summary import summary
    from streamica.net.sockets import DEFAULT_PUBLISH
    from streamica.net.subscriber import fetch_status

    status = fetch_status(connect or DEFAULT_PUBLISH, key, timeout)
    if as_json:
        click.echo(json.dumps(status, indent=2))
    else:
        Console(width=None if sys.stdout.isatty() else 200).print(summary(status))
    sys.exit(1 if is_failing(status) else 0)
