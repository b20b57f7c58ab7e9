import os
import sys
from pathlib import Path

import click

from streamica.cli import _options


@click.command()
@click.argument("name", type=click.Choice(["gateway", "moments", "solver", "dashboard"]), metavar="NAME")
@_options.config
@click.option("--supervised", is_flag=True, hidden=True)
def command(name: str, config: Path | None, supervised: bool) -> None:
    """Run one stage alone: gateway, moments, solver or dashboard."""
    # Before NumPy loads. Two BLAS threads on busy cores are ten times slower than one.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")

    from streamica.daemon.lifeline import Lifeline, SupervisedLifeline

    lifeline = SupervisedLifeline() if supervised else None

    from streamica.daemon.config import Config, load_config
    from streamica.daemon.logs import start_logging
    from streamica.daemon.stages import run_stage
    from streamica.errors import StreamicaError

    if lifeline is None:
        start_logging(name)
        return run_stage(name, load_config(config), Lifeline())
    start_logging(name, lifeline.log_level)
    try:
        run_stage(name, Config.model_validate_json(lifeline.config_json), lifeline)
    except StreamicaError as error:
        lifeline.beat(error=str(error))  # the supervisor prints it, once
        sys.exit(1)
