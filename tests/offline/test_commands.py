import json
import os
import pty
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
import scipy.signal
from click.testing import CliRunner

from streamica import simulate
from streamica.cli import main
from streamica.io.checkpoint import Checkpoint
from streamica.io.recorder import Recorder
from streamica.io.saved_models import read_checkpoint, write_checkpoint
from streamica.io.state_folder import StateFolder
from streamica.records import Block, StreamInfo

RNG = np.random.default_rng(0)
SOURCES = RNG.laplace(size=(6000, 4))
MIXED = SOURCES @ RNG.normal(size=(4, 4)) + [0, 5, -300, 1000]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(MIXED, columns=list("abcd"))
    table.insert(0, "time", np.arange(len(MIXED)) / 100)
    table["remark"] = np.where(np.arange(len(MIXED)) % 1000, "", "valve, open")
    table.to_csv("mix.csv", index=False)


def run(*arguments, code=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def matches(found):
    """For each found source, its correlation with each true one."""
    return np.abs(np.corrcoef(np.asarray(found).T, SOURCES.T)[:-4, -4:])


def test_inspect_tells_what_was_decided():
    facts = json.loads(run("inspect", "mix.csv", "--json"))
    assert [facts[key] for key in ("channels", "passthrough", "sample_rate", "samples")] == [
        list("abcd"), ["time", "remark"], 100, 6000,
    ]  # fmt: skip
    shown = run("inspect", "mix.csv", "--channels", "a,b", "--sample-rate", 50)
    assert "pass (not selected)" in shown
    assert "50 Hz" in shown


def test_names_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "odd.csv").write_text("[bold]x,\x1b[2Jy\n1.5,2\n-1,3.5\n2,-1\n")
    shown = run("inspect", "odd.csv", "--sample-rate", 1)
    assert "[bold]x" in shown
    assert "\\x1b[2Jy" in shown


@pytest.mark.parametrize("solver", ["jacobi", "labica"])
def test_separate_finds_the_sources_and_keeps_the_other_columns(solver):
    run("separate", "mix.csv", "-o", "out.csv", "--solver", solver)
    out = pd.read_csv("out.csv")
    assert list(out) == ["time", "IC0", "IC1", "IC2", "IC3", "remark"]
    assert out[["time", "remark"]].equals(pd.read_csv("mix.csv")[["time", "remark"]])
    assert matches(out.filter(like="IC")).max(axis=0).min() > (0.99 if solver == "jacobi" else 0.8)


def test_clean_takes_out_exactly_the_component_named():
    run("separate", "mix.csv", "-o", "sources.npy", "--save-model", "mix.model")
    assert "Removed component 2." in run(
        "clean", "mix.csv", "-o", "out.npy", "--remove", 2, "--model", "mix.model"
    )
    model = read_checkpoint(Path("mix.model")).model
    part = np.outer(np.load("sources.npy")[:, 2], model.mixing[:, 2])
    np.testing.assert_allclose(np.load("out.npy"), MIXED - part, atol=1e-9)


def test_stream_chooses_the_model_in_a_state_folder_of_several(tmp_path):
    run("separate", "mix.csv", "-o", "learnt.npy", "--save-model", "mix.model")
    saved = read_checkpoint(Path("mix.model"))
    with StateFolder(tmp_path / "state") as state:
        for name, gain in (("left", 1), ("right", 2)):
            model = replace(saved.model, unmixing=gain * saved.model.unmixing)
            state.save(Checkpoint(replace(saved.info, name=name), model))
    assert "Pass --stream" in run("separate", "mix.csv", "-o", "out.npy", "--model", "state", code=1)
    run("separate", "mix.csv", "-o", "out.npy", "--model", "state", "--stream", "right")
    np.testing.assert_allclose(np.load("out.npy"), 2 * np.load("learnt.npy"))


def test_a_compressed_file_is_named_and_written_as_what_it_holds():
    pd.read_csv("mix.csv").to_csv("mix.tsv.gz", sep="\t", index=False)
    run("separate", "mix.tsv.gz", "-o", "out/")
    assert names_in("out") == ["mix-sources.tsv"]


