import numpy as np
import pytest

from streamica.io.clock import fit_clock, merge_gaps


def stamps(kind, index, rate):
    rng = np.random.default_rng(0)
    true = index / rate
    if kind == "late":
        return true + rng.exponential(1 / rate, len(true))
    if kind == "packets":
        return (index // 12 + 1) * 12 / rate + rng.exponential(0.004, index[-1] // 12 + 1)[index // 12]
    if kind == "stall":  # nothing arrives for a second, and then everything does
        return np.where((true > 20) & (true < 21), 21, true) + rng.exponential(0.001, len(true))
    return np.floor(true)


@pytest.mark.parametrize("rate", [128, 250, 256])
@pytest.mark.parametrize("kind", ["late", "packets", "stall", "whole seconds"])
def test_jitter_is_no_gap_but_a_pause_is(kind, rate):
    index = np.arange(120 * rate)
    times = stamps(kind, index, rate)
    clock = fit_clock(times)
    assert (clock.rate(1), clock.gaps(times)) == (rate, {})

    times = stamps(kind, np.delete(index, slice(60 * rate, 72 * rate)), rate)
    clock = fit_clock(times)
    assert clock.rate(1) == rate
    assert clock.gaps(times) == {60 * rate: pytest.approx(12 * rate, abs=2)}


def test_an_odd_rate_is_not_rounded_to_a_usual_one():
    assert fit_clock(np.arange(5000) / 255.5).rate(1) == 255.5


def test_a_clock_that_steps_back_keeps_its_rate():
    times = np.r_[np.arange(1000), np.arange(1000)] / 100
    clock = fit_clock(times)
    assert (clock.rate(1), clock.gaps(times)) == (100, {})


def test_timestamps_supply_the_turns_that_a_counter_missed():
    assert merge_gaps({10: 520, 900: 256}, {10: 5, 500: 1}, 256) == {10: 517, 500: 1, 900: 256}


@pytest.mark.parametrize("jitter_s", [0, 0.001])
@pytest.mark.parametrize("speed", [2, 400])
@pytest.mark.parametrize("stall_s", [0.3, 2, 5, 20])
@pytest.mark.parametrize("lost", [0, 500])
def test_a_stall_is_a_gap_only_as_far_as_its_burst_does_not_catch_up(stall_s, speed, jitter_s, lost):
    true = (np.arange(25_000) + lost * (np.arange(25_000) >= 4000)) / 250
    queued = true[4000] + stall_s + np.arange(-4000, 21_000) / 250 / speed
    times = np.where(np.arange(25_000) >= 4000, np.maximum(true, queued), true)
    times = np.maximum.accumulate(1.7e9 + times + np.random.default_rng(0).exponential(jitter_s, 25_000))
    clock = fit_clock(times)
    assert clock.rate(1) == 250
    assert clock.gaps(times) == ({4000: pytest.approx(lost, abs=2)} if lost else {})
