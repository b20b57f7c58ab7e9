"""What the terminal shows: a progress bar while work goes on, and plain sentences after."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamica.daemon.endings import unwinding
from streamica.daemon.logs import COMPILING, printable

Progress = Callable[[str, float], None]  # what is being done, and the share of it that is done


def run_in_terminal(work: Callable[[Progress], list[str]]) -> None:
    with progress_bar("opening") as progress:
        remarks = work(progress)
    print("\n".join(map(printable, remarks)))


@contextmanager
def progress_bar(doing: str) -> Iterator[Progress]:
    """Where there is no terminal it shows nothing, but for a line if kernels are compiled."""
    from rich.console import Console
    from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as ProgressBar

    console = Console(stderr=True)
    columns = (TextColumn("{task.description:<10}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bar = ProgressBar(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = bar.add_task(doing, total=1.0001)  # rich stops a task's clock once it is complete
    owes_notice = bar.disable

    def show(doing: str, share: float) -> None:
        nonlocal owes_notice
        if owes_notice and doing == COMPILING:
            owes_notice = False
            print(f"{COMPILING.capitalize()}.", file=sys.stderr)
        bar.update(task, description=doing, completed=share)

    with unwinding(), bar:
        yield show
