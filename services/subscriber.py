"""Print a streamica daemon's models. Needs only numpy, pyzmq and msgpack.

python subscriber.py [ENDPOINT]
"""

import sys

import msgpack
import numpy as np
import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:7470")
socket.subscribe("model/")
socket.subscribe("finished/")  # sent when a file's replay is over

previous = {}
while (frames := socket.recv_multipart())[0] != b"finished//":
    topic, body = frames
    if previous.get(topic) == body:  # what is replayed for a late joiner reaches everyone
        continue
    previous[topic] = body
    model = msgpack.unpackb(body)
    array = model["unmixing"]
    unmixing = np.frombuffer(array["data"], array["dtype"]).reshape(array["shape"])
    print(
        f"{model['stream']}: model {model['version']} from sample {model['valid_from']}, "
        f"{model['state']}, unmixing {unmixing.shape[0]} x {unmixing.shape[1]}",
        flush=True,
    )
