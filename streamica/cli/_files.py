"""The options that inspect, separate, clean and export share, and how they become jobs."""

import os
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamica.cli import _options
from streamica.cli._options import PATH, together
from streamica.io.formats.catalogue import WRITTEN, is_plain_folder

if TYPE_CHECKING:
    from streamica.offline.jobs import Job

reading_options = together(_options.channels, _options.names, _options.sample_rate, _options.file_stream)
job_options = together(
    click.argument("files", type=PATH, nargs=-1, required=True),
    click.option(
        "-o",
        "--output",
        type=click.Path(),
        help=f"A file ending in {', '.join(WRITTEN)}; with several FILES, a folder.  "
        "[default: the folder cleaned or sources]",
    ),
    click.option(
        "--report", type=PATH, help="Also write an HTML report here (a folder, with several FILES)."
    ),
    click.option("--save-model", type=PATH, help="Also save the model here (a folder, with several FILES)."),
    click.option("--model", type=PATH, help="Apply this saved model or state folder instead of learning."),
    reading_options,
    _options.settings,
    click.option(
        "--format",
        "extension",
        type=click.Choice([suffix[1:] for suffix in WRITTEN]),
        help="What to write into a folder; each file's own format by default.",
    ),
    click.option("--workers", type=click.IntRange(min=1), metavar="N", help="How many files at a time."),
    click.option("--scheduler", metavar="ADDRESS", help="Send the files to this Dask scheduler's workers."),
)


def make_job(options: dict[str, Any]) -> "Job":
    from streamica.offline.jobs import Job
    from streamica.settings import Settings

    own = {field.name: options[field.name] for field in fields(Job) if field.name in options}
    settings = {key: value for key, value in options.items() if key not in own and value not in (None, ())}
    return Job(settings=Settings.checked(settings), **own)


def process(
    files: tuple[Path, ...],
    output: str | None,
    extension: str | None,
    workers: int | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    from streamica.daemon.progress import run_in_terminal
    from streamica.offline.finding import result_name
    from streamica.offline.jobs import run_job

    output = output or f"{result_name(options['cleans'])}/"
    job = make_job(options | {"path": files[0], "output": Path(output)})
    are_several = len(files) > 1 or is_plain_folder(files[0])
    is_folder = are_several or output.endswith(("/", os.sep)) or job.output.is_dir()
    if not is_folder and extension and job.output.suffix.lower() != f".{extension}":
        raise click.UsageError(f"--format is for a folder. End {output} with .{extension} or with a slash.")
    if is_folder or scheduler:
        from streamica.offline.many import in_folders, run_many

        jobs = in_folders(job, files, extension and f".{extension}") if is_folder else [job]
        run_many(jobs, workers, scheduler)
    else:
        run_in_terminal(partial(run_job, job))
