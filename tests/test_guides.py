"""Runs each guide's `sh` and `python` blocks in order, in one folder and a network namespace of its own.

A comment on the line before a block changes that: `<!-- not run -->`, `<!-- background -->` for what a
reader leaves running in another terminal, and `<!-- file: NAME -->` for what a reader saves.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.isolation import assert_isolated, can_isolate, run_isolated

ROOT = Path(__file__).parents[1]
RECORDINGS = {
    "recording.edf": "eeg/S001R03.edf",
    "eeglab_data.set": "eeg/eeglab_data.set",
    "eeglab_data.fdt": "eeg/eeglab_data.fdt",
    "sensors.csv": "sensors/imu.csv",
    "ecg.dat": "ecg/daisy_foetal.dat",
}
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"sh": ["bash", "-e", "-c"], "python": [sys.executable, "-c"]}


@pytest.mark.parametrize("guide", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda path: path.stem)
def test_guide(guide, data, require, tmp_path):
    require(can_isolate(), "needs network namespaces, unshare and ip")
    for name, source in RECORDINGS.items():
        shutil.copyfile(data / source, tmp_path / name)
    for folder in ("services", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    run_isolated(__file__, guide, folder=tmp_path)


def check_erp(erp, peak_s, whole, squares, samples, cleaned, first, raw, evoked, before, after, **_):
    """Every stimulus is found again, the blinks are gone, and the response is as it was."""
    assert whole == [square for square in squares if square >= first + before] and evoked.nave == len(
        squares[squares >= first]
    )
    front, back = raw.ch_names.index("FPz"), raw.ch_names.index("Pz")
    assert np.ptp(cleaned[first:, front]) < 0.7 * np.ptp(samples[first:, front])
    uncleaned = np.mean([samples[onset - before : onset + after, back] for onset in whole], axis=0)
    assert np.corrcoef(erp[:, back], uncleaned)[0, 1] > 0.98 and 0.3 < peak_s < 0.5
    assert np.corrcoef(erp[:, back], evoked.get_data("Pz")[0, :-1])[0, 1] > 0.98


def follow(guide):
    namespace, background, ran = {"__name__": "guide"}, [], 0
    for mark, language, code in BLOCK.findall(guide.read_text("utf-8")):
        if mark.startswith("file: "):
            Path(mark.removeprefix("file: ")).write_text(code, "utf-8")
            continue
        assert mark in ("", "background", "not run"), mark
        if mark == "not run" or language not in INTERPRETERS:
            continue
        print(f"--- {code}", flush=True)
        ran += 1
        if mark == "background":
            background.append(subprocess.Popen([*INTERPRETERS[language], code], process_group=0))
        elif language == "python":
            exec(code, namespace)
        else:
            subprocess.run([*INTERPRETERS[language], code], check=True)
    assert ran, "the guide has nothing to run"
    if guide.stem == "average-an-erp":
        check_erp(**namespace)
    for process in reversed(background):
        assert process.poll() in (None, 0), process.args
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGINT)
            process.wait(60)


if __name__ == "__main__":
    assert_isolated()
    os.environ["MPLBACKEND"] = "agg"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # children would inherit an ignored one
    follow(Path(sys.argv[1]))
