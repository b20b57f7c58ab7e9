import subprocess
import sys

import pytest

from benchmarks.harness import ROOT

# In a process of its own, because other tests have loaded kernels into this one.
STREAMS = """
import sys
import numpy as np
from benchmarks._scenes import change, fault, follow
from streamica import Separator, simulate

def variants():
    modules = [module for name, module in sys.modules.items() if name.startswith("streamica.")]
    kernels = [kernel for module in modules for kernel in vars(module).values() if hasattr(kernel, "py_func")]
    return {(kernel.__name__, str(signature)) for kernel in kernels for signature in kernel.signatures}

solver, cleans = sys.argv[1], int(sys.argv[2])
Separator(2, 100, solver, remove=['eye'] * cleans)
ready = variants()
assert ready
scenes = [fault(kind, 24, 0) for kind in ("flat", "duplicate at first", "burst at first", "scattered NaN")]
for scene in (*scenes, change("new mixing", 5, 12, 8, 0), change("burst", 5, 8, 4, 0)):
    follow(scene, solver=solver)
follow(scenes[0], solver=solver, refine=False, robust=False, notch_hz=50, window_s=4)
names, samples, _ = simulate.eeg(8, 128, 30, np.random.default_rng(0))
samples += 30 * np.sin(np.arange(len(samples)) * 2 * np.pi * 50 / 128)[:, None]
for channels in (names, names[:1]):
    block = np.asfortranarray(samples[:, : len(channels)], "f4")
    Separator(channels, 128, solver, remove=["eye"] * cleans).push(block)
sys.exit(str(variants() - ready) if variants() != ready else 0)
"""


@pytest.mark.parametrize(("solver", "cleans"), [("jacobi", "0"), ("labica", "1")])
def test_no_kernel_is_compiled_or_loaded_once_a_separator_exists(solver, cleans):
    run = subprocess.run(
        [sys.executable, "-c", STREAMS, solver, cleans], cwd=ROOT, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


WITH_A_HELPER = """
import os, subprocess
from streamica import kernels

started, popen = [], subprocess.Popen
subprocess.Popen = lambda *a, **k: started.append(popen(*a, **k)) or started[-1]
os.cpu_count, kernels._WORTH_A_HELPER = lambda: 2, 1
kernels.prepare(["ica.projection"])
print(len(started), all(helper.poll() is not None for helper in started))
assert all(kernel.overloads for kernel in kernels.KERNELS if kernel.__module__.endswith("projection"))
"""


def test_only_a_first_run_starts_a_helper_and_it_does_not_outlast_the_compiling(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    runs = [subprocess.check_output([sys.executable, "-c", WITH_A_HELPER], text=True) for _ in range(2)]
    assert runs == ["1 True\n", "0 True\n"]
