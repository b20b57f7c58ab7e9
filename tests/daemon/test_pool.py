import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import CancelledError, wait

import numpy as np
import psutil
import pytest

from benchmarks._daemon import Daemon, is_running, mixture, wait_until
from streamica import Producer, Separator, Subscriber
from streamica.daemon import pool as pool_module
from streamica.daemon.pool import Pool
from streamica.errors import InputError, StreamicaError

# Workers import their jobs, so these live in a module on their path.
JOBS = """
import os, time

prepared = 0

def prepare():
    global prepared
    prepared += 1

def preparations():
    return prepared

def refuse():
    from streamica.errors import InputError
    raise InputError("a bad file")

def stall_once(marker):
    if not marker.exists():
        marker.with_suffix(".new").write_text(str(os.getpid()))
        marker.with_suffix(".new").rename(marker)
        time.sleep(600)
    return os.getpid()

def stall_tidily(marker):
    try:
        stall_once(marker)
    finally:
        marker.unlink()
"""


def stalled_pid(marker):
    wait_until(marker.exists, "the job")
    return int(marker.read_text())


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    (folder / "pool_jobs.py").write_text(JOBS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)  # or daemons might run another checkout
        yield importlib.import_module("pool_jobs")


def local_cluster(workers, **options):
    from distributed import LocalCluster

    address = "127.0.0.1"
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host=address, dashboard_address=f"{address}:0", **options
    )


@pytest.fixture(scope="module", params=["processes", "dask"])
def pool(request, jobs):
    if request.param == "processes":
        with Pool(2, prepare=jobs.prepare) as pool:
            yield pool
    else:
        with local_cluster(2) as cluster, Pool(None, cluster.scheduler_address, jobs.prepare) as pool:
            yield pool


def test_results_come_from_prepared_workers(pool, jobs):
    assert pool.size == 2
    assert [future.result() for future in [pool.submit(pow, 2, n) for n in range(5)]] == [1, 2, 4, 8, 16]
    assert {pool.submit(jobs.preparations).result() for _ in range(4)} == {1}
    assert jobs.prepared == 0


def test_a_jobs_own_error_is_not_retried(pool, jobs):
    before = pool.retries
    with pytest.raises(InputError, match="a bad file"):
        pool.submit(jobs.refuse).result()
    assert pool.retries == before


def test_a_killed_worker_costs_only_a_retry(pool, jobs, tmp_path):
    future = pool.submit(jobs.stall_once, tmp_path / "started")
    victim = stalled_pid(tmp_path / "started")
    assert pool.submit(os.getpid).result(60) != victim
    os.kill(victim, signal.SIGKILL)
    assert future.result(60) != victim


def test_a_hung_worker_is_replaced(jobs, tmp_path):
    with Pool(1, prepare=jobs.prepare) as pool:  # which imports the job before its time begins
        assert pool.submit(jobs.stall_once, tmp_path / "started", timeout_s=2).result(60) != stalled_pid(
            tmp_path / "started"
        )
        assert pool.retries == 1 and not psutil.pid_exists(stalled_pid(tmp_path / "started"))


def test_ctrl_c_passes_by_a_worker_that_is_still_importing(capfd):
    others = set(multiprocessing.active_children())
    with Pool(1) as pool:
        (worker,) = set(multiprocessing.active_children()) - others
        future = pool.submit(os.getpid)
        while not future.done():
            os.kill(worker.pid, signal.SIGINT)
            wait([future], 0.002)
        assert future.result() == worker.pid
    assert not capfd.readouterr().err


def test_a_worker_that_cannot_start_gives_the_cause(jobs):
    with Pool(1, prepare=jobs.refuse) as pool, pytest.raises(StreamicaError, match=r"start: .*a bad file"):
        pool.submit(abs, -1).result(60)


def test_a_worker_starts_though_the_working_folder_is_gone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    with Pool(1) as pool:
        assert pool.submit(abs, -1).result(60) == 1


def test_a_job_that_kills_its_workers_is_given_up():
    with Pool(1) as pool:
        with pytest.raises(StreamicaError, match="after 3 tries: its worker exited with code 1"):
            pool.submit(os._exit, 1).result(60)
        assert pool.submit(abs, -1).result(60) == 1


def test_closing_cancels_jobs_and_lets_them_tidy_up(jobs, tmp_path):
    with Pool(1) as pool:
        futures = [pool.submit(jobs.stall_tidily, tmp_path / "partial"), pool.submit(abs, 1)]
        pid = stalled_pid(tmp_path / "partial")
    assert not psutil.pid_exists(pid) and not (tmp_path / "partial").exists()
    for future in futures:
        with pytest.raises(CancelledError):
            future.result(0)


def test_workers_die_with_a_killed_parent(jobs, tmp_path):
    program = (
        "import pathlib, pool_jobs; from streamica.daemon.pool import Pool;"
        "Pool(2).submit(pool_jobs.stall_once, pathlib.Path('started')).result()"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as parent:
        try:
            stalled_pid(tmp_path / "started")
            children = psutil.Process(parent.pid).children()
        finally:
            parent.kill()
    assert len(children) >= 2
    wait_until(lambda: not any(map(is_running, children)), "the workers to end")


def test_the_daemon_gets_the_same_models_from_a_cluster_that_loses_a_worker():
    samples, _ = mixture(4, 2000)
    separator = Separator(4, 100)
    separator.push(samples)
    with (
        local_cluster(2) as cluster,
        Daemon("--scheduler", cluster.scheduler_address) as daemon,
        Subscriber(daemon.ready().publish, kinds=["model"]) as subscriber,
        Producer(daemon.listen, 4, 100, live=False, timeout=300) as producer,
    ):
        producer.send(samples[:1000])
        assert subscriber.receive(300)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        producer.send(samples[1000:])
        producer.flush()
        while (model := subscriber.receive(300).value).version < separator.model.version:
            pass
        assert "worker" not in daemon.family()
    np.testing.assert_allclose(model.unmixing, separator.model.unmixing, rtol=1e-4, atol=1e-6)


def test_a_pool_outlives_its_scheduler():
    with local_cluster(1, processes=False, protocol="tcp") as first:
        pool = Pool(1, first.scheduler_address)
        port = int(first.scheduler_address.rpartition(":")[2])
        assert pool.submit(abs, -1).result(60) == 1
    with local_cluster(1, processes=False, protocol="tcp", scheduler_port=port), pool:
        assert pool.submit(abs, -2).result(60) == 2


def test_an_empty_or_absent_cluster_is_named(monkeypatch):
    with local_cluster(0) as cluster:
        address = cluster.scheduler_address
        with pytest.raises(InputError, match="has no workers"):
            Pool(scheduler=address)
    monkeypatch.setattr(pool_module, "_CONNECT_S", 0.2)
    with pytest.raises(InputError, match="no Dask scheduler answers"):
        Pool(scheduler=address)
