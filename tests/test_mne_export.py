from dataclasses import replace

import mne
import numpy as np
import pytest

from streamica import Separator
from streamica.errors import InputError
from streamica.mne_export import to_ica

NAMES = ["Fp1.", "Fp2.", "Cz..", "O1..", "O2.."]


def learnt(volts):
    separator = Separator(NAMES, 100.0)
    separator.push(volts)
    return separator.model


@pytest.mark.parametrize("fault", ["none", "average reference", "flat channel", "duplicate", "left out"])
def test_mne_gives_our_sources_and_our_cleaning(tmp_path, fault):
    rng = np.random.default_rng(0)
    volts = rng.laplace(size=(3000, 5)) @ rng.normal(size=(5, 5)) * [1e-5, 1e-5, 1e-4, 1e-5, 1e-6] + 1e-3
    if fault == "average reference":
        volts -= volts.mean(axis=1, keepdims=True)
    elif fault in ("flat channel", "duplicate"):
        volts[:, 2] = volts[:, 0] if fault == "duplicate" else 0
    model = learnt(volts)
    if fault == "left out":  # nothing is unmixed from the last channel, but the components still reach it
        unmixing = np.pad(np.linalg.inv(model.mixing[:4, :4]), [(0, 0), (0, 1)])
        model = replace(model, unmixing=unmixing, mixing=model.mixing[:, :4], ids=model.ids[:4], labels=())
    # The user's data has tidied names, another order and one channel more.
    info = mne.create_info(["STI", "O2", "O1", "Cz", "Fp2", "Fp1"], 100.0, ["stim"] + ["eeg"] * 5)
    raw = mne.io.RawArray(np.vstack([np.ones(3000), volts.T[::-1]]), info, verbose="error")
    model.to_mne(info).save(tmp_path / "x-ica.fif", verbose="error")
    ica = mne.preprocessing.read_ica(tmp_path / "x-ica.fif", verbose="error")

    sources = (volts - model.mean) @ model.unmixing.T
    np.testing.assert_allclose(ica.get_sources(raw).get_data()[: len(model.ids)].T, sources, atol=1e-6)
    cleaned = ica.apply(raw, exclude=[1], verbose="error").get_data()[:0:-1].T
    np.testing.assert_allclose(
        cleaned, volts - np.outer(sources[:, 1], model.mixing[:, 1]), atol=1e-11, rtol=0
    )


def test_missing_channels_are_named():
    model = learnt(np.random.default_rng(0).laplace(size=(1000, 5)))
    with pytest.raises(InputError, match=r"lacks the model's channels O2\.\."):
        model.to_mne(mne.create_info(NAMES[:4], 100.0, "eeg"))


def eeg_like(scale):
    rng = np.random.default_rng(0)
    return (rng.laplace(size=(3000, 5)) @ rng.normal(size=(5, 5)) * 8 + 3000) * scale


@pytest.mark.parametrize(("scale", "units"), [(1, ()), (1e-3, ()), (1e-6, ()), (1e3, "nV")])
def test_a_model_in_other_units_is_converted_and_excludes_its_artefacts(scale, units):
    model = replace(learnt(eeg_like(scale)), labels=("", "eye", "", "", ""))
    raw = mne.io.RawArray(eeg_like(1e-6).T, mne.create_info(NAMES, 100.0, "eeg"), verbose="error")
    ica = to_ica(model, raw.info, units)
    assert ica.exclude == [1]
    eye = np.outer((eeg_like(scale) - model.mean) @ model.unmixing[1], model.mixing[:, 1])
    cleaned = ica.apply(raw, verbose="error").get_data().T
    np.testing.assert_allclose(cleaned * 1e6, eeg_like(1) - eye / scale, atol=1e-6)


def test_a_unit_that_is_not_evident_is_asked_for():
    with pytest.raises(InputError, match="Pass units="):
        learnt(eeg_like(1e3)).to_mne(mne.create_info(NAMES, 100.0, "eeg"))


def test_a_bad_channel_that_was_not_learnt_from_is_not_exported():
    model = learnt(eeg_like(1e-6))
    unmixing = np.pad(np.linalg.inv(model.mixing[:4, :4]), [(0, 0), (0, 1)])
    info = mne.create_info(NAMES, 100.0, "eeg")
    info["bads"] = NAMES[4:]
    assert replace(model, unmixing=unmixing, mixing=model.mixing[:, :4]).to_mne(info).ch_names == NAMES[:4]