def test_a_daemons_record_is_a_recording():
    with Recorder(Path("run.sica")) as recorder:
        for name in ("left", "right"):
            recorder.begin(StreamInfo(tuple("abcd"), 100.0, name), "producer")
        recorder.write_block("left", Block(0, MIXED[:10]))
        for block in Block(0, MIXED).split(32):
            if block.start != 64:
                recorder.write_block("right", block)
    assert "1 'left', 2 'right'. Pass --stream" in run("inspect", "run.sica", code=1)
    run("separate", "run.sica", "--stream", "right", "-o", "out.csv")
    facts = json.loads(run("inspect", "out.csv", "--json"))
    assert (facts["samples"], facts["gaps"]) == (5968, [{"start": 64, "samples": 32}])


def test_a_slower_channel_passes_through_beside_the_sources():
    signals = [edfio.EdfSignal(values, 100, label=f"IC{i}") for i, values in enumerate(MIXED.T)]
    edfio.Edf([edfio.EdfSignal(np.arange(60.0), 1, label="SpO2"), *signals]).write("in.edf")
    run("separate", "in.edf", "-o", "out.edf")
    before, after = edfio.read_edf("in.edf"), edfio.read_edf("out.edf")
    np.testing.assert_array_equal(after.signals[0].data, before.signals[0].data)
    assert matches(np.array([s.data for s in after.signals[1:]]).T).max(axis=0).min() > 0.99
    run("separate", "in.edf", "-o", "out.edf", "--channels", "IC2,IC3")
    assert edfio.read_edf("out.edf").labels == ("SpO2", "IC0", "IC1", "new IC0", "new IC1")


def test_missing_values_stay_where_they_were():
    holed = MIXED.copy()
    holed[100:110, 1] = np.nan
    np.save("holed.npy", holed)
    run("clean", "holed.npy", "-o", "out.npy", "--remove", 0, "--sample-rate", 100)
    np.testing.assert_array_equal(np.isnan(np.load("out.npy")), np.isnan(holed))


