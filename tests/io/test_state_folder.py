"""A state folder over weeks: streams that come and go, a full disk, and people who tidy up."""

import os
import resource
import shutil
from dataclasses import replace

import numpy as np
import pytest

from streamica.errors import InputError
from streamica.io.checkpoint import Checkpoint
from streamica.io.state_folder import StateFolder
from streamica.records import Model, StreamInfo

INFO = StreamInfo(("a", "b"), 100.0, "eeg")


def checkpoint(version, name="eeg"):
    model = Model(version, 8, INFO.channels, (0, 1), np.ones(2), np.eye(2), np.eye(2), "good", np.ones(2), 8)
    return Checkpoint(replace(INFO, name=name), model)


def version_after_restart(folder, info=INFO):
    with StateFolder(folder) as state:
        loaded, _ = state.load(info)
        return max(state.lost_version, loaded.model.version if loaded else 0)


def test_versions_go_on_unbroken_while_nothing_is_lost(tmp_path):
    with StateFolder(tmp_path) as state:
        state.save(checkpoint(7))
    assert version_after_restart(tmp_path) == 7
    assert version_after_restart(tmp_path, replace(INFO, name="new")) == 0


def test_versions_outlast_other_channels_even_if_no_new_model_is_saved(tmp_path):
    with StateFolder(tmp_path) as state:
        state.save(checkpoint(7))
    assert [version_after_restart(tmp_path, replace(INFO, channels=("c",))) for _ in range(2)] == [7, 7]


def test_versions_outlast_a_damaged_checkpoint(tmp_path):
    with StateFolder(tmp_path) as state:
        state.save(checkpoint(1234))
    next(tmp_path.glob("*.checkpoint")).write_bytes(b"")
    assert version_after_restart(tmp_path) >= 1234


def test_versions_outlast_a_disk_that_never_had_room(tmp_path):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        with StateFolder(tmp_path) as state:
            for version in range(1, 8):
                state.save(checkpoint(version))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert state.failures == 7 and version_after_restart(tmp_path) == 7


def test_a_deleted_folder_is_made_again_and_locked(tmp_path):
    folder = tmp_path / "lib" / "state"
    with StateFolder(folder) as state:
        state.save(checkpoint(9, "away"))
        shutil.rmtree(folder.parent)
        assert [event.kind for event in state.save(checkpoint(2))] == ["checkpoints_lost"]
        assert state.load(INFO)[0].model.version == 2
        with pytest.raises(InputError, match="another daemon"):
            StateFolder(folder)
    assert version_after_restart(folder, replace(INFO, name="away")) >= 9


def test_only_a_streams_latest_unused_checkpoints_are_kept(tmp_path):
    with StateFolder(tmp_path) as state:
        for version in range(1, 13):
            state.save(checkpoint(version))
            state.load(replace(INFO, sample_rate=200.0))
    assert {path.suffix for path in tmp_path.glob("eeg-*")} == {".unused-10", ".unused-11", ".unused-12"}


def test_the_longest_absent_streams_are_let_go_but_not_their_versions(tmp_path):
    (tmp_path / "mine.checkpoint").write_text("precious")
    with StateFolder(tmp_path) as state:
        for number in range(6):
            state.save(checkpoint(10 + number, f"s{number}"))
            os.utime(next(tmp_path.glob(f"s{number}-*")), (number, number))
        state.load(replace(INFO, name="s1", sample_rate=200.0))
        assert [event.kind for event in state.prune(["s0"], most_absent=2)] == ["checkpoints_expired"]
        assert state.prune(["s0"], most_absent=2) == [] and state.lost_version == 13
    assert sorted(path.name[:2] for path in tmp_path.glob("*.*")) == ["mi", "s0", "s4", "s5"]


def test_state_is_private_also_that_which_an_earlier_release_left(tmp_path):
    folder = tmp_path / "state"
    for _ in range(2):
        with StateFolder(folder) as state:
            state.save(checkpoint(1, f"s{_}"))
        assert not any(path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()])
        next(folder.glob("*.checkpoint")).chmod(0o644)
