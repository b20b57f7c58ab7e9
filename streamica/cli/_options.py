"""Options that several commands share. Nothing here imports the library, so that `--help` is quick."""

import csv
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)


def comma_separated(_: object, __: object, values: tuple[str, ...]) -> tuple[str, ...]:
    """An item that holds a comma goes in double quotes."""
    return tuple(item.strip() for row in csv.reader(values) for item in row if item.strip())


def together(*decorators: Callable[..., Any]) -> Callable[..., Any]:
    return lambda function: reduce(lambda done, decorate: decorate(done), reversed(decorators), function)


def _list(flag: str, help: str) -> Callable[..., Any]:
    return click.option(flag, multiple=True, callback=comma_separated, metavar="LIST", help=help)


def _switch(name: str, help: str) -> Callable[..., Any]:
    return click.option(f"--{name}/--no-{name}", default=None, help=help)


def _name_or_weights(_: click.Context, __: click.Parameter, value: str | None) -> Any:
    first, comma, second = (value or "").partition(",")
    return ({"1": 1, "-1": -1}.get(first, first), second) if comma else value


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
channels = _list(
    "--channels", "Channels to separate, by name, pattern or column number: Fp1,Fp2 or 'EEG*' or 2-9."
)
names = _list("--names", "Names for the channels to separate, in their order, in place of the input's own.")
sample_rate = click.option(
    "--sample-rate", type=float, metavar="HZ", help="Override the input's rate, or supply it."
)
file_stream = click.option(
    "--stream", metavar="NAME", help="Which stream, in a file or state folder that holds several."
)

# One option for each field of `Settings`, under the field's name. None and () mean that it was not given.
settings = together(
    _list(
        "--remove",
        "What to take out: eye, muscle, heart, line, channel_noise, all, ids or a reference channel.",
    ),
    _list("--bads", "Channels never to learn from."),
    click.option(
        "--components",
        "n_components",
        type=click.IntRange(min=1),
        metavar="K",
        help="How many components to find.  [default: from the data]",
    ),
    click.option(
        "--solver",
        type=click.Choice(["jacobi", "labica"]),
        help="labica suits bounded sources.  [default: jacobi]",
    ),
    click.option(
        "--contrast",
        callback=_name_or_weights,
        metavar="NAME|W,W",
        help="The Jacobi solver's contrast, or its two weights.  [default: sica]",
    ),
    _switch("refine", "Take likelihood steps after each solve.  [default: on]"),
    _switch("robust", "Keep glitches and bursts out of learning.  [default: on]"),
    click.option("--highpass-hz", type=float, metavar="HZ", help="Learn from above this; 0 for everything."),
    click.option("--notch-hz", type=float, metavar="HZ", help="Keep this mains frequency out of learning."),
    click.option(
        "--window-s",
        type=float,
        metavar="S",
        help="Seconds to learn from; of a whole file, at least this many.  [default: from channels and rate]",
    ),
    click.option("--refit-s", type=float, metavar="S", help="Live: seconds between refits.  [default: 1]"),
    _switch("detect-changes", "Live: forget the past when the mixing changes.  [default: on]"),
    _switch("frozen", "Live: apply the --model, and do not learn.  [default: off]"),
)
