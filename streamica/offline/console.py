"""What the terminal shows: a progress bar while work goes on, and plain sentences after."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamica.daemon.logs import printable

Progress = Callable[[str, float], None]  # what is being done, and the share of it that is done


def run_in_terminal(work: Callable[[Progress], list[str]]) -> None:
    with progress_bar("opening") as progress:
        remarks = work(progress)
    print("\n".join(map(printable, remarks)))


@contextmanager
def progress_bar(doing: str) -> Iterator[Progress]:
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
    # These then unwind as Ctrl-C does, which removes any partial file. Under nohup a hang-up stays ignored.
    endings = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")]  # Windows has no SIGHUP
    fatal = [ending for ending in endings if signal.getsignal(ending) == signal.SIG_DFL]
    for ending in fatal:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        with bar:
            task = bar.add_task(doing, total=1.0001)  # rich stops a task's clock once it is complete
            yield lambda doing, share: bar.update(task, description=doing, completed=share)
    finally:
        for ending in fatal:
            signal.signal(ending, signal.SIG_DFL)
