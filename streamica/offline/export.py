"""An MNE ICA file from a recording, a saved model or a daemon's state folder."""

from dataclasses import replace

import numpy as np

from streamica.daemon.progress import Progress
from streamica.errors import InputError, import_extra
from streamica.io.checkpoint import Checkpoint
from streamica.io.formats.fif_writer import make_info
from streamica.io.reading import open_recording
from streamica.io.recording import columns_of
from streamica.io.roles import by_name, with_eeg_units
from streamica.io.saved_models import holds_model, read_checkpoint
from streamica.io.staging import staged
from streamica.io.writing import check_targets
from streamica.mne_export import to_ica
from streamica.offline.derived import removed_rows
from streamica.offline.faults import FaultScan
from streamica.offline.jobs import Job, describe_fit, learn


def export_ica(job: Job, progress: Progress) -> list[str]:
    """Write the ICA file, with what `remove` names as its `exclude`, and tell what came of it."""
    mne = import_extra("mne", "eeg", "export to MNE")
    if job.output.suffix != ".fif":
        raise InputError(f"an MNE ICA file's name ends in -ica.fif. Try {job.output.stem}-ica.fif.")
    if holds_model(job.path):
        check_targets(job.targets, [job.path])
        saved, remarks, original = read_checkpoint(job.path, job.stream), [], None
        columns = by_name(columns_of(saved.info))
    else:
        recording = open_recording(job.path, job.channels, job.sample_rate, job.stream, job.names)
        check_targets(job.targets, [job.path, *recording.companions])
        scan = FaultScan(recording)
        model, events = learn(scan.recording, job.settings, progress)
        saved = Checkpoint(recording.info, model)
        remarks = [*map(str, scan.faults(model)), *describe_fit(recording, model, events)]
        columns, original = list(recording.signals), recording.mne_info
        if original:
            picks = [i for i, column in enumerate(recording.columns) if not column.role]
            original = mne.pick_info(original, picks, verbose="error")
    if odd := [name for name in saved.info.channels if ":" in name]:
        raise InputError(
            f"MNE's ICA files cannot hold a colon in a name, as in {odd[0]!r}. Use model.to_mne."
        )
    columns = with_eeg_units(columns, np.linalg.norm(saved.model.mixing, axis=1).tolist())
    info = make_info(columns, saved.info.sample_rate, original)
    ica = to_ica(
        replace(saved.model, channels=tuple(info["ch_names"])), info, [column.unit for column in columns]
    )
    ica.exclude = removed_rows(saved.info, saved.model, job.settings.remove)
    with staged(job.output, private=True) as temporary:
        ica.save(temporary, verbose="error")
    return [*remarks, f"Wrote {job.output}, with {ica.n_components_} components and exclude = {ica.exclude}."]
