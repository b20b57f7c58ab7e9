import os
from pathlib import Path

import pytest
from hypothesis import settings

for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def compiled(request):
    """Processes that a test starts must find the kernels in the cache, or they are slow and say why."""
    if request.path.parent.name in ("daemon", "dashboard", "offline", "services", "tests"):
        from streamica import kernels

        kernels.prepare()


@pytest.fixture(scope="session")
def require():
    """Skip a test that lacks something, except in CI, which has everything."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def data(require):
    """The folder of real recordings."""
    folder = Path(os.environ.get("STREAMICA_DATA", Path(__file__).parents[2] / "shared" / "data"))
    require(folder.is_dir(), f"no recordings in {folder}; set STREAMICA_DATA")
    return folder.resolve()
