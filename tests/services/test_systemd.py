import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "services" / "systemd"


@pytest.mark.parametrize("unit", ["streamica.service", "streamica-stage@.service"])
def test_a_unit_verifies_with_no_remark(unit, require, tmp_path):
    require(shutil.which("systemd-analyze"), "needs systemd-analyze")
    installed = tmp_path / unit.replace("@", "@solver")
    programs = str(Path(sys.executable).parent)
    installed.write_text((FOLDER / unit).read_text().replace("/opt/streamica/bin", programs))
    done = subprocess.run(["systemd-analyze", "verify", installed], capture_output=True, text=True)
    assert done.returncode == 0 and "streamica" not in done.stdout + done.stderr, done.stderr
