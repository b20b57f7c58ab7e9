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

import pytest

from tests.isolation import assert_isolated, can_isolate, run_isolated

ROOT = Path(__file__).parents[1]
RECORDINGS = {
    "recording.edf": "eeg/S001R03.edf",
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