def test_blinks_go_from_the_start_as_from_the_end(data):
    assert "Removed eye at" in run("clean", data / "eeg/S001R03.edf", "-o", "out.edf")
    before, after = edfio.read_edf(data / "eeg/S001R03.edf"), edfio.read_edf("out.edf")
    assert (after.labels, after.annotations) == (before.labels, before.annotations)
    raw, cleaned = (edf.get_signal("Fp1.").data for edf in (before, after))
    blinks = scipy.signal.find_peaks(raw, prominence=350, distance=80, wlen=160)[0]
    for some in (blinks[:5], blinks[-5:]):
        heights = [np.mean(trace[some] - trace[some - 32]) for trace in (raw, cleaned)]
        assert abs(heights[1]) < 0.2 * heights[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("separate mix.csv -o mix.csv", "would overwrite the input"),
        ("separate mix.csv -o out.csv --report ./mix.csv", "would overwrite the input"),
        ("separate mix.csv -o out.csv --report out.csv", "written twice"),
        ("separate mix.csv -o out.xlsx", "End its name with one of"),
        ("separate mix.csv -o absent/out.csv", "no folder absent"),
        ("separate mix.csv -o out.wav --sample-rate 0.5", "whole sample rates"),
        ("separate mix.csv -o out.csv --channels a", "needs two or more"),
        ("separate mix.csv -o out.csv --channels a,remark", "holds text"),
        ("separate mix.csv -o out.csv --model mix.csv", "cannot use the model"),
        ("separate mix.csv mix.csv -o out.csv", "must name a folder"),
        ("separate absent.csv -o out.csv", "cannot read absent.csv"),
        ("clean mix.csv -o out.csv", "say what to take out"),
        ("clean mix.csv -o out.csv --remove eyes", "cannot remove 'eyes'"),
        ("clean mix.csv -o out.csv --remove 9", "no component 9"),
        ("export mix.csv -o out.csv", "-ica.fif"),
        ("export . -o out-ica.fif", "holds no model"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_file(arguments, message):
    said = run(*arguments.split(), code=1)
    assert said.startswith("error: ")
    assert message in said
    assert said.count("\n") == 1
    assert names_in(".") == ["mix.csv"]


def test_many_files_go_into_a_folder_and_one_bad_file_stops_no_other(tmp_path):
    np.save("other.npy", MIXED)
    (tmp_path / "bad.csv").write_text("no table")
    said = run(
        "separate",
        "mix.csv",
        "bad.csv",
        "other.npy",
        "-o",
        "out",
        "--report",
        "out",
        "--sample-rate",
        100,
        code=1,
    )
    assert "error: bad.csv" in said
    assert "1 of 3 files failed" in said
    assert names_in("out") == [
        "mix-sources.csv",
        "mix-sources.html",
        "other-sources.html",
        "other-sources.npy",
    ]
    assert matches(np.load("out/other-sources.npy")).max(axis=0).min() > 0.99


def test_a_cluster_gives_what_one_process_gives():
    from distributed import LocalCluster

    run("separate", "mix.csv", "-o", "here.npy")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        run("separate", "mix.csv", "-o", "out/", "--format", "npy", "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    np.testing.assert_allclose(np.load("out/mix-sources.npy"), np.load("here.npy"), atol=1e-4)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_terminal_shows_progress_and_termination_leaves_nothing(ending):
    np.save("long.npy", np.tile(MIXED, (300, 1)))
    terminal, theirs = pty.openpty()
    command = ["env", "--default-signal"]  # the tests themselves may be running under nohup
    command += [sys.executable, "-m", "streamica", "separate", "long.npy", "-oout.csv", "--sample-rate=1e3"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"writing" not in shown:
            shown += os.read(terminal, 4096)
        process.send_signal(ending)
        assert process.wait(60) == 128 + ending
    os.close(terminal)
    assert b"%" in shown
    assert names_in(".") == ["long.npy", "mix.csv"]


@pytest.mark.parametrize("name", ["eeg/S001R01.edf", "formats/test.vhdr", "formats/test_elekta_3ch_raw.fif"])
def test_mne_applies_an_export_with_our_result(data, name):
    run("clean", data / name, "-o", "cleaned.fif", "--components", 3, "--remove", "0,2")
    run("export", data / name, "-o", "out-ica.fif", "--components", 3, "--remove", "0,2")
    raw = mne.io.read_raw(data / name, preload=True, verbose="error")
    ica = mne.preprocessing.read_ica("out-ica.fif", verbose="error")
    theirs = ica.apply(raw.copy(), verbose="error").get_data()
    ours = mne.io.read_raw("cleaned.fif", verbose="error").get_data()
    scale = raw.get_data().std(axis=1, keepdims=True)
    assert np.abs((ours - raw.get_data()) / scale).max() > 0.1
    np.testing.assert_allclose(theirs / scale, ours / scale, atol=1e-5)


def test_a_saved_model_and_a_state_folder_export_what_mne_can_plot(data, tmp_path):
    run("separate", data / "eeg/muse.csv", "-o", "out.npy", "--save-model", "muse.model")
    with StateFolder(tmp_path / "state") as state:
        state.save(read_checkpoint(tmp_path / "muse.model"))
        run("export", "state", "-o", "state-ica.fif")
    run("export", "muse.model", "-o", "file-ica.fif")
    volts = pd.read_csv(data / "eeg/muse.csv").iloc[:, 1:5].to_numpy().T * 1e-6
    for name in ("state-ica.fif", "file-ica.fif"):
        ica = mne.preprocessing.read_ica(name, verbose="error")
        sources = ica.get_sources(mne.io.RawArray(volts, ica.info, verbose="error")).get_data()
        np.testing.assert_allclose(sources.T, np.load("out.npy"), atol=1e-6)
    assert len(ica.plot_components(show=False, verbose="error").axes) == 4


NAMES, MICROVOLTS, _ = simulate.eeg(8, 250, 40, np.random.default_rng(0))


def eeg_table(path, scale=1.0, unit=""):
    table = pd.DataFrame(
        MICROVOLTS * scale, columns=NAMES, index=pd.Index(np.arange(10_000) / 250, name="time")
    )
    header, rows = table.to_csv().split("\n", 1)
    Path(path).write_text(f"{header}\n" + f"s{f',{unit}' * 8}\n" * bool(unit) + rows)


@pytest.mark.parametrize("learnt_in", ["", "uV"])
def test_a_model_cleans_the_same_in_any_known_or_evident_unit(learnt_in):
    eeg_table("a.csv", unit=learnt_in)
    run("clean", "a.csv", "-o", "a.npy", "--save-model", "a.model")
    assert np.abs(np.load("a.npy") - MICROVOLTS).max() > 50
    for scale, unit in ((1e-6, "V"), (1e-6, ""), (1e-3, "millivolts"), (1e3, "")):
        eeg_table("b.csv", scale, unit)
        run("clean", "b.csv", "-o", "b.npy", "--model", "a.model")
        np.testing.assert_allclose(np.load("b.npy") / scale, np.load("a.npy"), atol=1e-6)
    pd.read_csv("b.csv").iloc[:, ::-1].to_csv("reversed.csv", index=False)
    run("clean", "reversed.csv", "-o", "b.npy", "--model", "a.model")
    np.testing.assert_allclose(np.load("b.npy")[:, ::-1] / 1e3, np.load("a.npy"), atol=1e-6)
    pd.read_csv("b.csv").iloc[:, :-1].to_csv("fewer.csv", index=False)
    assert "are missing" in run("clean", "fewer.csv", "-o", "b.npy", "--model", "a.model")
    left, taken = (np.std(x - np.load("a.npy")[:, :-1]) for x in (np.load("b.npy") / 1e3, MICROVOLTS[:, :-1]))
    assert left < taken / 3
    eeg_table("b.csv", 1 / 30)
    assert "no stated unit explains" in run("clean", "b.csv", "-o", "b.npy", "--model", "a.model", code=1)


def test_a_model_chooses_its_channels_and_is_private():
    run("separate", "mix.csv", "-o", "a.npy", "--channels", "a,c,d", "--save-model", "a.model")
    run("separate", "mix.csv", "-o", "b.npy", "--model", "a.model")
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))
    run("export", "a.model", "-o", "a-ica.fif")
    assert {Path(name).stat().st_mode & 0o777 for name in ("a.model", "a-ica.fif")} == {0o600}


@pytest.mark.parametrize("choice", [(), ("--channels", "1-5")])
def test_an_export_equals_clean_with_bad_channels_and_an_active_projector(choice):
    raw = mne.io.RawArray(MICROVOLTS.T * 1e-6, mne.create_info(list(NAMES), 250, "eeg"), verbose="error")
    raw.info["bads"] = [NAMES[6]]
    raw.set_eeg_reference(projection=True, verbose="error").apply_proj(verbose="error")
    raw.save("in_raw.fif", fmt="double", verbose="error")
    run("clean", "in_raw.fif", "-o", "cleaned.fif", "--remove", "0", *choice)
    run("export", "in_raw.fif", "-o", "out-ica.fif", "--remove", "0", *choice)
    ica = mne.preprocessing.read_ica("out-ica.fif", verbose="error")
    ours = mne.io.read_raw("cleaned.fif", verbose="error")
    assert NAMES[6] not in ica.ch_names and ours.info["bads"] == [NAMES[6]]
    np.testing.assert_allclose(ica.apply(raw, verbose="error").get_data(), ours.get_data(), atol=1e-10)


def test_a_number_that_also_names_a_channel_is_not_guessed():
    pd.read_csv("mix.csv").rename(columns=dict(zip("abcd", "1234", strict=True))).to_csv("n.csv", index=False)
    assert "ambiguous" in run("clean", "n.csv", "-o", "out.csv", "--remove", "3", code=1)
    assert "Removed component 3." in run("clean", "n.csv", "-o", "out.csv", "--remove", "IC3")


def test_a_streams_model_leaves_the_trigger_that_it_passed_through():
    run("clean", "mix.csv", "-o", "plain.npy", "--remove", 1, "--save-model", "a.model")
    model, channels = read_checkpoint(Path("a.model")).model, ("Trigger", *"abcd")
    wider = {
        "unmixing": np.pad(model.unmixing, [(0, 0), (1, 0)]),
        "mixing": np.pad(model.mixing, [(1, 0), (0, 0)]),
    }
    model = replace(model, channels=channels, mean=np.r_[0, model.mean], **wider)
    write_checkpoint(Checkpoint(StreamInfo(channels, 100.0), model), Path("live.model"))
    table = pd.read_csv("mix.csv").assign(Trigger=np.arange(6000) % 700 // 699)
    table.to_csv("live.csv", index=False)
    run("separate", "live.csv", "-o", "sources.csv", "--model", "live.model")
    run("clean", "live.csv", "-o", "out.csv", "--model", "live.model", "--remove", 1, "--report", "r.html")
    assert all(pd.read_csv(name)["Trigger"].equals(table["Trigger"]) for name in ("sources.csv", "out.csv"))
    np.testing.assert_allclose(pd.read_csv("out.csv")[list("abcd")], np.load("plain.npy"), atol=1e-7)
