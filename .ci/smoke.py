"""Uses an installed streamica as a newcomer would, on any system: python .ci/smoke.py [CHECK...]"""

import contextlib
import io
import platform
import re
import subprocess
import sys
import tempfile
import time
import traceback
import tracemalloc
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import zmq

from streamica import Producer, Subscriber, simulate
from streamica.daemon.config import load_config
from streamica.daemon.supervisor import running
from streamica.ica.scores import sir_db
from streamica.io.reading import open_recording
from streamica.net import queue_limit, sockets
from streamica.net.publisher import Publisher
from streamica.net.subscriber import fetch_status

STREAMICA = [sys.executable, "-m", "streamica"]
ANY_PORT = "tcp://127.0.0.1:*"
PATIENCE_S = 600
RATE = 250
NAMES, SAMPLES, MIXING = simulate.eeg(8, RATE, 60, np.random.default_rng(0))


def streamica(*arguments, stdin=b""):
    done = subprocess.run([*STREAMICA, *arguments], input=stdin, capture_output=True, timeout=PATIENCE_S)
    assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr.decode(errors="replace")
    return done.stdout


def as_csv(names):
    text = io.StringIO()
    np.savetxt(text, SAMPLES, delimiter=",", header=",".join(names), comments="")
    return text.getvalue().encode()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def demo():
    assert re.search(rb"120 s .* 1[56] of 16", streamica("demo"))


def clean():
    """Its name is in no Western code page."""
    Path("脳波.csv").write_bytes(as_csv(NAMES))
    streamica("clean", "脳波.csv", "--sample-rate", str(RATE), "-o", "cleaned.edf")
    cleaned = next(open_recording("cleaned.edf").blocks(len(SAMPLES))).samples
    assert cleaned.shape == SAMPLES.shape and cleaned[:, 0].std() < 0.8 * SAMPLES[:, 0].std()


def producer_and_subscriber():
    """With a record, a state folder and the page, and an orderly stop."""
    config = load_config(
        listen=ANY_PORT, publish=ANY_PORT, http="127.0.0.1:0", state="state", record="session.sica"
    )
    with running(config) as endpoints, Subscriber(endpoints["publish"], kinds=["model"]) as subscriber:
        with Producer(endpoints["listen"], NAMES, RATE, live=False, timeout=PATIENCE_S) as producer:
            producer.send(SAMPLES)
        while (model := subscriber.receive(PATIENCE_S).value).valid_from < 0.9 * len(SAMPLES):
            pass
        assert sir_db(model.unmixing @ MIXING) > 15
        assert urlopen(endpoints["page"] + "health").status == 200
        stopping = time.monotonic()
    assert time.monotonic() - stopping < 3, "a stage had to be killed"
    recorded = next(open_recording("session.sica").blocks(len(SAMPLES))).samples
    np.testing.assert_allclose(recorded, SAMPLES, rtol=1e-6)


def killed_daemon():
    """Its stages end with it."""
    flags = ["run", "--listen", ANY_PORT, "--publish", ANY_PORT]
    with subprocess.Popen([*STREAMICA, *flags], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as daemon:
        line = next(line for line in daemon.stderr if b"serving:" in line)
        publish = re.search(r"publish (\S+),", line.decode())[1]
        wait_until(lambda: fetch_status(publish, None, PATIENCE_S)["stages"]["solver"]["alive"])
        daemon.kill()
        daemon.communicate(timeout=30)  # each holds the pipe until it ends


def pipes():
    flags = ["--input", "-", "--output", "-", "--sample-rate", str(RATE), "--publish", ANY_PORT]
    header, *rows = streamica("run", *flags, "--remove", "eye", stdin=as_csv(NAMES)).decode().splitlines()
    cleaned = np.loadtxt(rows, delimiter=",")
    assert header == ",".join(NAMES) and cleaned.shape == SAMPLES.shape
    assert cleaned[-5000:, 0].std() < 0.8 * SAMPLES[-5000:, 0].std()


def stalled_subscriber():
    """Its queue stops at the limit in bytes."""
    with zmq.Context() as context, sockets.create(zmq.SUB, context, rcvhwm=1) as stalled:
        publisher = Publisher(context)
        with publisher.socket as socket:
            socket.bind(ANY_PORT)
            stalled.subscribe("model/")
            stalled.connect(socket.last_endpoint.decode())
            assert socket.poll(30_000), "the subscriber cannot connect"
            publisher.take_subscription(sockets.receive_raw(socket))
            tracemalloc.start()
            for _ in range(4 * queue_limit.MOST_BYTES // 2**20):
                publisher.retain("model", "s", {"unmixing": bytes(2**20)})
                time.sleep(0.001)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert publisher.overflows and peak < 2.5 * queue_limit.MOST_BYTES


def main(names):
    print(f"{platform.platform()}, Python {platform.python_version()}, output in {sys.stdout.encoding}")
    checks = [demo, clean, producer_and_subscriber, killed_daemon, pipes, stalled_subscriber]
    failures = 0
    for check in [globals()[name] for name in names] or checks:
        began, outcome = time.monotonic(), "passed"
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            try:
                check()
            except Exception:
                traceback.print_exc()
                outcome, failures = "FAILED", failures + 1
        print(f"{check.__name__}: {outcome} in {time.monotonic() - began:.0f} s", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
