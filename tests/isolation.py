"""Running commands where only loopback exists. LSL would otherwise search the whole lab's network."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

LSL_CONFIG = """\
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
MachineAddresses = {127.0.0.1}
Interfaces = {127.0.0.1}
[lab]
KnownPeers = {127.0.0.1}
"""
# With a pid namespace too, nothing that the command starts can outlive it.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
LOOPBACK_UP = ["sh", "-c", 'ip link set lo up && "$@"', "-"]


@cache
def can_isolate():
    return bool(shutil.which("unshare")) and subprocess.run([*UNSHARE, *LOOPBACK_UP, "true"]).returncode == 0


def run_isolated(script, *arguments, folder, timeout=400):
    """Run a Python file in `folder`, in a new network namespace, and fail with its output if it fails."""
    config = folder / "lsl_api.cfg"
    config.write_text(LSL_CONFIG)
    environment = os.environ | {
        "LSLAPICFG": str(config),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    done = subprocess.run(
        [*UNSHARE, *LOOPBACK_UP, sys.executable, script, *arguments],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout[-6000:]


def assert_isolated():
    links = subprocess.run(["ip", "-o", "link", "show", "up"], capture_output=True, text=True).stdout
    assert "LSLAPICFG" in os.environ and len(links.splitlines()) == 1, "run this through pytest"
