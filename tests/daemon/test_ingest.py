"""The gateway's answers to producers and to `ctl`, with no process and no connection."""

from types import SimpleNamespace

import numpy as np
import pytest
import zmq

from benchmarks._daemon import mixture
from streamica import Separator, wire
from streamica.daemon.config import Config
from streamica.daemon.gateway import ingest
from streamica.daemon.gateway.commands import take_command
from streamica.daemon.gateway.ingest import Ingest
from streamica.daemon.gateway.lane import Lane
from streamica.daemon.gateway.last_models import LastModels
from streamica.daemon.gateway.outputs import Outputs
from streamica.daemon.gateway.registry import Registry
from streamica.daemon.gateway.requests import TryAgain
from streamica.daemon.messages import Progress
from streamica.daemon.moments.learning import Learning
from streamica.errors import StreamicaError
from streamica.net.link import Host
from streamica.net.publisher import Publisher

HELLO = {"session": "one", "channels": ["ch1", "ch2"], "sample_rate": 100.0}


@pytest.fixture
def gateway():
    context = zmq.Context()

    def build(**values):
        config, publisher = Config.checked(values), Publisher(context)
        outputs = Outputs(publisher, publisher, None, config.lsl)
        made = SimpleNamespace(sent=[], gone=set(), events=[])
        outputs.announce = lambda stream, event: made.events.append(event)
        made.registry = Registry(
            config, outputs, LastModels(None, config.limits, post=None), Host(context, "moments")
        )
        made.ingest = Ingest(
            config, made.registry, lambda peer, reply: made.sent.append(reply) or peer not in made.gone
        )
        return made

    yield build
    context.destroy()


def over_the_wire(kind, stream, fields):
    return wire.decode(wire.encode(kind, stream, fields))


def say(gateway, kind, peer=b"1", stream="s", **fields):
    reply = gateway.ingest.take(peer, *over_the_wire(kind, stream, fields))
    return reply and reply[2]


def work(gateway):
    while gateway.registry.give_turns(Lane.step):
        pass


def report(gateway, **progress):
    lane = gateway.registry.get("s")
    fields = wire.fields_of(Progress(lane.run, lane.position, True, **progress))
    gateway.registry.take_from_moments(*over_the_wire("progress", "s", fields))
    work(gateway)


def some_model():
    separator = Separator(2, 100)
    separator.push(mixture(2, 500)[0])
    return separator.model


def test_samples_are_acknowledged_only_once_they_are_processed(gateway):
    gateway = gateway()
    say(gateway, "hello", **HELLO)
    say(gateway, "block", start=0, samples=np.ones((10, 2)))
    gateway.ingest.acknowledge()
    gateway.gone.add(b"1")
    welcome = say(gateway, "hello", peer=b"reconnected", **HELLO)
    assert not any(fields.get("done") for *_, fields in gateway.sent)
    assert (welcome["next"], welcome["done"]) == (10, 0)
    gateway.sent.clear()
    work(gateway)
    gateway.ingest.acknowledge()
    assert gateway.sent == [("ack", "s", {"done": 10, "window_bytes": 8 * 2**20})]


def test_among_many_streams_an_acknowledgement_waits_only_with_its_producers_leave(gateway, monkeypatch):
    gateway, clock = gateway(), SimpleNamespace(now=0.0)
    monkeypatch.setattr(ingest, "time", SimpleNamespace(monotonic=lambda: clock.now))
    for name in ["s", *map(str, range(100))]:
        say(gateway, "hello", stream=name, **HELLO)

    def acknowledged(now, start, rows, **fields):
        clock.now = now
        say(gateway, "block", start=start, samples=np.ones((rows, 2)), **fields)
        work(gateway)
        gateway.ingest.acknowledge()
        return gateway.sent[-1][2]["done"]

    assert acknowledged(0.0, 0, 1) == 1
    assert acknowledged(0.1, 1, 1, ack_may_wait=True) == 1
    assert acknowledged(0.21, 2, 1, ack_may_wait=True) == 3
    assert acknowledged(0.22, 3, 1, ack_may_wait=True) == 3
    assert acknowledged(0.22, 3, 0) == 4
    assert gateway.registry.get("s").status()["repeated_samples"] == 0


def test_a_lost_block_is_asked_for_again_but_a_declared_gap_is_taken(gateway):
    gateway = gateway()
    say(gateway, "hello", **HELLO)
    with pytest.raises(TryAgain, match="Resend from 0"):
        say(gateway, "block", start=10, samples=np.ones((10, 2)))
    say(gateway, "block", start=10, after=0, samples=np.ones((10, 2)))
    assert gateway.registry.get("s").received == 20


def test_samples_that_the_daemon_drops_are_told_apart_from_those_that_never_arrived(gateway):
    gateway, samples = gateway(), mixture(2, 3000)[0]
    say(gateway, "hello", **HELLO)
    lane = gateway.registry.get("s")
    lane.backlog.room, learning = 20_000, Learning(lane.opening())
    for start, end in [(0, 100), (130, 1100), *((first, first + 100) for first in range(1100, 3000, 100))]:
        say(gateway, "block", start=start, after=lane.received, samples=samples[start:end])
        work(gateway)
        for batch in lane.backlog.release():
            learning.add(batch)
            report(gateway, events=learning.do_chore().events)
    told = [
        (event.kind, event.message.split(",")[0]) for event in gateway.events if "samples" in event.message
    ]
    assert [message for kind, message in told if kind == "gap"] == ["30 samples never arrived"]
    dropped = [int(message.split()[0]) for kind, message in told if kind == "dropped"]
    assert sum(dropped) == lane.status()["dropped_samples"] == 570


