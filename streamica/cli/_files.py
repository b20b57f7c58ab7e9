"""The options that inspect, separate, clean and export share, and how they become jobs."""

import os
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamica.cli._options import PATH, comma_separated

if TYPE_CHECKING:
    from streamica.offline.jobs import Job


_SETTINGS = ("solver", "n_components", "contrast", "highpass_hz", "notch_hz", "remove")


def _together(*decorators: Callable[..., Any]) -> Callable[..., Any]:
    return lambda function: reduce(lambda done, decorate: decorate(done), reversed(decorators), function)


reading_options = _together(
    click.option(
        "--channels",
        multiple=True,
        callback=comma_separated,
        metavar="LIST",
        help="Channels to separate, by name, pattern or column number: Fp1,Fp2 or 'EEG*' or 2-9.",
    ),
    click.option("--sample-rate", type=float, metavar="HZ", help="Override the file's rate, or supply it."),
    click.option("--stream", metavar="NAME", help="Which stream of an XDF file, a record or a state folder."),
)
learning_options = _together(
    click.option(
        "--remove",
        multiple=True,
        callback=comma_separated,
        metavar="LIST",
        help="Components to take out: eye, muscle, heart, line, channel_noise, ids or a reference channel.",
    ),
    click.option("--solver", type=click.Choice(["jacobi", "labica"]), help="labica suits bounded sources."),
    click.option(
        "--components",
        "n_components",
        type=click.IntRange(min=1),
        metavar="K",
        help="How many components to find; chosen from the data by default.",
    ),
    click.option("--contrast", metavar="NAME", help="The Jacobi contrast: sica (default), eml, aml, ..."),
    click.option("--highpass-hz", type=float, help="Learn from above this frequency; 0 for all."),
    click.option("--notch-hz", type=float, help="Keep this mains frequency out of learning."),
)
job_options = _together(
    click.argument("files", type=PATH, nargs=-1, required=True),
    click.option(
        "-o",
        "--output",
        type=click.Path(),
        required=True,
        help="A file ending in .edf, .bdf, .csv, .tsv, .npy, .wav or .fif; with several FILES, a folder.",
    ),
    click.option(
        "--report", type=PATH, help="Also write an HTML report here (a folder, with several FILES)."
    ),
    click.option("--save-model", type=PATH, help="Also save the model here (a folder, with several FILES)."),
    click.option("--model", type=PATH, help="Apply this saved model or state folder instead of learning."),
    reading_options,
    learning_options,
    click.option(
        "--format",
        "extension",
        type=click.Choice(["edf", "bdf", "csv", "tsv", "npy", "wav", "fif"]),
        help="What to write into a folder; each file's own format by default.",
    ),
    click.option("--workers", type=click.IntRange(min=1), metavar="N", help="How many files at a time."),
    click.option("--scheduler", metavar="ADDRESS", help="Send the files to this Dask scheduler's workers."),
)


def make_job(options: dict[str, Any]) -> "Job":
    from streamica.offline.jobs import Job
    from streamica.settings import Settings

    settings = {key: options[key] for key in _SETTINGS if options[key] is not None}
    return Job(
        settings=Settings.checked(settings), **{k: v for k, v in options.items() if k not in _SETTINGS}
    )


def process(
    files: tuple[Path, ...],
    output: str,
    extension: str | None,
    workers: int | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    from streamica.offline.console import run_in_terminal
    from streamica.offline.jobs import run_job

    job = make_job(options | {"path": files[0], "output": Path(output)})
    is_folder = len(files) > 1 or output.endswith(("/", os.sep)) or job.output.is_dir()
    if not is_folder and extension and job.output.suffix.lower() != f".{extension}":
        raise click.UsageError(f"--format is for a folder. End {output} with .{extension} or with a slash.")
    if is_folder or scheduler:
        from streamica.offline.many import in_folders, run_many

        jobs = in_folders(job, files, extension and f".{extension}") if is_folder else [job]
        run_many(jobs, workers, scheduler)
    else:
        run_in_terminal(partial(run_job, job))
