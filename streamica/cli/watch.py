import contextlib
from pathlib import Path

import click

from streamica.cli import _options

_PATIENCE_S = 3.0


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
    from streamica.daemon.watch import json_line, text_line
    from streamica.net.sockets import DEFAULT_PUBLISH, no_answer
    from streamica.net.subscriber import Subscriber

    endpoint, models = connect or DEFAULT_PUBLISH, 0
    kinds = ["status", "stream", "model", "event", *(["sources", "cleaned"] if samples else [])]
    with (
        contextlib.suppress(KeyboardInterrupt),
        Subscriber(endpoint, kinds=kinds, stream=stream, key=key) as feed,
    ):
        if not (message := feed.receive(_PATIENCE_S)) and not feed.finished:
            click.echo(f"{no_answer(endpoint, _PATIENCE_S)} Still waiting.", err=True)
        while models != count and (message := message or feed.receive()):
            if message.kind != "status":
                click.echo(json_line(message) if as_json else text_line(message))
            models, message = models + (message.kind == "model"), None
