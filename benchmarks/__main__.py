import pkgutil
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
    warnings.filterwarnings(
        "ignore", message=".*(did not converge|could not determine|small singular values)"
    )
    import_module("scipy.linalg")  # it loads a second BLAS, which the limit must reach too
    with threadpool_limits(1):
        for name in names or NAMES:
            import_module(f"benchmarks.{name}").main(quick)


if __name__ == "__main__":
    main()
