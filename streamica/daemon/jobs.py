"""What a worker runs. The imports are inside, so that the stage which only names these never loads numba."""

from streamica.records import Snapshot, Solution


def warm_up() -> None:
    from streamica.engine import solver

    solver.warm_up()


def solve(snapshot: Snapshot) -> Solution:
    from streamica.engine import solver

    return solver.solve(snapshot)
