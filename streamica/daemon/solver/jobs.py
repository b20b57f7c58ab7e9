"""What a worker runs. The imports are inside, so that the stage which only names these never loads numba."""

import time

from streamica.records import Snapshot, Solution


def warm_up() -> None:
    from streamica import kernels

    kernels.prepare(kernels.LEARNING, alone=False)


def solve(snapshot: Snapshot) -> tuple[Solution, float]:
    """The solution and its seconds, which leave out any wait for a worker to start."""
    from streamica.engine.refit import solver

    began = time.monotonic()
    return solver.solve(snapshot), time.monotonic() - began