def test_a_producer_that_ignores_its_window_is_held_to_a_bound(gateway):
    gateway = gateway()
    say(gateway, "hello", **HELLO)
    with pytest.raises(TryAgain, match="too much is unacknowledged"):
        for number in range(100):
            say(gateway, "block", start=number * 2**16, samples=np.ones((2**16, 2)))


def test_a_name_is_taken_over_only_when_its_producer_has_gone_and_the_model_stays(gateway):
    gateway = gateway()
    say(gateway, "hello", **HELLO)
    report(gateway, model=(model := some_model()))
    with pytest.raises(TryAgain, match="another producer"):
        say(gateway, "hello", peer=b"2", **HELLO | {"session": "two"})
    gateway.gone.add(b"1")
    say(gateway, "hello", peer=b"2", **HELLO | {"session": "two"})
    assert gateway.registry.get("s").demixer.model.version == model.version
    with pytest.raises(TryAgain, match="hello first"):
        say(gateway, "block", start=0, samples=np.ones((1, 2)))
    gateway.gone = {b"2"}  # the first was only cut off, and so was not told
    assert say(gateway, "hello", **HELLO)["taken_over"]


def test_a_second_hello_changes_the_settings_and_nothing_is_published_twice(gateway):
    gateway = gateway()
    say(gateway, "hello", **HELLO)
    say(gateway, "block", start=0, samples=np.ones((10, 2)))
    work(gateway)
    assert say(gateway, "hello", **HELLO, settings={"refit_s": 3})["next"] == 10
    assert gateway.registry.get("s").settings.refit_s == 3


def test_what_streams_and_their_queues_may_take_stays_within_the_limit(gateway):
    gateway, hello = gateway(limits={"window_bytes": 10**7}), HELLO | {"settings": {"window_s": 1}}
    with pytest.raises(StreamicaError, match=r"limits\.window_bytes"):
        for number in range(100):  # their samples alone would take 160 kB
            say(gateway, "hello", stream=str(number), **hello)
    gateway.ingest.expire()
    assert gateway.sent[0][2]["window_bytes"] < 10**5  # the first was promised more, when it was alone
    for lane in gateway.registry:
        with pytest.raises(TryAgain, match="too much is unacknowledged"):
            for _ in range(1000):
                say(gateway, "block", stream=lane.name, start=lane.received, samples=np.ones((500, 2)))
    assert sum(lane.waiting_bytes + lane.backlog.room * 5 / 8 for lane in gateway.registry) < 10**7


def test_a_silent_stream_is_closed_and_frees_its_place(gateway):
    gateway = gateway(limits={"streams": 1, "idle_s": 1e-9})
    say(gateway, "hello", **HELLO)
    silent = gateway.registry.get("s")
    with pytest.raises(StreamicaError, match="limit of 1 streams"):
        say(gateway, "hello", stream="t", **HELLO)
    gateway.ingest.expire()
    work(gateway)
    assert gateway.registry.is_resting(silent)
    assert say(gateway, "hello", stream="t", **HELLO)["next"] == 0
    assert not gateway.registry.is_resting(silent)


@pytest.mark.parametrize(
    ("limits", "hello", "reason"),
    [
        ({"channels": 1}, {}, "2 channels is over the limit of 1"),
        ({"window_bytes": 1000}, {}, "limits.window_bytes"),
        ({}, {"settings": {"windows_s": 5}}, "Did you mean 'window_s'"),
        ({}, {"settings": {"remove": ["nose"]}}, "cannot remove 'nose'"),
        ({}, {"sample_rate": -1}, "sample rate"),
        ({}, {"channels": ["x" * 1000]}, "characters long"),
    ],
)
def test_a_stream_past_a_limit_is_refused_with_the_reason(gateway, limits, hello, reason):
    gateway = gateway(limits=limits)
    with pytest.raises(StreamicaError, match=reason):
        say(gateway, "hello", **HELLO | hello)
    assert not list(gateway.registry)


def test_a_stream_that_cannot_be_learnt_is_closed_and_its_producer_told(gateway):
    gateway = gateway()
    say(gateway, "hello", **HELLO)
    report(gateway, refusal="no memory for it.")
    gateway.ingest.expire()
    assert gateway.sent == [("refused", "s", {"reason": "no memory for it.", "retry": False})]
    assert not list(gateway.registry)


def test_the_configuration_has_the_last_word_on_settings(gateway):
    gateway = gateway(settings={"refit_s": 2, "notch_hz": 20}, streams={"s": {"solver": "labica"}})
    say(gateway, "hello", **HELLO, settings={"refit_s": 3, "solver": "jacobi"})
    settings = gateway.registry.get("s").settings
    assert (settings.notch_hz, settings.refit_s, settings.solver) == (20, 3, "labica")


def test_what_ctl_asked_for_outlasts_the_producer(gateway):
    gateway = gateway()

    def ctl(kind, *entries):
        return take_command(gateway.registry, b"", kind, "", {"entries": list(entries)})[2]["removed"]

    say(gateway, "hello", **HELLO)
    report(gateway, model=(model := some_model()))
    assert ctl("remove", model.ids[0]) == model.ids[:1] and ctl("remove", model.ids[1]) == model.ids
    with pytest.raises(StreamicaError, match="no component has id 99"):
        ctl("remove", 99)
    say(gateway, "close")
    work(gateway)
    say(gateway, "hello", **HELLO | {"session": "two"})
    assert ctl("keep", f"IC{model.ids[0]}") == model.ids[1:] and ctl("keep") == ()
