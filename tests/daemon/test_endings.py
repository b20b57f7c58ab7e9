import signal
import subprocess
import sys

import pytest

_SIGNALLED_IN_A_CALLBACK = """
import ctypes, signal, sys, time
from streamica.daemon.endings import unwinding

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with unwinding():
        ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(int(sys.argv[1])))()
        for _ in range(3000):
            time.sleep(0.01)
except BaseException as ending:
    print(type(ending).__name__)
"""


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGTERM, "SystemExit"), (signal.SIGINT, "KeyboardInterrupt")]
)
def test_a_signal_that_meets_a_callback_from_c_still_unwinds_and_prints_nothing(number, raised):
    command = [sys.executable, "-c", _SIGNALLED_IN_A_CALLBACK, str(int(number))]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (raised, "")
