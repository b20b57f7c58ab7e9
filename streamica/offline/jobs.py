"""One recording from start to finish: learn a model from all of it, then apply that to all of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from streamica import kernels
from streamica.artefacts.removal import EYE, Removal
from streamica.daemon.logs import COMPILING
from streamica.daemon.progress import Progress
from streamica.engine.batch import fit_recording
from streamica.engine.hindsight import Hindsight
from streamica.errors import InputError
from streamica.ica.threads import one_blas_thread
from streamica.io.checkpoint import Checkpoint
from streamica.io.reading import open_recording
from streamica.io.recording import Piece, Recording, piece_rows
from streamica.io.saved_models import holds_several_models, read_checkpoint, write_checkpoint
from streamica.io.writing import check_format, check_targets, write_recording
from streamica.offline.derived import cleaned_of, removed_rows, sources_of
from streamica.offline.faults import FaultScan
from streamica.offline.saved import fitted, modelled
from streamica.records import Event, Model, StreamInfo
from streamica.settings import Settings

_TOLD_OTHERWISE = ("state", "channel_lost", "channel_back", "missing_values")  # by the model and the faults
_LIVE_ONLY = {"refit_s": "--refit-s", "detect_changes": "--detect-changes", "frozen": "--frozen"}


@dataclass(frozen=True)
class Job:
    """Everything needed to process one file, so that any process can."""

    path: Path
    output: Path
    cleans: bool = False  # write the cleaned signals rather than the sources
    settings: Settings = field(default_factory=Settings)
    channels: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    sample_rate: float | None = None
    stream: str | None = None
    model: Path | None = None  # to apply, instead of learning one
    save_model: Path | None = None
    report: Path | None = None

    @property
    def targets(self) -> list[Path]:
        return [path for path in (self.output, self.report, self.save_model) if path]


def run_job(job: Job, progress: Progress = lambda *_: None) -> list[str]:
    """Do the job, and tell in sentences what came of it."""
    # Unless the folder holds several models, --stream names the recording's stream.
    saved = job.model and read_checkpoint(job.model, job.stream if holds_several_models(job.model) else None)
    recording = _opened(job, modelled(saved) if saved else [])
    check_format(recording, job.output)
    check_targets(job.targets, [job.path, *recording.companions, *filter(None, [job.model])])
    remove = job.settings.remove or ((EYE,) if job.cleans and is_eeg(recording) else ())
    if job.cleans and not remove:
        raise InputError(
            f"nothing shows that {job.path.name} is EEG, so say what to take out: --remove eye, or the ids "
            "of components from `streamica separate --report`."
        )
    events: Sequence[Event]
    scan = FaultScan(recording)
    if job.model and saved:
        if job.cleans:
            kernels.prepare(kernels.CLEANING, tell=partial(progress, COMPILING))
        model, events = fitted(recording, saved, job.settings.bads, job.model.name)
    else:
        settings = job.settings.model_copy(update={"remove": remove})
        model, events = learn(scan.recording, settings, progress)
    removed_rows(recording.info, model, remove)  # refuses an unknown id before anything is written
    source = with_progress(scan.recording, "writing", progress)
    if job.cleans:
        hindsight = Hindsight(recording.info, model, remove)
        result = cleaned_of(source, hindsight)
    else:
        result = sources_of(source, model)
    with one_blas_thread():
        losses = write_recording(result, job.output)
    faults, remarks = scan.faults(model), [*describe_fit(recording, model, events), *losses]
    if idle := [flag for key, flag in _LIVE_ONLY.items() if key in job.settings.model_fields_set]:
        remarks.append(
            f"One model serves the whole file, so {' and '.join(idle)} changed nothing. To follow a changing "
            "mix, use `streamica run --input FILE --speed 0`."
        )
    if saved and job.settings.model_fields_set - {"remove", "bads", *_LIVE_ONLY}:
        remarks.append("With --model nothing is learnt, so the flags for learning changed nothing.")
    if job.cleans:
        remarks.append(describe_removal(recording.info, model, remove, hindsight))
    if job.save_model:
        write_checkpoint(Checkpoint(recording.info, model, {"remove": list(remove)}), job.save_model)
    if job.report:
        from streamica.offline.report import write_report

        source = with_progress(recording, "reporting", progress)
        write_report(source, model, remove, job.cleans, faults, remarks, job.report)
    return [*map(str, faults), *remarks, f"Wrote {', '.join(map(str, job.targets))}."]


def _opened(job: Job, needed: list[str]) -> Recording:
    """Without --channels, the channels that a saved model needs are chosen."""
    recording = open_recording(job.path, job.channels, job.sample_rate, job.stream, job.names)
    is_there = {column.name for column in recording.columns}.issuperset(needed)
    if (
        needed
        and is_there
        and not (job.channels or job.names)
        and set(needed) != set(recording.info.channels)
    ):
        return open_recording(job.path, needed, job.sample_rate, job.stream)
    return recording


def is_eeg(recording: Recording) -> bool:
    return any(kind in ("eeg", "eog") for kind in recording.info.types)


def learn(recording: Recording, settings: Settings, progress: Progress) -> tuple[Model, tuple[Event, ...]]:
    """One model for the whole recording. In EEG the artefacts are labelled, removed or not."""
    name = recording.path.name
    if len(recording.signals) < 2:
        raise InputError(
            f"{name} has one channel to separate, {recording.signals[0].name!r}, and ICA needs two or more. "
            "See `streamica inspect`, and pass --channels."
        )
    Removal.parse(recording.info, settings.remove)  # a mistyped entry should not cost a whole pass
    kernels.prepare(labica=settings.solver == "labica", tell=partial(progress, COMPILING))
    blocks = with_progress(recording, "learning", progress).blocks(piece_rows(len(recording.signals)))
    solution = fit_recording(recording.info, settings, blocks)
    if solution.model is None:
        raise InputError(f"cannot separate {name}: {solution.events[-1].message.rstrip('.')}.")
    return solution.model, solution.events


def with_progress(recording: Recording, doing: str, progress: Progress) -> Recording:
    """The same recording, which tells `progress` how far it has been read."""

    def pieces(_: Recording) -> Iterator[Piece]:
        rows = 0
        for piece in recording.pieces():
            yield piece
            rows += len(piece.samples)
            progress(doing, min(1.0, rows / recording.expected_rows))

    return replace(recording, read=pieces)


def describe_fit(recording: Recording, model: Model, events: Sequence[Event]) -> list[str]:
    rate = recording.sample_rate
    remarks = [f"Found {len(model.ids)} components in {len(model.channels)} channels at {rate:g} Hz."]
    if model.state != "good":
        remarks.append("Most are poorly determined: the recording is too short, or too nearly Gaussian.")
    if recording.passthrough:
        remarks.append(f"Not separated: {', '.join(repr(column.name) for column in recording.passthrough)}.")
    # Of each kind the last stands for all, except that a glitch's tally is only of the seconds before it.
    told = {event.kind: event.message for event in events if event.kind not in _TOLD_OTHERWISE}
    if "glitch" in told:
        told["glitch"] = "some glitches or bursts were not learnt from"
    return remarks + recording.omissions + [f"{text[0].upper()}{text[1:]}." for text in told.values()]


def describe_removal(
    info: StreamInfo, model: Model, remove: tuple[int | str, ...], hindsight: Hindsight
) -> str:
    """What `hindsight` took out of the recording that it has cleaned."""
    altered, sentences = hindsight.altered_db, []
    if sizes := [f"{name} at {db:g} dB" for name, db in altered.items() if db is not None]:
        sentences.append(f"Removed {', '.join(sizes)} of the signal's power.")
    if hindsight.repaired:
        sentences.append(f"Predicted from the other channels: {', '.join(sorted(hindsight.repaired))}.")
    if rows := Removal.parse(info, remove).rows(model, ())[1]:
        labels = model.labels or ("",) * len(model.ids)
        listed = ", ".join(f"{model.ids[row]} ({labels[row]})".removesuffix(" ()") for row in rows)
        sentences.append(f"Removed component{'s' * (len(rows) > 1)} {listed}.")
    if not sentences:
        return f"Removed nothing: nothing matches {', '.join(map(repr, remove))}."
    whole = {model.labels[row] for row in rows if model.labels}
    if unmatched := [name for name, db in altered.items() if db is None and name not in whole]:
        sentences.append(f"Nothing matches {', '.join(unmatched)}.")
    return " ".join(sentences)
