import os
import signal
import subprocess

import pytest

from benchmarks._daemon import PATIENCE_S, STREAMICA, Daemon, collecting, is_running, mixture, wait_until
from streamica import Producer
from streamica.daemon.child import Child
from streamica.daemon.config import Config
from streamica.daemon.logs import COMPILING

SAMPLES, _ = mixture(4, 100)


def of_kind(messages, kind):
    return [message for message in messages if message.kind == kind]


def send_until(producer, condition):
    return wait_until(lambda: producer.send(SAMPLES) or condition(), "the stream")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_daemon(number):
    with Daemon() as daemon:
        family = daemon.ready().family()
        everyone = family["supervisor"].children(recursive=True)
        assert {"gateway", "moments", "solver", "worker"} <= family.keys()
        assert {process.nice() for process in everyone} == {os.nice(0)}  # or a busy machine starves them
        daemon.process.send_signal(number)
        assert daemon.process.wait(PATIENCE_S) == (-number if number == signal.SIGKILL else 0)
        wait_until(lambda: not any(map(is_running, everyone)), "every process to end")
        assert "Traceback" not in daemon.log
        assert number == signal.SIGKILL or not any(path.is_socket() for path in daemon.folder.iterdir())


def test_a_daemon_stopped_while_it_compiles_says_nothing_more_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    with Daemon() as daemon:
        daemon.start()
        wait_until(lambda: (daemon.folder / "listen").exists() and COMPILING in daemon.log, "compilation")
        everyone = daemon.family()["supervisor"].children(recursive=True)
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE_S) == 0
        wait_until(lambda: not any(map(is_running, everyone)), "every process to end")
        assert all(" INFO " in line for line in daemon.log.splitlines())
        assert sorted(path.name for path in daemon.folder.iterdir()) == ["daemon.toml", "log"]


def test_hung_stages_are_replaced_while_samples_flow_under_the_last_model():
    with (
        Daemon(config="hang_s = 3") as daemon,
        collecting(daemon.ready().publish, ["model", "sources"]) as messages,
        Producer(daemon.listen, 4, 100) as producer,
    ):
        send_until(producer, lambda: of_kind(messages, "model"))
        hung = [daemon.family()[stage] for stage in ("moments", "solver")]
        for process in hung:
            process.suspend()
        start = producer.position
        send_until(producer, lambda: not any(map(is_running, hung)))
        end, last = producer.position, of_kind(messages, "model")[-1].value
        send_until(producer, lambda: of_kind(messages, "model")[-1].value.valid_from > end)
        daemon.await_status(lambda status: status["stages"]["moments"]["restarts"])
        assert "moments stage hung" in daemon.log and "solver stage hung" in daemon.log
    meanwhile = [message for message in of_kind(messages, "sources") if start <= message.value.start < end]
    assert sum(len(message.value.samples) for message in meanwhile) == end - start
    assert meanwhile[len(meanwhile) // 2].version == last.version
    assert of_kind(messages, "model")[-1].value.ids == last.ids


def test_a_stage_is_killed_though_its_group_refuses_signals(monkeypatch, tmp_path):
    def refuse(*_):
        raise PermissionError  # as macOS does for a group of zombies

    monkeypatch.setattr(os, "killpg", refuse)
    child = Child("solver", Config(), str(tmp_path / "sockets"), lambda: None)
    child.kill()
    assert child.exit_code == -signal.SIGKILL


def test_the_demo_ends_by_itself_with_the_sources_separated(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # as in a pipe on Windows
    done = subprocess.run(
        [*STREAMICA, "demo"], cwd=tmp_path, capture_output=True, encoding="cp1252", timeout=PATIENCE_S
    )
    assert done.returncode == 0 and not done.stderr
    last_row = [line for line in done.stdout.splitlines() if " of 16 " in line][-1]
    assert last_row.startswith(" 120 s") and "16 of 16" in last_row and last_row.endswith("###")
