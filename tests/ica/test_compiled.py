import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from streamica.ica.projection import column_means
print(column_means(np.array([[1.0], [3.0]])), len(column_means.stats.cache_hits))
"""


def run(folder, prelude=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    done = subprocess.run(
        [sys.executable, "-c", prelude + PROGRAM], env=environment, capture_output=True, text=True
    )
    return done.stdout.strip() or done.stderr


def test_a_damaged_cache_is_written_again(tmp_path):
    assert run(tmp_path) == "[2.] 0"
    for pattern in ("*.nbi", "*.nbc"):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(b"")
        assert run(tmp_path) == "[2.] 0"
    assert run(tmp_path) == "[2.] 1"


def test_kernels_run_where_no_folder_is_writable(tmp_path):
    """Permissions do not bind root, so numba's own test of each folder is made to fail."""
    prelude = """
import tempfile
def refuse(*_, **__):
    raise PermissionError
tempfile.TemporaryFile = refuse
"""
    assert run(tmp_path, prelude) == "[2.] 0"
    assert not list(tmp_path.rglob("*.nbi"))
