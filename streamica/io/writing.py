"""Writing a recording in the format that its name ends in: whole or not at all, and never over an input."""

from collections.abc import Iterable
from pathlib import Path

from streamica.errors import InputError, import_extra
from streamica.io.events import with_plain_triggers, with_text_as_annotations
from streamica.io.formats.catalogue import WRITTEN
from streamica.io.formats.edf.writer import write_edf
from streamica.io.formats.fif_writer import write_fif
from streamica.io.formats.npy import write_npy
from streamica.io.formats.sound import write_wav
from streamica.io.formats.text.writer import write_text
from streamica.io.recording import Recording
from streamica.io.staging import staged

_WRITERS = {"edf": write_edf, "text": write_text, "npy": write_npy, "sound": write_wav, "mne": write_fif}


def check_format(recording: Recording, path: Path) -> None:
    """Refuse, before any long work, a format that cannot hold the recording."""
    suffix = path.suffix.lower()
    if suffix not in WRITTEN or path.suffix == ".FIF":  # MNE insists on lower case
        raise InputError(
            f"cannot tell how to write {path.name}. End its name with one of {', '.join(WRITTEN)}."
        )
    if suffix == ".fif":
        import_extra("mne", "eeg", "writing FIF")
    if suffix == ".wav" and not recording.sample_rate.is_integer():
        raise InputError(
            f"WAV holds only whole sample rates, and {recording.path.name} has {recording.sample_rate:g} Hz. "
            "Write another format."
        )


def check_targets(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write one file twice, over an input under any of its names, or where no file can go."""
    protected = {_identity(path): path for path in inputs if path.exists()}
    seen = set()
    for target in targets:
        if target.exists() and (same := protected.get(_identity(target))):
            raise InputError(f"writing {target} would overwrite the input {same.name}. Choose another name.")
        if target.exists() and not target.is_file():
            raise InputError(f"{target} is a folder or a device. Give the name of a file.")
        if not target.parent.is_dir():
            raise InputError(
                f"there is no folder {target.parent} to write {target.name} in. Create it first."
            )
        if target.resolve() in seen:
            raise InputError(f"{target} would be written twice. Give each result a name of its own.")
        seen.add(target.resolve())


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def write_recording(recording: Recording, path: Path) -> list[str]:
    """Write the recording, and say what the format could not hold."""
    check_format(recording, path)
    check_targets([path], [recording.path, *recording.companions])
    suffix = path.suffix.lower()
    if suffix != ".bdf":
        # BioSemi's codes have 16 bits. MNE reads one more from a BDF, so a FIF gives it the same events.
        recording = with_plain_triggers(recording, 17 if suffix == ".fif" else 16, suffix != ".edf")
    if suffix in (".edf", ".bdf", ".fif"):
        recording = with_text_as_annotations(recording)
    with staged(path) as temporary:
        written = {column.name: column for column in _WRITERS[WRITTEN[suffix]](recording, temporary)}
    lost = [repr(column.name) for column in recording.columns if column.name not in written]
    if suffix != ".bdf":
        lost += [f"the amplifier's flags in {c.name!r}" for c in written.values() if c.has_flags]
    if recording.annotations and suffix in (".npy", ".wav"):
        lost.append("the annotations")
    units = {(column.unit, written[column.name].unit) for column in recording.signals}
    if dropped := sorted(unit for unit, kept in units if unit and not kept):
        lost.append(f"the units ({', '.join(dropped)})")
    remarks = [f"{path.name} cannot hold {', '.join(lost)}."] if lost else []
    return remarks + [
        f"No unit is stated, so {kept} is assumed." for unit, kept in units if kept and not unit
    ]
