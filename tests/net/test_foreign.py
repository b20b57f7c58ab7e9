import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest
import zmq

from streamica import wire
from streamica.errors import InputError
from streamica.io.live.request import Request
from streamica.net import sockets
from streamica.net.foreign import open_publisher
from streamica.records import StreamInfo

SAMPLES = np.arange(12.0).reshape(4, 3)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def read(messages, count, query="", channels=(), sample_rate=None):
    stop = threading.Event()
    with sockets.create(zmq.XPUB) as publisher, ThreadPoolExecutor(1) as thread:
        publisher.bind("tcp://127.0.0.1:*")
        address = publisher.last_endpoint.decode() + query

        def take():
            info, blocks = open_publisher(address, Request(channels, (), sample_rate, stop))
            return info, [next(blocks) for _ in range(count)]

        taking = thread.submit(take)
        while not taking.done() and not publisher.poll(50):
            pass
        for frames in messages:
            publisher.send_multipart(frames)
        try:
            return taking.result(60)
        finally:
            stop.set()


@pytest.mark.parametrize(
    ("form", "body"),
    [
        ("float32", SAMPLES.astype("<f4").tobytes()),
        ("int16", SAMPLES.astype("<i2").tobytes()),
        ("json", json.dumps(SAMPLES.tolist()).encode()),
        ("json", json.dumps({"samples": SAMPLES.tolist()}).encode()),
        ("msgpack", msgpack.packb(SAMPLES.tolist())),
        ("npy", npy(SAMPLES)),
    ],
)
def test_each_format_gives_the_same_samples_and_a_bad_message_is_skipped(form, body):
    messages = [[b"eeg", body], [b"eeg", body[:-1]], [b"eeg", body]]
    info, blocks = read(messages, 2, f"?format={form}&topic=eeg", ["3"], 100.0)
    assert info == StreamInfo(("ch1", "ch2", "ch3"), 100.0)
    assert [block.start for block in blocks] == [0, 4]
    np.testing.assert_array_equal(blocks[1].samples, SAMPLES, strict=True)


def test_another_daemons_output_describes_itself_and_keeps_its_gaps():
    info = StreamInfo(("a", "b", "c"), 250.0, units=("uV",) * 3)
    messages = [wire.encode("stream", "x", wire.fields_of(info))]
    for start in (100, 110, 0, 4):  # a gap, then a restart
        messages += [
            wire.encode(kind, "x", {"start": start, "samples": SAMPLES}) for kind in ("input", "cleaned")
        ]
    found, blocks = read(messages, 4)
    assert found == info and [block.start for block in blocks] == [100, 110, 114, 118]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("", "Pass --sample-rate"),
        ("?format=float32", "Pass --channels and --sample-rate"),
        ("?format=pickle", "no format 'pickle'"),
        ("?fromat=json", "no option 'fromat'"),
    ],
)
def test_what_cannot_be_known_is_asked_for(query, message):
    with pytest.raises(InputError, match=message):
        read([[msgpack.packb(SAMPLES.tolist())]], 1, query)
