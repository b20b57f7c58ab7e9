from importlib.resources import files
from pathlib import Path

import click

from streamica.errors import InputError


@click.command()
@click.argument("path", type=click.Path(dir_okay=False, allow_dash=True), default="streamica.toml")
def command(path: str) -> None:
    """Write a commented configuration.

    PATH is streamica.toml unless given; - prints it. An existing file is never replaced.
    """
    text = files("streamica").joinpath("daemon", "template.toml").read_text("utf-8")
    if path == "-":
        click.echo(text, nl=False)
        return
    try:
        with Path(path).open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot create {path}: {error.strerror}. Name another file.") from error
    click.echo(f"wrote {path}. Edit it, then: streamica run {path}")
