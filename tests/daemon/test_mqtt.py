"""MQTT in and out, against a real broker on loopback."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from paho.mqtt import client as paho

from benchmarks._daemon import PATIENCE_S, Daemon, mixture, wait_until
from streamica.errors import InputError
from streamica.io.live.mqtt import open_topic, publishing
from streamica.io.live.request import Request

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
SAMPLES, _ = mixture(3, 300)


class Broker:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.process = folder, None

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self, settings="allow_anonymous true"):
        lines = [f"user {getpass.getuser()}", "log_type all", f"listener {self.port} 127.0.0.1", settings]
        (self.folder / "conf").write_text("\n".join(lines) + "\n")
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen([MOSQUITTO, "-c", "conf"], cwd=self.folder, stderr=log)
        wait_until(lambda: " running" in self.log, "the broker")

    def await_subscribers(self, count):
        wait_until(lambda: self.log.count("Sending SUBACK") >= count, "subscribers")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@pytest.fixture
def broker(require, tmp_path):
    require(MOSQUITTO, "needs mosquitto")
    broker = Broker(tmp_path)
    yield broker
    broker.stop()


def join(broker, heard):
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: heard.append(json.loads(message.payload))
    client.connect("127.0.0.1", broker.port)
    client.subscribe("plant/cleaned", 1)
    client.loop_start()
    return client


def test_a_daemon_between_two_topics_outlasts_the_broker(broker):
    url, heard = f"mqtt://127.0.0.1:{broker.port}/plant", []
    flags = ["--input", f"{url}/+/raw", "--output", f"{url}/cleaned", "--sample-rate", 100]
    with Daemon(*flags, listen=False) as daemon:
        daemon.start()
        wait_until(lambda: "cannot reach" in daemon.log, "the first try")
        for rows in (SAMPLES[:20], SAMPLES[20:40]):
            broker.start()
            client, count = join(broker, heard), sum(len(one["samples"]) for one in heard) + len(rows)
            broker.await_subscribers(2)
            client.publish("plant/pump/raw", b"\xff{", 1)
            for row in rows.tolist():
                client.publish("plant/pump/raw", json.dumps(dict(zip("xyz", row, strict=True))), 1)
            wait_until(lambda count=count: sum(len(one["samples"]) for one in heard) >= count, "the rows")
            wait_until(lambda: broker.log.count("Received PUBACK") >= 21, "the acknowledgements")
            client.disconnect()
            broker.stop()
        status = daemon.await_status(lambda status: status["skipped_input"] == 2)
    indices = [one["start"] + row for one in heard for row in range(len(one["samples"]))]
    rows = dict(zip(indices, (row for one in heard for row in one["samples"]), strict=True))
    np.testing.assert_array_equal(list(rows.values()), SAMPLES[:40])
    assert heard[0]["channels"] == ["x", "y", "z"]
    assert status["streams"]["default"]["missing_samples"] == indices[-1] - 39 > 50


def test_what_is_written_while_the_broker_is_away_reaches_it_later(broker):
    with publishing(f"mqtt://127.0.0.1:{broker.port}/out", "") as write:
        broker.start()
        write(b"1")
        broker.stop()
        writer = threading.Thread(target=write, args=[b"22"], daemon=True)
        writer.start()
        writer.join(0.3)
        assert writer.is_alive()
        broker.start()
        writer.join(PATIENCE_S)
    assert "'out', ... (2 bytes)" in broker.log


def test_tls_with_a_password_that_is_never_shown(broker, caplog):
    for command in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1",
        "mosquitto_passwd -b -c users lab s3cr@t",
    ):
        subprocess.run(command.split(), cwd=broker.folder, check=True, capture_output=True)
    broker.start("password_file users\ncertfile cert\nkeyfile key")
    caplog.set_level("INFO")
    place, ca = f"mqtts://lab:s3cr%40t@127.0.0.1:{broker.port}/eeg", str(broker.folder / "cert")
    request = Request(sample_rate=100.0)
    with pytest.raises(InputError, match="refused the connection: Not authorized") as refusal:
        open_topic(f"{place.replace('%40', 'e')}?ca={ca}", request)
    with ThreadPoolExecutor(1) as thread, publishing(place, ca) as write:
        opening = thread.submit(open_topic, f"{place}?ca={ca}&format=text", request)
        try:
            broker.await_subscribers(1)
            write(b"1,2\n3,4\n5,6")
            assert next(opening.result(PATIENCE_S)[1]).samples.tolist() == [[1, 2], [3, 4], [5, 6]]
        finally:
            request.stop.set()
    assert "mqtts://127.0.0.1" in caplog.text and "s3cr" not in caplog.text + str(refusal.value)


@pytest.mark.parametrize("address", ["mqtt://127.0.0.1:1883", "mqtt://127.0.0.1:port/x", "mqtt:///x"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(InputError, match="Write mqtt://HOST:PORT/TOPIC"):
        open_topic(address, Request())
