"""The gateway's and the moments stage's state for one stream, joined in memory."""

from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks._daemon import mixture
from streamica import Separator
from streamica.daemon.gateway.lane import Lane
from streamica.daemon.moments.dispatch import Dispatch
from streamica.daemon.moments.learning import Learning
from streamica.engine.learner import Learner
from streamica.engine.refit.solver import solve
from streamica.records import Block, StreamInfo, numbered_channels
from streamica.settings import Settings

INFO = StreamInfo(("a", "b", "c", "d"), 100.0)
SAMPLES, _ = mixture(4, 3000)


def make_lane(live):
    return Lane(INFO, Settings(), live, "origin")


def hear(lane, progress):
    if model := lane.take_progress(progress):
        lane.adopt(model)


def learn(lane, learning):
    while True:
        for batch in lane.backlog.release():
            learning.add(batch)
        if not learning.chores:
            return
        hear(lane, learning.do_chore())


def solved(learning):
    learning.begin_solve()
    if progress := learning.do_chore():
        return progress
    learning.end_solve(solve(learning.snapshot), 0.01)
    return learning.do_chore()


def refit(lane, learning):
    if learning.wants_solver:
        hear(lane, solved(learning))


def drain(lane):
    applied = []
    while lane.has_work:
        applied.append(lane.step())
    return applied


@pytest.mark.parametrize("size", [1, 37, 3000])
def test_in_lockstep_any_block_size_gives_what_separator_gives(size):
    lane = make_lane(live=False)
    learning, separator, sources = Learning(lane.opening()), Separator.for_stream(INFO, Settings()), []
    for block in Block(0, SAMPLES).split(size):
        lane.offer(block)
    while lane.has_work:
        sources += [applied.sources for applied in drain(lane) if applied.sources is not None]
        learn(lane, learning)
        refit(lane, learning)
    expected = separator.push(SAMPLES).sources
    assert lane.demixer.model.version == separator.model.version
    np.testing.assert_array_equal(lane.demixer.model.unmixing, separator.model.unmixing)
    np.testing.assert_allclose(np.concatenate(sources), expected[~np.isnan(expected[:, 0])], atol=1e-9)


def test_lockstep_waits_at_a_check_and_a_live_lane_does_not():
    for live, reached in ((False, 100), (True, 3000)):
        lane = make_lane(live)
        lane.offer(Block(0, SAMPLES))
        assert drain(lane)[-1].block.end == reached


def test_repeats_are_cut_and_gaps_are_counted():
    lane = make_lane(live=True)
    for start, end in [(0, 10), (0, 10), (5, 20), (30, 40)]:
        lane.offer(Block(start, SAMPLES[start:end], np.arange(start, end, dtype=float)))
    applied = drain(lane)
    assert [(one.after, one.block.start, one.block.end) for one in applied] == [
        (0, 0, 10),
        (10, 10, 20),
        (20, 30, 40),
    ]
    assert applied[1].block.timestamps[0] == 10 and (applied[1].block.samples == SAMPLES[10:20]).all()
    report = lane.status()
    assert (report["samples"], report["repeated_samples"], report["missing_samples"]) == (30, 15, 10)


def test_with_no_moments_stage_a_live_lane_stays_bounded_and_counts_what_goes_unlearnt():
    lane = make_lane(live=True)
    lane.backlog.room = 40_000
    lane.offer(Block(0, SAMPLES))
    assert drain(lane)[-1].block.end == 3000
    kept = list(lane.backlog.release())
    assert len(kept) == 5 and kept[-1].end == 3000
    report = lane.status()
    assert report["dropped_samples"] == 2500 and report["overloaded"]


def test_a_busy_solver_costs_refits_and_the_status_says_so():
    lane = make_lane(live=True)
    learning = Learning(lane.opening())
    reports = []
    for block in Block(0, SAMPLES).split(1500):
        lane.offer(block)
        drain(lane)
        learn(lane, learning)
        refit(lane, learning)
        reports.append(lane.status())
    assert [report["overloaded"] for report in reports] == [False, True]  # a solver that starts late is not
    assert reports[1]["refits"] == 2 and reports[1]["refits_skipped"] > 20
    assert reports[1]["refit_interval_s"] == 15
    assert lane.demixer.model.valid_from == 3000


def test_after_a_lost_connection_nothing_is_learnt_twice_and_the_lost_model_comes_back():
    lane = make_lane(live=True)
    learning = Learning(lane.opening())
    lane.offer(Block(0, SAMPLES[:500]))
    drain(lane)
    for batch in lane.backlog.release():
        learning.add(batch)
        learning.do_chore()
    solved(learning)
    for batch in lane.backlog.resend():
        learning.add(batch)
    learning.reopen(lane.opening())
    hear(lane, learning.do_chore())
    assert not learning.chores and not lane.backlog.resend()
    assert lane.demixer.model is learning.model is not None


