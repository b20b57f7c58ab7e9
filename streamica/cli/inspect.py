import json
from pathlib import Path
from typing import Any

import click

from streamica.cli._files import reading_options
from streamica.cli._options import PATH


@click.command()
@click.argument("file", type=PATH)
@reading_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(file: Path, as_json: bool, **reading: Any) -> None:
    """Show how a recording is read: channels, rate and gaps."""
    from rich.console import Console

    from streamica.io.reading import open_recording
    from streamica.offline.description import describe, render

    facts = describe(open_recording(file, **reading))
    if as_json:
        click.echo(json.dumps(facts, indent=2))
    else:
        Console().print(render(file.name, facts))
