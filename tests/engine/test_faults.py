from functools import cache

import numpy as np
import pytest

from benchmarks._scenes import FAULTS, RATE, fault, follow, follow_fault
from streamica import Separator, simulate
from streamica.engine.batch import fit_recording
from streamica.ica.scores import sir_db
from streamica.records import Block, StreamInfo
from streamica.settings import Settings

TOLD_AS = {
    "NaN": "missing_values",
    "infinite": "missing_values",
    "scattered NaN": "missing_values",
    "gap": "gap",
    "average reference": "average_reference",
    "tiny units": "units",
    "mixed units": "units",
    "drifting DC": "offset",
    "DC step": "glitch",
    "bursts on one channel": "glitch",
    "burst at first": "glitch",
}


@cache
def clean_db(seed):
    return follow_fault("none", 160, seed)[0][-1]


@pytest.mark.parametrize("seed", [3, 4, 5])
def test_the_notch_keeps_mains_from_costing_components(seed):
    """The hum takes two dimensions, and there is one channel to spare."""
    trace, _, separator = follow_fault("mains", 160, seed)
    assert trace[-1] > clean_db(seed) - 3 > follow(fault("mains", 160, seed))[0][-1]
    assert len(separator.model.ids) == 16


@pytest.mark.parametrize("seed", [3, 4, 5])
@pytest.mark.parametrize("kind", [kind for kind in FAULTS if kind not in ("none", "mains")])
def test_a_fault_is_told_and_ends_near_the_clean_stream(kind, seed):
    """The window starts over when a channel that it never had comes back, and needs time to fill."""
    trace, events, separator = follow_fault(kind, 240 if "at first" in kind else 160, seed)
    told = [event for event in events if event.kind == TOLD_AS.get(kind, "channel_lost")]
    assert told
    if kind not in TOLD_AS:
        assert [event.channels for event in told] == [("ch10" if "duplicate" in kind else "ch6",)]
        assert ("channel_back" in {event.kind for event in events}) != ("for good" in kind)
    assert trace[-1] > clean_db(seed) - 3
    assert separator.model.state == "good"


def test_a_transient_that_leaves_the_window_is_no_change():
    trace, events, _ = follow_fault("drifting DC", 160, seed=0)
    assert "change" not in {event.kind for event in events}
    assert trace[60:].min() > 28


def test_a_lost_channel_leaves_the_sources_finite():
    scene, separator = fault("missing channel", 120, seed=0), Separator(17, RATE)
    separator.push(scene.samples[: scene.onset + 2 * RATE])
    assert np.isfinite(separator.push(scene.samples[scene.onset + 2 * RATE :][:RATE]).sources).all()
    assert not separator.model.unmixing[:, 5].any()


def test_a_short_dropout_with_no_channel_to_spare_keeps_the_window():
    rng = np.random.default_rng(0)
    mixing = simulate.mixing(8, rng)
    samples = simulate.sources(["laplace"] * 8, 130 * RATE, rng) @ mixing.T
    samples[100 * RATE + 30 : 101 * RATE, 2] = 0
    separator = Separator(8, RATE)
    separator.push(samples)
    assert separator.model.window_samples > 28_000
    assert sir_db(separator.model.unmixing @ mixing) > 28


def test_a_model_goes_stale_while_nothing_can_be_learnt():
    samples, separator = fault("none", 30, seed=0).samples, Separator(17, RATE)
    states = []
    for block in (samples[:5000], np.full((1000, 17), np.nan), samples[5000:]):
        separator.push(block)
        states.append(separator.model.state)
    assert states == ["good", "stale", "good"]


@pytest.mark.parametrize("kind", ["none", "NaN", "flat for good", "drifting DC", "burst at first"])
def test_a_whole_recording_is_fitted_through_its_faults(kind):
    scene = fault(kind, 120, seed=0)
    info = StreamInfo(tuple(map(str, range(17))), RATE)
    model = fit_recording(info, Settings(), Block(0, scene.samples).split(999)).model
    assert scene.sir_db(model.unmixing, 0) > (33 if kind == "none" else 30)


def test_the_traces_of_recurring_bursts_never_become_a_component():
    trace, events, separator = follow_fault("bursts on one channel", 600, seed=0)
    assert "change" not in {event.kind for event in events}
    assert len(separator.model.ids) == 16
    assert trace[30:].min() > 25
