import json
from pathlib import Path

import click

from streamica.cli._files import PATH, reading_options


@click.command()
@click.argument("file", type=PATH)
@reading_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(
    file: Path, channels: tuple[str, ...], sample_rate: float | None, stream: str | None, as_json: bool
) -> None:
    """Show how a recording is read: channels, rate and gaps."""
    from rich.console import Console

    from streamica.io.reading import open_recording
    from streamica.offline.description import describe, render

    facts = describe(open_recording(file, channels, sample_rate, stream))
    if as_json:
        click.echo(json.dumps(facts, indent=2))
    else:
        Console().print(render(file.name, facts))
