"""A real daemon whose record runs out of room, and gets it back."""

import resource

import numpy as np

from benchmarks._daemon import Daemon, collecting, mixture, wait_until
from streamica import Producer
from streamica.dashboard import health, metrics
from streamica.io.record_reader import read_takes

SAMPLES, _ = mixture(4, 3000)


def test_a_full_disk_is_told_everywhere_and_recording_goes_on_after_it():
    with (
        Daemon("--record", "record.sica") as daemon,
        collecting(daemon.ready().publish, ["event"], stream="eeg") as events,
        Producer(daemon.listen, 4, 100, name="eeg", live=False) as producer,
    ):
        gateway, path = daemon.family()["gateway"], daemon.folder / "record.sica"
        usual = gateway.rlimit(resource.RLIMIT_FSIZE)

        def send_until(end):
            producer.send(SAMPLES[producer.position : end])
            producer.flush()
            return daemon.await_status(lambda status: status["streams"].get("eeg", {}).get("position") == end)

        send_until(1050)
        gateway.rlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 50, usual[1]))
        status = send_until(2050)
        assert "the record cannot be written" in health.warnings(status)[0]
        assert b"streamica_record_failing 1.0" in metrics.exposition(status)
        assert "WARNING gateway: eeg: cannot record to" in daemon.log
        assert read_takes(path)[0].samples == 1050

        gateway.rlimit(resource.RLIMIT_FSIZE, usual)
        status = send_until(3000)
        assert not status["record_failing"] and status["record_lost_samples"] == 1000
        wait_until(lambda: any(event.value.kind == "record_restored" for event in events), "the event")
        told = [(event.value.kind, event.value.sample) for event in events if "record" in event.value.kind]
        assert told == [("record_failed", 1050), ("record_restored", 2050)]

        (take,) = read_takes(path)
        recorded = np.concatenate([block.samples for block in take.blocks()])
        np.testing.assert_array_equal(recorded, np.delete(SAMPLES, np.s_[1050:2050], axis=0))
        assert 2000 in [applied.first_sample for applied in take.models()]
        assert any("1000 samples could not be written" in event.message for event in take.events())
