import contextlib
import dataclasses
import resource
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamica import simulate
from streamica.engine.learner import Learner
from streamica.engine.refit.solver import solve
from streamica.errors import InputError, ProtocolError
from streamica.ica.scores import sir_db
from streamica.io import entries
from streamica.io.checkpoint import Checkpoint, decode, encode
from streamica.io.state_folder import StateFolder
from streamica.records import Block, Model, StreamInfo
from streamica.records.solver_state import Scores, SolverState
from streamica.settings import Settings

INFO = StreamInfo(("a", "b", "c"), 250.0, "eeg", units=("uV",) * 3)


def checkpoint(version=1, info=INFO):
    unmixing = np.random.default_rng(version).normal(size=(2, 3))
    resume = SolverState(
        9,
        scores=Scores(unmixing.astype("f4"), np.zeros((2, 0), "f4"), np.zeros(0, "f4"), np.ones(2)),
    )
    model = Model(
        version,
        500,
        info.channels,
        (4, 7),
        np.ones(3),
        unmixing,
        unmixing.T,
        "good",
        np.ones(2),
        400,
        resume=resume,
    )
    return Checkpoint(info, model, {"remove": ["eye", 4]})


CONTENT = encode(checkpoint())


def kinds(events):
    return [event.kind for event in events]


def test_a_restart_finds_what_was_saved(tmp_path):
    with StateFolder(tmp_path / "new") as state:
        assert state.load(INFO) == (None, [])
        assert state.save(checkpoint(1)) == state.save(checkpoint(2)) == []
    with StateFolder(tmp_path / "new") as state:
        loaded, events = state.load(INFO)
    assert (loaded.info, loaded.extras, events) == (INFO, {"remove": ["eye", 4]}, [])
    np.testing.assert_equal(asdict(loaded.model), asdict(checkpoint(2).model))


@given(st.integers(0, len(CONTENT) - 1), st.integers(1, 255), st.binary(min_size=1, max_size=30))
def test_any_cut_change_or_addition_is_noticed(position, flip, tail):
    changed = bytearray(CONTENT)
    changed[position] ^= flip
    for content in (bytes(changed), CONTENT[:position], CONTENT + tail):
        with pytest.raises(ProtocolError):
            decode(content)


plain_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


@given(st.data(), plain_values)
def test_wrong_values_under_a_right_checksum_never_crash(data, value):
    heading, _, entry = CONTENT.partition(b"\n")
    fields = table = msgpack.unpackb(entry.partition(b"//")[2])
    key = data.draw(st.sampled_from(["info", "model", "extras"]))
    while table[key] and isinstance(table[key], dict) and data.draw(st.integers(0, 3)):
        table = table[key]
        key = data.draw(st.sampled_from(sorted(table)))
    table[key] = value
    with contextlib.suppress(ProtocolError):
        model = decode(heading + b"\n" + entries.pack("checkpoint", fields)).model
        assert model.unmixing.shape == (len(model.ids), len(model.channels))


@pytest.mark.parametrize(
    ("spoil", "changes", "reason"),
    [
        (lambda content: content[:-9], {}, "damaged"),
        (lambda content: content.replace(b"checkpoint 2", b"checkpoint 3"), {}, "format"),
        (bytes, {"channels": ("a", "c", "b")}, "channels changed"),
        (bytes, {"sample_rate": 500.0}, "sample_rate changed"),
        (bytes, {"units": ("V",) * 3}, "units changed"),
    ],
)
def test_an_unusable_checkpoint_is_kept_aside(tmp_path, spoil, changes, reason):
    spoilt = [spoil(encode(checkpoint(version))) for version in (1, 2)]
    with StateFolder(tmp_path) as state:
        for content in spoilt:
            state.save(checkpoint())
            next(tmp_path.glob("*.checkpoint")).write_bytes(content)
            loaded, (event,) = state.load(dataclasses.replace(INFO, **changes))
            assert loaded is None and reason in event.message
    assert [path.read_bytes() for path in sorted(tmp_path.glob("*.unused-*"))] == spoilt


