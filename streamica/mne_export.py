"""A model as an MNE ICA object, which MNE plots, saves and applies with the same result."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from streamica.errors import InputError, import_extra
from streamica.units import evident_voltage, si_factor

_VOLTAGES = ("eeg", "eog", "ecg", "emg", "seeg", "ecog", "dbs")  # MNE's channel types
_MNE_LABELS = {"eye": "eog", "heart": "ecg", "line": "line_noise", "channel_noise": "ch_noise"}


class Separation(Protocol):
    """The part of `records.Model` that is exported."""

    @property
    def channels(self) -> tuple[str, ...]: ...
    @property
    def mean(self) -> np.ndarray: ...
    @property
    def unmixing(self) -> np.ndarray: ...
    @property
    def mixing(self) -> np.ndarray: ...
    @property
    def labels(self) -> tuple[str, ...]: ...
    @property
    def window_samples(self) -> int: ...


def to_ica(model: Separation, info: Any, units: str | Sequence[str] = ()) -> Any:
    """The model as an `mne.preprocessing.ICA` for data described by the `mne.Info`.

    `units` are those of the samples that the model was learnt from: one for all channels, or one for each.
    Without them, the size of EEG and its like tells. Component i is the model's row i, and those that are
    labelled as artefacts are in `exclude`.
    """
    mne = import_extra("mne", "eeg", "export to MNE")
    picks = np.array(_picks(model.channels, info["ch_names"]))
    factors = _factors(model, np.array(info.get_channel_types())[picks], units)
    order = np.argsort(picks)  # MNE takes the channels in the data's order
    # MNE leaves a bad channel alone, and before 1.11 cannot apply an ICA that has one.
    is_bad = np.isin(np.array(info["ch_names"])[picks], info["bads"])
    is_unmixed = model.unmixing.any(axis=0)
    if (is_bad & is_unmixed).any() and not mne.utils.check_version("mne", "1.11"):
        raise InputError(
            f"the model was learnt from {model.channels[np.argmax(is_bad & is_unmixed)]!r}, which the info "
            "marks as bad. Learn without it, unmark it, or use MNE 1.11 or later."
        )
    order = order[(is_unmixed | (~is_bad & model.mixing.any(axis=1)))[order]]
    # MNE divides by the pre-whitener first, which evens out channels in very different units.
    spread = np.linalg.norm(model.mixing[order], axis=1)
    spread[spread == 0] = 1.0
    unmixing, mixing = model.unmixing[:, order] * spread, model.mixing[order] / spread[:, None]
    basis = np.linalg.svd(unmixing)[2]
    if np.abs(basis[len(unmixing) :] @ mixing).max(initial=0) > 1e-6:
        # MNE can clean only the channels that it unmixes, but ours also cleans one that is left out of
        # learning. What the components leave of such a channel becomes one more component.
        unmixing = np.vstack([unmixing, np.linalg.svd(mixing.T)[2][len(unmixing) :]])
    count = len(unmixing)

    ica = mne.preprocessing.ICA(n_components=count, method="infomax", verbose="error")
    ica.info = mne.pick_info(info, picks[order], verbose="error")
    # MNE would project the data first, over only these channels. The model takes them as they are.
    ica.info["projs"].clear()
    ica.ch_names = list(ica.info["ch_names"])
    ica.pre_whitener_ = (spread * factors[order])[:, None]
    ica.pca_mean_ = model.mean[order] / spread
    ica.pca_components_ = basis
    ica.pca_explained_variance_ = np.sum((basis @ mixing) ** 2, axis=1)
    ica.unmixing_matrix_ = unmixing @ basis[:count].T
    ica.mixing_matrix_ = np.linalg.inv(ica.unmixing_matrix_)
    ica.n_components_, ica.n_samples_, ica.n_iter_ = count, model.window_samples, 0
    ica.current_fit, ica.reject_ = "raw", None
    ica._ica_names = [f"ICA{row:03d}" for row in range(count)]
    for row, label in enumerate(model.labels):
        if label:
            ica.labels_.setdefault(_MNE_LABELS.get(label, label), []).append(row)
            ica.exclude.append(row)
    return ica


def _factors(model: Separation, types: np.ndarray, units: str | Sequence[str]) -> np.ndarray:
    """What turns each of the model's channels into MNE's unit."""
    if isinstance(units, str):
        units = [units] * len(types)
    if len(units) not in (0, len(types)):
        raise InputError(f"units needs one entry, or one for each of the {len(types)} channels.")
    if len(units):
        return np.array([si_factor(unit) for unit in units])
    sizes = np.linalg.norm(model.mixing, axis=1)
    is_voltage = np.isin(types, _VOLTAGES)
    size = float(np.median(sizes[seen])) if (seen := is_voltage & (sizes > 0)).any() else 0.0
    if not (unit := evident_voltage(size)):
        raise InputError(
            f"the model was learnt from values of about {size:.2g}, which does not tell their unit. "
            'Pass units="V" if they came from MNE, or else "mV", "uV" or "nV".'
        )
    return np.where(is_voltage, si_factor(unit), 1.0)


def _picks(channels: Sequence[str], available: Sequence[str]) -> list[int]:
    """Where each channel is in the info, also after MNE's users have tidied "Fp1." into "Fp1"."""
    places = {name.strip(". ").lower(): i for i, name in enumerate(available)}
    places |= {name: i for i, name in enumerate(available)}
    picks = [places.get(name, places.get(name.strip(". ").lower(), -1)) for name in channels]
    if missing := [name for name, pick in zip(channels, picks, strict=True) if pick < 0]:
        raise InputError(f"the info lacks the model's channels {', '.join(missing)}. Rename them to match.")
    return picks
