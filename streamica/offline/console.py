"""Jobs as the terminal sees them: a progress bar while they run, and plain sentences after."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar

from streamica.errors import StreamicaError
from streamica.offline.description import printable
from streamica.offline.jobs import Job, Progress
from streamica.offline.many import run_jobs


def run_one(work: Callable[[Job, Progress], list[str]], job: Job) -> None:
    with _progress_bar("opening") as progress:
        remarks = work(job, progress)
    print("\n".join(map(printable, remarks)))


def run_many(jobs: Sequence[Job], workers: int | None, scheduler: str | None) -> None:
    failures = 0
    with _progress_bar(f"0 of {len(jobs)} files") as progress:
        for done, (job, outcome) in enumerate(run_jobs(jobs, workers, scheduler), 1):
            if isinstance(outcome, StreamicaError):
                failures += 1
                print(printable(f"error: {job.path.name}: {outcome}"), file=sys.stderr)
            else:
                print(printable(f"{job.path.name}: {' '.join(outcome)}"), flush=True)
            progress(f"{done} of {len(jobs)} files", done / len(jobs))
    if failures:
        raise StreamicaError(
            f"{failures} of {len(jobs)} files failed, for the reasons above. The rest are written."
        )


@contextmanager
def _progress_bar(doing: str) -> Iterator[Progress]:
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
