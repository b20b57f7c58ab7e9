from pathlib import Path

import click

from streamica.cli import _options


@click.command()
@click.argument("action", type=click.Choice(["remove", "keep"]))
@click.argument("what", nargs=-1, callback=_options.comma_separated)
@click.option("--stream", default="", metavar="NAME", help="Needed if the daemon has several.")
@_options.connect
@click.option("--control", metavar="ENDPOINT", help="Its control endpoint.  [default: the one it announces]")
@_options.key
def command(
    action: str,
    what: tuple[str, ...],
    stream: str,
    connect: str | None,
    control: str | None,
    key: Path | None,
) -> None:
    """Change what a running daemon removes.

    WHAT is eye, muscle, heart, line, channel_noise, all, a component's id or a reference channel. `remove`
    adds to the stream's list, and `keep` takes off it. `keep` alone empties the list;
    `remove` alone shows it.
    """
    from streamica.daemon.logs import printable
    from streamica.net import sockets
    from streamica.net.commands import send_command
    from streamica.net.subscriber import fetch_status

    if not control:
        publish = connect or sockets.DEFAULT_PUBLISH
        control = sockets.beside(publish, fetch_status(publish, key)["endpoints"]["control"])
    done = send_command(control, action, stream, what, key)
    listed, ids = (", ".join(map(str, done[field])) or "none" for field in ("remove", "removed"))
    click.echo(printable(f"{done['stream']}: to remove: {listed}; components now removed: {ids}"))
