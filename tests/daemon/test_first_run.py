import json
import logging
import subprocess
import sys

from streamica.daemon.lifeline import Lifeline
from streamica.daemon.logs import COMPILING
from streamica.daemon.progress import progress_bar

_LOAD_WHEN_TOLD = """
import json
from streamica import kernels

print(flush=True)
input()
shares = []
kernels.prepare(kernels.CLEANING, tell=shares.append, alone=False)
compiled = [k.__name__ for k in kernels.KERNELS if len(k.overloads) > sum(k.stats.cache_hits.values())]
print(json.dumps([compiled, shares]))
"""


def load_together(count):
    command, pipe = [sys.executable, "-c", _LOAD_WHEN_TOLD], subprocess.PIPE
    processes = [subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) for _ in range(count)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    return sorted(json.loads(process.communicate()[0]) for process in processes)


def test_two_processes_compile_each_kernel_once_and_a_later_one_is_told_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (by_the_one, shares), (by_the_other, _) = load_together(2)
    assert by_the_one + by_the_other and not set(by_the_one) & set(by_the_other)
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)
    assert load_together(1) == [[[], []]]


def test_with_no_terminal_compiling_takes_one_line_and_nothing_else_takes_any(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    with progress_bar("opening") as progress:
        for doing, share in [("opening", 0.5), (COMPILING, 0), (COMPILING, 0.5), ("learning", 0.5)]:
            progress(doing, share)
    assert capsys.readouterr() == ("", "Compiling kernels, which only the first run does.\n")


def test_a_stage_logs_each_fifth_of_the_way(caplog):
    lifeline = Lifeline()
    with caplog.at_level(logging.INFO, "streamica"):
        for tenths in range(6):
            lifeline.tell_compiling(tenths / 10)
    assert [message.split()[-1] for message in caplog.messages] == ["0%", "20%", "40%"]
