"""Options that several commands share."""

import csv
from pathlib import Path

import click

PATH = click.Path(path_type=Path)


def comma_separated(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    """An item that holds a comma goes in double quotes."""
    return tuple(item.strip() for row in csv.reader(values) for item in row if item.strip())


config = click.argument("config", required=False, type=PATH, metavar="[CONFIG.toml]")
connect = click.option(
    "--connect", metavar="ENDPOINT", help="Where the daemon publishes.  [default: tcp://127.0.0.1:7470]"
)
key = click.option("--key", type=PATH, metavar="FILE", help="Your key file, if the daemon uses keys.")
speed = click.option(
    "--speed",
    type=float,
    metavar="X",
    help="Replay a file at X times real time; 0 is flat out.  [default: 1]",
)
name = click.option("--name", metavar="NAME", help="What to call the stream.")
channels = click.option(
    "--channels", multiple=True, callback=comma_separated, metavar="A,B,...", help="The channels to separate."
)
sample_rate = click.option("--sample-rate", type=float, metavar="HZ", help="Overrides the input's rate.")
file_stream = click.option("--stream", metavar="NAME", help="Which stream, in a file that holds several.")
