import signal
from types import SimpleNamespace

import zmq

from streamica.daemon.loop import Loop
from streamica.net import sockets


def test_only_time_spent_off_the_processor_while_messages_queue_counts_as_starving(monkeypatch):
    clock = SimpleNamespace(wall=9.0, cpu=0.0, monotonic=lambda: clock.wall, thread_time=lambda: clock.cpu)
    monkeypatch.setattr("streamica.daemon.loop.time", clock)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    loop, seen = Loop(), []

    def take(frames):
        clock.wall += 1
        clock.cpu += frames == [b"running"]

    def look():
        seen.append(loop.starved_s)
        if len(seen) == 6:
            loop.stop()
        return False

    with sockets.create(zmq.PAIR) as near, sockets.create(zmq.PAIR) as far:
        near.bind("inproc://loop")
        far.connect("inproc://loop")
        for word in (b"running", b"running", b"waiting", b"waiting", b"running"):
            far.send(word)
        loop.read(near, take)
        loop.every(1000, lambda: None)
        loop.run(look)
    assert seen == [0, 0, 1, 2, 2, 0]