def test_any_name_gets_its_own_file_inside_the_folder(tmp_path):
    names = ["..", "../up", "/etc/x", "EEG", "eeg", "a b", "a_b", "脳波", "x" * 500, "nul\0"]
    with StateFolder(tmp_path / "state") as state:
        for name in names:
            assert state.save(checkpoint(info=dataclasses.replace(INFO, name=name))) == []
        loaded, events = state.load_all()
    assert sorted(found.info.name for found in loaded) == sorted(names) and events == []
    assert len({path.name.lower() for path in tmp_path.glob("state/*.checkpoint")}) == len(names)


def test_a_full_disk_is_reported_once_and_keeps_the_last_checkpoint(tmp_path):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    with StateFolder(tmp_path) as state:
        state.save(checkpoint(1))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
        try:
            events = state.save(checkpoint(2)) + state.save(checkpoint(3))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        assert kinds(events) == ["checkpoint_failed"] and state.failures == 2
        assert state.load(INFO)[0].model.version == 1 and not list(tmp_path.glob("*.partial"))
        assert kinds(state.save(checkpoint(4))) == ["checkpoint_restored"]


SAVE_FOR_EVER = """
import itertools, pathlib, runpy, sys
test = runpy.run_path(sys.argv[1])
state = test["StateFolder"](pathlib.Path(sys.argv[2]))
for version in itertools.count(int(sys.argv[3])):
    state.save(test["checkpoint"](version))
    print(version, flush=True)
"""


def test_a_kill_frees_the_folder_and_leaves_a_whole_checkpoint(tmp_path):
    version = 0
    for delay in (0, 0.003, 0.01):
        command = [sys.executable, "-c", SAVE_FOR_EVER, Path(__file__), tmp_path, str(version + 1)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as saver:
            try:
                first = saver.stdout.readline()
                with pytest.raises(InputError, match="another daemon"):
                    StateFolder(tmp_path)
                time.sleep(delay)
            finally:
                saver.kill()
            version = int((first + saver.stdout.read()).split()[-1])
        with StateFolder(tmp_path) as state:
            loaded, events = state.load(INFO)
        assert events == [] and loaded.model.version - version in (0, 1)


def test_a_stream_resumes_from_a_stored_version_1_checkpoint():
    """The file pins the layout of `Model.resume`. It holds two minutes of this mixing."""
    mixing = np.array([[1, 0.6, -0.3], [0.4, 1, 0.5], [-0.7, 0.2, 1]])
    stored = decode(Path(__file__).with_name("version-1.checkpoint").read_bytes())
    learner, model = Learner(stored.info, Settings(), stored.model), stored.model
    samples = simulate.sources(["laplace"] * 3, 1000, np.random.default_rng(1)) @ mixing.T
    for block in Block(stored.model.valid_from, samples).split(250):
        learner.push(block)
        model = solve(learner.snapshot()).model
        learner.adopt(model)
        assert (model.ids, model.state) == (stored.model.ids, "good")
        assert sir_db(model.unmixing @ mixing) > 38  # four seconds alone give about 28
    assert not np.array_equal(model.unmixing, stored.model.unmixing)


@pytest.mark.parametrize("name", ["version-1", "version-1-blinks"])
def test_a_version_1_checkpoint_serves_its_stream_now_that_the_trigger_is_kept(name, tmp_path):
    stored = decode(Path(__file__).with_name(f"{name}.checkpoint").read_bytes())
    old = stored.info
    units = ("s", *(old.units or [""] * len(old.channels)), "")
    info = StreamInfo(("Time", *old.channels, "Status"), old.sample_rate, old.name, units)
    with StateFolder(tmp_path) as state:
        state.save(stored)
        loaded, events = state.load(info)
    assert events == [] and (loaded.model.version, loaded.model.ids) == (
        stored.model.version,
        stored.model.ids,
    )
    np.testing.assert_array_equal(loaded.model.unmixing, np.pad(stored.model.unmixing, [(0, 0), (1, 1)]))
    learner = Learner(info, Settings(), decode(encode(loaded)).model)
    sources = np.random.default_rng(1).laplace(size=(round(old.sample_rate), len(stored.model.ids)))
    learner.push(Block(loaded.model.valid_from, sources @ loaded.model.mixing.T + loaded.model.mean))
    assert solve(learner.snapshot()).model.ids == stored.model.ids
