from functools import partial
from typing import Any

import click

from streamica.cli._files import make_job, reading_options
from streamica.cli._options import PATH, settings


@click.command()
@click.argument("path", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The file to write, ending in -ica.fif.")
@reading_options
@settings
def command(**options: Any) -> None:
    """Write a model as an ICA file for MNE.

    PATH is a recording, a model from --save-model, or a daemon's --state folder.
    What --remove names becomes the ICA's `exclude`.
    """
    from streamica.daemon.progress import run_in_terminal
    from streamica.offline.export import export_ica

    run_in_terminal(partial(export_ica, make_job(options)))
