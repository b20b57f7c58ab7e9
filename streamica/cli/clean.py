from typing import Any

import click

from streamica.cli._files import job_options, process


@click.command()
@job_options
def command(**options: Any) -> None:
    """Write a recording without its artefacts or other components.

    FILES are recordings, or folders of them.
    One model is learnt from the whole of each file, so its start is cleaned as well as its end.
    For EEG, --remove is eye unless given. It also takes muscle, heart, line, channel_noise and all.
    """
    process(cleans=True, **options)
