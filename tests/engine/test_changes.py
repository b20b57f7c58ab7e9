import numpy as np
import pytest

from benchmarks import _signals
from benchmarks._scenes import RATE, Scene, change, follow, recovery_s
from benchmarks.changes import FAULTS, outcome
from streamica import Separator, simulate
from streamica.ica import misfit
from streamica.ica.scores import matched_sir_db, sir_db
from streamica.io.reading import open_recording


def changes(events):
    return [event for event in events if event.kind == "change"]


@pytest.mark.parametrize("condition", [None, 1, 1e5])
@pytest.mark.parametrize("kind", ["new mixing", "moved sensor"])
def test_a_change_is_followed_within_seconds(kind, condition):
    scenes = [change(kind, 16, 20, 12, seed, condition) for seed in range(3)]
    runs = [follow(scene) for scene in scenes]
    assert np.median([recovery_s(scene, run[0]) for scene, run in zip(scenes, runs, strict=True)]) <= 5
    for _, events, _ in runs:
        assert [event.channels for event in changes(events)] == [("ch4",) if kind == "moved sensor" else ()]


def test_a_change_brings_a_refit_however_slow_the_schedule():
    scene = change("new mixing", 8, 62, 6, seed=0)
    trace, events, _ = follow(scene, refit_s=30)
    assert changes(events)[0].sample < scene.onset + 3 * RATE
    assert recovery_s(scene, trace) < 4


def test_components_keep_their_ids_when_a_sensor_moves_but_not_when_all_changes():
    moved, remixed = (
        follow(change(kind, 16, 20, 10, seed=1))[2].model for kind in ("moved sensor", "new mixing")
    )
    assert sum(component < 16 for component in moved.ids) >= 14
    assert sum(component < 16 for component in remixed.ids) <= 2


@pytest.mark.parametrize("kind", ["burst", "spike"])
def test_a_glitch_costs_under_a_decibel(kind):
    trace, events, _ = follow(change(kind, 16, 40, 15, seed=0))
    assert trace[40:].min() > trace[39] - 1
    assert not changes(events)
    assert "glitch" in {event.kind for event in events}


@pytest.mark.parametrize("count", [2, 4, 16])
def test_a_stationary_stream_raises_no_alarm(count):
    trace, events, separator = follow(change("steady", count, 600, 0, seed=count))
    assert {event.kind for event in events} == {"state"}
    assert separator.model.window_samples > 28_000
    assert trace[150:].min() > 31


@pytest.mark.parametrize("gain", [0.0, 0.02, 5.0, 30.0])
def test_a_source_that_goes_quiet_or_loud_keeps_the_window(gain):
    rng = np.random.default_rng(0)
    sources, mixing = simulate.sources(["laplace"] * 12, 120 * RATE, rng), simulate.mixing(12, rng)
    sources[40 * RATE : 80 * RATE, 3] *= gain
    trace, events, _ = follow(Scene(sources @ mixing.T, lambda _: mixing, 0))
    assert not changes(events)
    assert trace[40:].min() > 25


def test_a_source_that_is_silent_for_longer_than_the_window_harms_no_other():
    rng = np.random.default_rng(0)
    sources, mixing = simulate.sources(["laplace"] * 8, 120 * RATE, rng), simulate.mixing(8, rng)
    sources[20 * RATE :, 3] *= 1e-3
    _, events, separator = follow(Scene(sources @ mixing.T, lambda _: mixing, 0), window_s=30)
    assert not changes(events)
    assert matched_sir_db(separator.model.unmixing @ mixing * sources[-5000:].std(axis=0)).min() > 25


def test_slow_drift_shortens_the_window():
    trace, events, _ = follow(change("drift", 16, 0, 200, seed=0, condition=3))
    assert "drift" in {event.kind for event in events}
    assert trace[120:].mean() > 21  # 16 dB with the whole window


def test_blinks_and_closing_the_eyes_keep_the_window(data):
    separator, events = Separator(64, 160), []
    for run in (3, 2, 1):
        blocks = open_recording(data / "eeg" / f"S001R0{run}.edf").blocks(4096)
        events += separator.push(np.concatenate([block.samples for block in blocks])[:-160]).events
    assert not changes(events)
    assert separator.model.window_samples > 235 * 160


@pytest.mark.parametrize("skipped", range(0, 128, 32))
def test_a_troubled_electrode_and_then_a_pop_on_another_are_no_swap(data, skipped):
    recording = open_recording(data / "eeg" / "Demo_EmotivEPOC_EyeOpen.set")
    samples = np.concatenate([block.samples for block in recording.blocks(4096)])
    events = Separator(14, 128).push(samples[skipped : 80 * 128]).events
    assert not [event for event in changes(events) if len(event.channels) == 2]


@pytest.mark.parametrize("onset_s", range(20, 24))
def test_a_change_that_also_alters_the_rank_is_followed(onset_s):
    """The rank can be renewed between a first odd span and the one that confirms it."""
    rng = np.random.default_rng(onset_s)
    sources = simulate.sources(["laplace"] * 9, 45 * RATE, rng)
    before, after = rng.normal(size=(9, 8)), rng.normal(size=(9, 9))
    separator = Separator(9, RATE, robust=False)
    separator.push(sources[: onset_s * RATE, :8] @ before.T)
    separator.push(sources[onset_s * RATE :] @ after.T)
    assert separator.model.state == "good"
    assert sir_db(separator.model.unmixing @ after) > 20


