"""Many recordings at once, on local processes or on a Dask cluster."""

import sys
from collections.abc import Sequence
from concurrent.futures import as_completed
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamica.daemon.logs import printable
from streamica.daemon.pool import Pool
from streamica.errors import InputError, StreamicaError
from streamica.io.reading import uncompressed
from streamica.io.writing import WRITERS, check_targets
from streamica.offline.console import progress_bar
from streamica.offline.jobs import Job, run_job

_NEAREST_FORMAT = {".set": ".fif", ".vhdr": ".fif", ".xdf": ".fif", ".flac": ".wav", ".sica": ".npy"}


def in_folders(example: Job, paths: Sequence[Path], suffix: str | None) -> list[Job]:
    """A job like `example` for each path, where the example's output, report and model name folders."""
    for folder in example.targets:
        if folder.suffix.lower() in (*WRITERS, ".html") and not folder.is_dir():
            raise InputError(
                f"with several recordings, {folder} must name a folder. Leave out the extension."
            )
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {folder}: {error.strerror}.") from error

    def named(folder: Path, path: Path, ending: str) -> Path:
        return folder / f"{uncompressed(path).stem}-{'cleaned' if example.cleans else 'sources'}{ending}"

    jobs = [
        replace(
            example,
            path=path,
            output=named(example.output, path, suffix or _own_format(path)),
            report=example.report and named(example.report, path, ".html"),
            save_model=example.save_model and named(example.save_model, path, ".model"),
        )
        for path in paths
    ]
    check_targets([target for job in jobs for target in job.targets], paths)
    return jobs


def _own_format(path: Path) -> str:
    suffix = uncompressed(path).suffix.lower()
    return suffix if suffix in WRITERS else _NEAREST_FORMAT.get(suffix, ".csv")


def run_many(jobs: Sequence[Job], workers: int | None, scheduler: str | None) -> None:
    """Print each job's remarks or its error as it ends. One bad file does not stop the rest."""
    failures = 0
    with progress_bar(f"0 of {len(jobs)} files") as progress, Pool(workers, scheduler) as pool:
        names = {pool.submit(run_job, _anchored(job) if scheduler else job): job.path.name for job in jobs}
        for done, future in enumerate(as_completed(names), 1):
            try:
                print(printable(f"{names[future]}: {' '.join(future.result())}"), flush=True)
            except StreamicaError as error:
                failures += 1
                print(printable(f"error: {names[future]}: {error}"), file=sys.stderr)
            progress(f"{done} of {len(jobs)} files", done / len(jobs))
    if failures:
        raise StreamicaError(
            f"{failures} of {len(jobs)} files failed, for the reasons above. The rest are written."
        )


def _anchored(job: Job) -> Job:
    """A cluster's workers start in other folders."""
    paths: dict[str, Any] = {
        key: value.absolute() for key, value in vars(job).items() if isinstance(value, Path)
    }
    return replace(job, **paths)
