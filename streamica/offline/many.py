"""Many recordings at once, on local processes or on a Dask cluster."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from streamica import kernels
from streamica.daemon.logs import COMPILING, printable
from streamica.daemon.pool import Pool
from streamica.daemon.progress import progress_bar
from streamica.errors import InputError, StreamicaError
from streamica.io.formats.catalogue import TEXT, WRITTEN, NotARecordingError, format_of, uncompressed
from streamica.io.writing import check_targets
from streamica.offline.finding import Found, find_recordings, result_name
from streamica.offline.jobs import Job, run_job


def in_folders(example: Job, paths: Sequence[Path], suffix: str | None) -> list[Job]:
    """A job like `example` for each recording, where the example's output, report and model name folders."""
    for folder in example.targets:
        if folder.suffix.lower() in (*WRITTEN, ".html") and not folder.is_dir():
            raise InputError(
                f"with several recordings, {folder} must name a folder. Leave out the extension."
            )
    try:
        jobs = _jobs(example, _without_results(example, find_recordings(paths)), suffix)
        for folder in {target.parent for job in jobs for target in job.targets}:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {error.filename}: {error.strerror}.") from error
    if not jobs:
        raise InputError(f"there is no recording in {paths[0]}. Check the name.")
    check_targets([target for job in jobs for target in job.targets], [job.path for job in jobs])
    return jobs


def _without_results(example: Job, found: list[Found]) -> list[Found]:
    """What an earlier run left in this run's folders is no input."""
    folders = [folder.resolve() for folder in example.targets]
    return [
        one
        for one in found
        if not (
            one.path.stem.endswith(f"-{result_name(example.cleans)}")
            and any(map(one.path.resolve().is_relative_to, folders))
        )
    ]


def _jobs(example: Job, found: list[Found], suffix: str | None) -> list[Job]:
    """Results take their file's stem. Where those collide, they take as much of its path as differs."""

    def job(one: Found, stem: str) -> Job:
        def within(folder: Path, ending: str) -> Path:
            return folder / one.subfolder / f"{stem}-{result_name(example.cleans)}{ending}"

        return replace(
            example,
            path=one.path,
            output=within(example.output, suffix or _own_format(one.path)),
            report=example.report and within(example.report, ".html"),
            save_model=example.save_model and within(example.save_model, ".model"),
        )

    def places(one: Found) -> list[str]:
        return [str(target).casefold() for target in job(one, uncompressed(one.path).stem).targets]

    def stem(one: Found) -> str:
        rivals = max((claims[place] for place in places(one)), key=len)
        if len(rivals) == 1:
            return uncompressed(one.path).stem
        return re.sub(r"[\\/.]+", "-", str(one.path.absolute().relative_to(os.path.commonpath(rivals))))

    claims = defaultdict(list)
    for one in found:
        for place in places(one):
            claims[place].append(one.path.absolute())
    return [job(one, stem(one)) for one in found]


def _own_format(path: Path) -> str:
    format, suffix = TEXT, uncompressed(path).suffix.lower()
    with suppress(OSError):  # its job will tell of that
        format = format_of(path) or TEXT
    return suffix if WRITTEN.get(suffix) == format.family else format.output


def run_many(jobs: Sequence[Job], workers: int | None, scheduler: str | None) -> None:
    """Print each job's remarks or its error as it ends. One bad file does not stop the rest."""
    failures = skipped = 0
    with progress_bar(f"0 of {len(jobs)} files") as progress, Pool(workers, scheduler) as pool:
        paths = {pool.submit(run_job, _anchored(job) if scheduler else job): job.path for job in jobs}
        if not (scheduler or jobs[0].model):  # the workers cannot say that they compile, or wait for that
            kernels.prepare(labica=jobs[0].settings.solver == "labica", tell=partial(progress, COMPILING))
            progress(f"0 of {len(jobs)} files", 0)
        for done, future in enumerate(as_completed(paths), 1):
            try:
                print(printable(f"{paths[future]}: {' '.join(future.result())}"), flush=True)
            except NotARecordingError:
                skipped += 1
                print(printable(f"{paths[future]}: Skipped, as it is no recording."), flush=True)
            except StreamicaError as error:
                failures += 1
                print(printable(f"error: {paths[future]}: {error}"), file=sys.stderr)
            progress(f"{done} of {len(jobs)} files", done / len(jobs))
    if skipped == len(jobs):
        raise InputError("none of these files is a recording. `streamica inspect FILE` tells why.")
    if failures:
        raise StreamicaError(
            f"{failures} of {len(jobs) - skipped} files failed, for the reasons above. The rest are written."
        )


def _anchored(job: Job) -> Job:
    """A cluster's workers start in other folders."""
    paths: dict[str, Any] = {
        key: value.absolute() for key, value in vars(job).items() if isinstance(value, Path)
    }
    return replace(job, **paths)
