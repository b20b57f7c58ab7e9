from typing import Any

import click

from streamica.cli._files import job_options, process


@click.command()
@job_options
def command(**options: Any) -> None:
    """Write a recording's independent sources.

    FILES are recordings, or folders of them.
    One model is learnt from the whole of each file. Time, marker and status columns pass through.
    --remove changes only what the report shows; `streamica clean` writes the signals without them.
    """
    process(cleans=False, **options)
