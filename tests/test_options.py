import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from streamica.cli import clean, main, run, separate
from streamica.cli._files import make_job
from streamica.daemon.config import load_config
from streamica.io.reading import open_recording
from streamica.settings import Settings

FLAGS = (
    "--solver labica --contrast -1,0.25 --components 3 --window-s 20 --refit-s 2 --no-refine --no-robust "
    "--no-detect-changes --highpass-hz 0 --notch-hz 50 --remove eye,3 --bads C3,C4 --frozen"
)
MEANT = Settings(
    solver="labica", contrast=(-1, 0.25), n_components=3, window_s=20, refit_s=2, refine=False, robust=False,
    detect_changes=False, highpass_hz=0, notch_hz=50, remove=("eye", "3"), bads=("C3", "C4"),
    frozen=True,
)  # fmt: skip


@pytest.mark.parametrize("module", [run, separate, clean])
def test_every_setting_has_a_flag(module):
    assert set(Settings.model_fields) <= {option.name for option in module.command.params}


@pytest.mark.parametrize(("flags", "meant"), [(FLAGS, MEANT), ("", Settings())])
def test_flags_become_the_same_settings_live_and_for_a_file(flags, meant):
    live = run.command.make_context("run", flags.split()).params
    assert load_config(live.pop("config"), **live).settings == meant
    given = clean.command.make_context("clean", ["a.edf", "-o", "b.edf", *flags.split()]).params
    assert make_job(given | {"path": given.pop("files")} | {"files": None}).settings == meant


def test_help_imports_no_heavy_library():
    code = (
        "import sys; from streamica.cli import main; main(['--help'], standalone_mode=False);"
        "sys.exit(', '.join({'numpy', 'pydantic', 'zmq'} & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)


def test_names_replace_the_files_own_and_tell_what_each_channel_is(tmp_path):
    path = tmp_path / "plain.csv"
    path.write_text(
        "".join(f"{row / 100},{(-1) ** row * row},{row % 7 - 3.5},{row % 5 - 0.5}\n" for row in range(99))
    )
    recording = open_recording(path, names=["Fp1", "VEOG", "Trigger"])
    assert (recording.info.channels, recording.info.types) == (("Fp1", "VEOG"), ("eeg", "eog"))
    assert next(recording.pieces()).others["Trigger"][:2].tolist() == [-0.5, 0.5]
    for names, cause in (("a,b", "2 names, but plain.csv has 3"), ("a,b,time", "two columns called 'time'")):
        assert cause in CliRunner().invoke(main, ["inspect", str(path), "--names", names]).output


@pytest.mark.parametrize("given", [[], ["--model", "whole.model"]])
def test_a_bad_channel_has_no_part_in_a_files_sources(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    samples = rng.laplace(size=(4000, 4)) @ rng.normal(size=(4, 4))

    def sources(*flags):
        np.save("mix.npy", samples)
        common = ["separate", "mix.npy", "-o", "out.npy", "--sample-rate", "100", "--names", "a,b,c,d"]
        assert CliRunner().invoke(main, [*common, *flags]).exit_code == 0
        return np.load("out.npy")

    sources("--save-model", "whole.model")
    before = sources("--bads", "c", *given)
    samples[:, 2] = rng.normal(size=len(samples))
    np.testing.assert_allclose(sources("--bads", "c", *given), before, atol=1e-3)
