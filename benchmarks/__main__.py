import pkgutil
import subprocess
import sys
import warnings
from importlib import import_module

import click
from threadpoolctl import threadpool_limits

import benchmarks

NAMES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if not module.name.startswith("_") and module.name != "harness"
]


@click.command(epilog=f"NAMES, all by default: {', '.join(NAMES)}.")
@click.argument("names", nargs=-1, type=click.Choice(NAMES), metavar="[NAMES]...")
@click.option("--quick", is_flag=True, help="Small sizes, and no plots.")
def main(names: tuple[str, ...], quick: bool) -> None:
    """Run benchmarks, with one BLAS thread for us and for the peers. Leave the machine otherwise idle."""
    if len(names) != 1:  # a process each, so that none inherits another's heap or threads
        for name in names or NAMES:
            subprocess.run([sys.executable, "-m", "benchmarks", name, *["--quick"] * quick], check=True)
        return
    warnings.filterwarnings("ignore", message=".*(did not converge|could not determine|small singular).*")
    import_module("scipy.linalg")  # it loads a second BLAS, which the limit must reach too
    with threadpool_limits(1):
        import_module(f"benchmarks.{names[0]}").main(quick)


if __name__ == "__main__":
    main()