@pytest.mark.parametrize("seed", range(3))
def test_the_moments_follow_a_change_of_subspace(seed):
    """With a channel to spare, a new mixing can be about white in the old frame, and yet lie outside it."""
    rng = np.random.default_rng(seed)
    sources = simulate.sources(["laplace"] * 6, 60 * RATE, rng)
    before, after = (simulate.mixing(7, rng, condition=1)[:, :6] for _ in range(2))
    separator = Separator(7, RATE, refine=False, window_s=20)
    separator.push(sources[: 20 * RATE] @ before.T)
    separator.push(sources[20 * RATE :] @ after.T)
    assert sir_db(separator.model.unmixing @ after) > 20


def test_a_weak_source_that_begins_late_is_found_once_it_has_outlasted_the_window():
    rng = np.random.default_rng(0)
    sources = simulate.sources(["laplace"] * 4, 70 * RATE, rng)
    mixing = simulate.mixing(4, rng, condition=2) * [1, 1, 1, 0.01]
    sources[: 15 * RATE, 3] = 0
    separator = Separator(4, RATE, window_s=20)
    separator.push(sources[: 15 * RATE] @ mixing.T)
    assert len(separator.model.ids) == 3
    separator.push(sources[15 * RATE :] @ mixing.T)
    assert matched_sir_db(separator.model.unmixing @ mixing).min() > 20


def test_fault_evidence_is_the_gain_in_likelihood():
    rng, gains, length = np.random.default_rng(0), np.array([2.0, -0.3]), 10**9
    unmixing, factor = rng.normal(size=(2, 20, 20))
    mixing, covariance = np.linalg.inv(unmixing), factor @ factor.T
    floored = covariance + misfit.FLOOR * mixing @ mixing.T

    def likelihood(undo):
        rows = unmixing @ undo
        return np.linalg.slogdet(rows)[1] - np.log(np.diag(rows @ floored @ rows.T)).sum() / 2

    sums = length * unmixing @ covariance @ unmixing.T
    evidence = misfit.fault_evidence(sums, length, unmixing.T.copy(), mixing, gains) + likelihood(np.eye(20))
    assert evidence[1, 19] == pytest.approx(likelihood(np.diag([1] * 19 + [1 / gains[1]])))
    assert evidence[2 + 0, 2] == pytest.approx(likelihood(np.eye(20)[[2, 1, 0, *range(3, 20)]]))


@pytest.mark.parametrize("gain", FAULTS.values())
def test_a_gain_or_a_swap_in_real_eeg_is_named_within_ten_seconds(data, gain):
    for path in (*_signals.resting_files(1)[:2], _signals.motor_files(1)[0]):
        sensors = [8] if gain else [8, 12]
        assert outcome(_signals.read_eeg(path)[0], 160, 5000, sensors, gain, 1600).named


@pytest.mark.parametrize("gain", [*FAULTS.values(), -1, 20])
def test_a_gain_or_a_swap_on_a_structure_is_named(gain):
    samples = _signals.structure(0, seconds=50).samples
    assert outcome(samples, 200, 8050, [1] if gain else [1, 4], gain, 2000).named


@pytest.mark.parametrize("rate", [1, 0.1])
def test_a_slow_stream_names_a_swap_within_thirty_samples(rate):
    rng = np.random.default_rng(0)
    samples = simulate.sources(["laplace"] * 6, 900, rng) @ simulate.mixing(6, rng, condition=10).T
    assert outcome(samples, rate, 801, [0, 3], None, 30).named


@pytest.mark.parametrize("scene", ["machine", "talkers", "structure", "muscles"])
def test_sources_that_stop_pause_or_swell_raise_no_alarm(scene):
    samples, rate, *_ = getattr(_signals, scene)(0, **{"rate": 8000} if scene == "talkers" else {})
    kinds = {event.kind for event in Separator(samples.shape[1], rate).push(samples).events}
    assert not kinds & {"change", "drift", "channel_noisy"}


@pytest.mark.parametrize("status", ["noisy", "popping"])
def test_a_troubled_electrode_has_a_lasting_status_and_is_no_change(data, status):
    samples, names = _signals.read_eeg(_signals.resting_files(1)[0])
    rng = np.random.default_rng(0)
    samples = samples + rng.normal(size=samples.shape)  # its authors' cleaning left it short of full rank
    if status == "noisy":
        samples[1600:6400, 5] += 50 * rng.normal(size=4800)
    for first in range(1650, 6400, 1000) if status == "popping" else ():
        samples[first : first + 160, 5] += 200 * np.exp(-np.arange(160) / 40)
    separator = Separator(names, 160)
    events = separator.push(samples[:6400]).events
    assert separator.model.channel_status == ("ok",) * 5 + (status,) + ("ok",) * 13
    events += separator.push(samples[6400:20_000]).events
    assert set(separator.model.channel_status) == {"ok"}
    told = [(e.kind, e.channels) for e in events if e.kind.startswith("chan")]
    assert told == [("channel_noisy", (names[5],)), ("channel_quiet", (names[5],))]


def test_an_electrode_that_is_noisy_from_the_start_is_found(data):
    samples, names = _signals.read_eeg(_signals.resting_files(1)[0])
    samples = samples[:3200] + np.outer(np.random.default_rng(0).normal(size=3200), 50 * np.eye(19)[5])
    separator = Separator(names, 160)
    separator.push(samples)
    assert separator.model.channel_status[5] == "noisy"


def test_a_slow_stream_whose_sensors_drift_raises_no_alarm():
    rng = np.random.default_rng(0)
    samples = simulate.sources(["laplace"] * 5, 3000, rng) @ rng.normal(size=(5, 5))
    samples += 100 * np.sin(np.arange(3000)[:, None] / 300 + rng.uniform(0, 6, 5))
    assert not changes(Separator(5, 1).push(samples).events)