def test_a_fault_in_learning_costs_the_window_but_not_the_model(monkeypatch):
    lane = make_lane(live=True)
    learning = Learning(lane.opening())
    lane.offer(Block(0, SAMPLES[:1000]))
    drain(lane)
    learn(lane, learning)
    refit(lane, learning)
    before = lane.demixer.model
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "push", lambda *_: 1 / 0)
        learning.add(Block(1000, SAMPLES[1000:1100]))
        assert [event.kind for event in learning.do_chore().events] == ["fault"]
    lane.offer(Block(1000, SAMPLES[1000:]))
    drain(lane)
    learn(lane, learning)
    refit(lane, learning)
    assert lane.demixer.model.version > before.version and lane.demixer.model.ids == before.ids


def test_samples_that_keep_killing_the_moments_stage_are_passed_over():
    lane = make_lane(live=False)
    lane.offer(Block(0, SAMPLES))
    drain(lane)
    assert len(list(lane.backlog.release())) == 1
    assert [len(lane.backlog.resend()) for _ in range(3)] == [1, 1, 0]
    restarted = Learning(lane.opening())
    restarted.reopen(lane.opening())
    learn(lane, restarted)
    assert lane.has_work and lane.status()["dropped_samples"] == 100


def test_wide_streams_leave_a_worker_to_the_others():
    dispatch = Dispatch(SimpleNamespace(connected=True, greeting={"slots": 2}))
    for channels in (200, 200, 4):
        info = StreamInfo(numbered_channels(channels), 100.0)
        learning = Learning(Lane(info, Settings(window_s=30), True, "origin").opening())
        learning.next_solve = -channels  # the wide ones are first in line
        learning.add(Block(0, np.random.default_rng(0).laplace(size=(2500, channels))))
        learning.do_chore()
        dispatch.follow(learning)
    assert [len(dispatch.begin_next().opening.info.channels) for _ in range(2)] == [200, 4]
    assert dispatch.begin_next() is None


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now, time_ns=int, thread_time=int)
    for module in ("dispatch", "learning"):
        monkeypatch.setattr(f"streamica.daemon.moments.{module}.time", clock)
    return clock


def dispatch_with(streams, **greeting):
    dispatch = Dispatch(SimpleNamespace(connected=True, greeting=greeting, send=lambda *_: True))
    for _ in range(streams):
        learning = Learning(make_lane(live=True).opening())
        learning.add(Block(0, SAMPLES[:500]))
        learning.do_chore()
        dispatch.follow(learning)
    return dispatch


def test_the_spare_worker_is_used_only_once_the_others_are_held_up(clock):
    dispatch = dispatch_with(2, slots=2, last_is_spare=True)
    assert dispatch.begin_next() and not dispatch.begin_next()
    clock.now += 0.3
    assert dispatch.begin_next()


def test_for_a_starved_gateway_refits_slow_down_but_never_stop(clock):
    dispatch, begun = dispatch_with(6, slots=6), []
    for _ in range(6):
        dispatch.slow_down()
        if learning := dispatch.begin_next():
            learning.do_chore()
            dispatch.follow(learning)
        begun.append(bool(learning))
        clock.now += 0.03
    assert begun == [True, False, False, False, True, False]
    clock.now += 0.03
    assert all(dispatch.begin_next() for _ in range(3))


def test_most_refits_need_no_worker_and_a_stream_that_is_behind_catches_up_first():
    learning, sent = Learning(make_lane(live=True).opening()), []
    for block in Block(0, SAMPLES[:2700]).split(100):
        learning.add(block)
        learning.do_chore()
        if learning.wants_solver:
            learning.begin_solve()
            sent.append(learning.do_chore() is None)
            if sent[-1]:
                learning.end_solve(solve(learning.snapshot), 0.01)
                learning.do_chore()
    assert sent[0] and sum(sent) < len(sent) / 2 and learning.model.version == len(sent)
    for block in Block(2700, SAMPLES[2700:]).split(100):
        learning.add(block)
    assert [bool(learning.do_chore()) and learning.wants_solver for _ in range(3)] == [False, False, True]


def test_the_status_and_each_model_say_what_a_class_took_out():
    hum = np.outer(np.sin(np.arange(1500) * np.pi / 2), [5, 4, -3])
    lane = Lane(StreamInfo(("a", "b", "c"), 200.0), Settings(remove=("line", "heart")), False, "origin")
    learning = Learning(lane.opening())
    lane.offer(Block(0, hum + np.random.default_rng(0).laplace(size=hum.shape)))
    while lane.has_work:
        drain(lane)
        learn(lane, learning)
        refit(lane, learning)
    for altered_db in (lane.status()["altered_db"], lane.demixer.published.altered_db):
        assert altered_db == {"heart": None, "line": pytest.approx(-2.5, abs=2)}  # -1 once it is found
