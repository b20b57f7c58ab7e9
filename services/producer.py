"""Send a simulated mixture to a streamica daemon. Needs only numpy, pyzmq and msgpack.

python producer.py [ENDPOINT [SECONDS [SPEED]]]

It keeps one block in flight: the simplest way to lose nothing, even if the daemon restarts.
"""

import sys
import time
import uuid

import msgpack
import numpy as np
import zmq

STREAM, CHANNELS, RATE, BLOCK = "example", 4, 250, 50
SESSION = uuid.uuid4().hex
TRIES = 60

endpoint = sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:7471"
seconds = float(sys.argv[2]) if len(sys.argv) > 2 else 60
speed = float(sys.argv[3]) if len(sys.argv) > 3 else 1

context = zmq.Context()
socket = context.socket(zmq.DEALER)
socket.connect(endpoint)


def send(kind, **fields):
    socket.send_multipart([f"{kind}/{STREAM}/".encode(), msgpack.packb({"protocol": 1, **fields})])


def acknowledged(end):
    """Whether the daemon says, before it falls silent for a second, that it has every sample up to `end`."""
    while socket.poll(1000):
        topic, body = socket.recv_multipart()
        answer = msgpack.unpackb(body)
        if topic.startswith(b"refused/") and not answer["retry"]:
            sys.exit(f"refused: {answer['reason']}")
        if answer.get("done", 0) >= end:
            return True
    return False


def deliver(start, samples):
    array = {"dtype": "<f8", "shape": samples.shape, "data": samples.astype("<f8").tobytes()}
    for attempt in range(TRIES):
        if attempt or not start:
            names = [f"sensor {number + 1}" for number in range(CHANNELS)]
            send("hello", session=SESSION, channels=names, sample_rate=RATE, start=start)
        send("block", start=start, samples=array)
        if acknowledged(start + len(samples)):
            return
    sys.exit(f"no answer from {endpoint}")


rng = np.random.default_rng()
mixing = rng.normal(size=(CHANNELS, CHANNELS))
began = time.monotonic()
try:
    for start in range(0, round(seconds * RATE), BLOCK):
        time.sleep(max(0, began + (start + BLOCK) / RATE / speed - time.monotonic()))
        deliver(start, rng.laplace(size=(BLOCK, CHANNELS)) @ mixing.T)
    send("close")
finally:
    context.destroy(linger=1000)
