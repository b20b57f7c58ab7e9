import numpy as np

from streamica.dashboard.traces import History, centre_and_spread, spectrum_db
from streamica.records import Block, StreamInfo


def history(rate):
    return History(StreamInfo(("a", "b"), rate))


def ramp(start, end):
    return Block(start, np.arange(start, end)[:, None] * [1.0, -1.0])


def test_gaps_stay_empty_as_the_ring_turns():
    ring = history(20)
    for span in [(0, 450), (450, 500), (520, 600)]:
        ring.add(ramp(*span))
    expected = ramp(400, 600).samples
    expected[100:120] = np.nan
    np.testing.assert_array_equal(ring.thinned([0, 1], 600), expected)
    ring.add(ramp(0, 10))  # the stream began again
    assert np.isfinite(ring.thinned([0], 10)).sum() == 10


def test_thinning_keeps_a_one_sample_spike():
    ring = history(16_000)
    samples = np.zeros((ring.span, 2))
    samples[12_345] = 5, -7
    ring.add(Block(0, samples))
    points = ring.thinned([0, 1], ring.span)
    assert len(points) <= 1200 and (points.max(), points.min()) == (5, -7)


def test_a_source_keeps_its_trace_when_rows_move():
    ring = history(20)
    ring.add(Block(0, np.array([[10.0, 20.0]])), [1, 2])
    ring.add(Block(1, np.array([[21.0, 31.0]])), [2, 3])
    np.testing.assert_array_equal(ring.thinned([2, 3], 2)[-2:], [[20, np.nan], [21, 31]])


def test_an_offset_and_a_spike_do_not_set_the_scale_but_a_triggers_pulse_does():
    noise = np.random.default_rng(0).normal(size=1000)
    points = np.column_stack([noise, noise + 6e4, np.zeros(1000), np.ones(1000), np.full(1000, np.nan)])
    points[500, 1:3] = 1e7, 8
    centre, spread = centre_and_spread(points)
    np.testing.assert_allclose(centre, [0, 6e4, 4, 1, np.nan], atol=0.5)
    np.testing.assert_allclose(spread, [5.2, 5.2, 8, np.nan, np.nan], rtol=0.2)


def test_a_spectrum_shows_a_tone_through_missing_samples():
    samples = 500 + np.sin(2 * np.pi * 0.05 * np.arange(2000))
    samples[:700] = samples[::97] = np.nan
    cycles, power_db = spectrum_db(samples)
    assert cycles[power_db.argmax()] == 0.05 and np.median(power_db) < -30
    assert not len(spectrum_db(np.full(200, np.nan))[0]) and not len(spectrum_db(np.ones(200))[0])
