import os
from pathlib import Path

import click

from streamica.cli import _options


@click.command()
@click.argument("name", type=click.Choice(["gateway", "moments", "solver", "dashboard"]), metavar="NAME")
@_options.config
@click.option("--lifeline", type=int, hidden=True)
def command(name: str, config: Path | None, lifeline: int | None) -> None:
    """Run one stage alone: gateway, moments, solver or dashboard."""
    # Before NumPy loads. Two BLAS threads on busy cores are ten times slower than one.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")

    from streamica.daemon.stages import run_alone, run_supervised

    if lifeline is not None:
        run_supervised(name, lifeline)
    else:
        run_alone(name, config)
