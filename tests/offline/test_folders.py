import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from streamica.cli import main
from streamica.offline.jobs import Job
from streamica.offline.many import in_folders


def made(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("content")


def planned(*paths, output="out", **options):
    jobs = in_folders(Job(Path(), Path(output), cleans=True, **options), [Path(path) for path in paths], None)
    return {job.path.as_posix(): job.output.as_posix() for job in jobs}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_folder_and_its_glob_give_each_recording_once():
    made("day/a.set", "day/a.fdt", "day/b.VHDR", "day/b.EEG", "day/b.VMRK")
    made("day/c.hea", "day/c.dat", "day/d.easy", "day/d.info")
    made("day/e.mff/signal1.bin", "day/f.sica", "day/f.part000001.sica", "day/sub-01/eeg/rest.edf")
    made("day/README", "day/._a.set", "day/a-ica.fif", "day/sub-01/eeg/rest_events.tsv", "day/.git/x.csv")
    expected = {
        "day/a.set": "out/a-cleaned.fif",
        "day/b.VHDR": "out/b-cleaned.fif",
        "day/c.hea": "out/c-cleaned.edf",
        "day/d.easy": "out/d-cleaned.csv",
        "day/e.mff": "out/e-cleaned.fif",
        "day/f.sica": "out/f-cleaned.npy",
        "day/sub-01/eeg/rest.edf": "out/sub-01/eeg/rest-cleaned.edf",
    }
    assert planned("day") == planned(*Path("day").glob("[!.]*")) == expected


@pytest.mark.parametrize("output", ["day", "day/out"])
def test_earlier_results_are_not_cleaned_again(output):
    made("day/a.edf", f"{output}/a-cleaned.edf")
    assert (
        list(planned("day", output=output))
        == list(planned(*Path("day").iterdir(), output=output))
        == ["day/a.edf"]
    )


def test_results_that_would_collide_are_told_apart():
    made("mon/a.edf", "tue/a.edf", "mon/b.edf", "mon/b.bdf")
    assert [*planned("mon/a.edf", "tue/a.edf").values()] == [
        "out/mon-a-edf-cleaned.edf",
        "out/tue-a-edf-cleaned.edf",
    ]
    assert planned("mon")["mon/b.bdf"] == "out/b-cleaned.bdf"
    assert planned("mon", report=Path("out"))["mon/b.bdf"] == "out/b-bdf-cleaned.bdf"


def test_clean_needs_only_the_folder(data):
    made("day/notes.txt")
    np.zeros(100).tofile("day/photo.jpg")
    for name in ("eeg/Demo_EmotivEPOC_EyeOpen.*", "formats/test.v*", "formats/test.eeg"):
        for path in data.glob(name):
            shutil.copy(path, "day")
    result = CliRunner().invoke(main, ["clean", "day/", "--workers", "1"])
    assert (result.exit_code, result.output.count("Skipped")) == (0, 2), result.output
    written = sorted(path.name for path in Path("cleaned").iterdir())
    assert written == ["Demo_EmotivEPOC_EyeOpen-cleaned.fif", "test-cleaned.fif"]
