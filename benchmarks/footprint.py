"""Start-up time beside importing NumPy, and peak memory beside what the window needs."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import print_table
from streamica import Separator
from streamica.engine.memory import learner_bytes
from streamica.settings import Settings

_WARM_UP = "from streamica import Separator; Separator(2, 100)"
_ALL_KERNELS = "from streamica import kernels; kernels.prepare()"
_STREAM = f"""
{_WARM_UP}
import re, sys, numpy as np
from streamica import Separator
def peak(): return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
count, rng = int(sys.argv[1]), np.random.default_rng(0)
mixing = rng.normal(size=(count, count)).astype("f4")
mixing @ mixing, np.linalg.eigh(np.eye(count))
before, separator = peak(), Separator(count, 250)
for _ in range(max(count**2 // 8, 300)):
    separator.push(rng.laplace(size=(250, count)) @ mixing)
print(peak() - before)
"""


def main(quick: bool) -> None:
    numpy = _seconds("-c", "import numpy")
    rows = {
        "streamica --help": _seconds("-m", "streamica", "--help"),
        "load the kernels": _seconds("-c", _WARM_UP),
    }
    if not quick:
        for name, code in ("compile them, once", _WARM_UP), ("the same, with all kernels", _ALL_KERNELS):
            with tempfile.TemporaryDirectory() as cache:
                rows[name] = _seconds("-c", code, repeats=1, NUMBA_CACHE_DIR=cache)
    print_table(
        "Start-up", ({"": name, "s": took, "× import numpy": took / numpy} for name, took in rows.items())
    )
    print_table("Peak memory of a Separator", map(_memory, (32,) if quick else (16, 32, 64, 96)))


def _python(*arguments: str, **variables: str) -> str:
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def _seconds(*arguments: str, repeats: int = 5, **variables: str) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        _python(*arguments, **variables)
        times.append(time.perf_counter() - began)
    return min(times)


def _memory(count: int) -> dict:
    used = int(_python("-c", _STREAM, str(count)))
    need = learner_bytes(Separator(count, 250).info, Settings())
    return {"channels": count, "MB": used / 1e6, "needed": need / 1e6, "ratio": used / need}
