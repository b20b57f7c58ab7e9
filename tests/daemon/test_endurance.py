"""Short forms of the long runs under benchmarks/."""

import shutil
import subprocess

from benchmarks import bad_messages, cut_link, faults, soak


def test_kills_lose_and_double_nothing():
    result = faults.run(kills=len(faults.VICTIMS))
    harms = ["lost", "doubled", "altered", "not in the record", "versions that did not rise", "id changes"]
    assert {harm: result[harm] for harm in harms} == dict.fromkeys(harms, 0)


def test_bad_messages_are_each_refused_and_leave_a_healthy_stream_unchanged():
    result = bad_messages.run(1000)
    assert result["refused with a reason"] + result["repeats ignored"] == 1000
    assert result["healthy output unchanged"] and result["stage restarts"] == 0
    assert result["gateway growth, MB"] < 50


def test_memory_handles_and_separation_stay_flat():
    _, early, _, late = soak.run(reports=4, minutes_each=4)
    assert all(late[key] - early[key] < 10 for key in late if key.endswith("MB"))
    assert late["file handles"] <= early["file handles"] + 2  # a checkpoint may be open
    assert late["lowest SIR, dB"] > 30 and late["highest id"] == early["highest id"]


def test_stages_in_separate_namespaces_recover_from_a_cut_link(require):
    tools = all(map(shutil.which, ["unshare", "nsenter", "ip"]))
    require(tools and subprocess.run(["unshare", "--net", "true"]).returncode == 0, "needs root and iproute2")
    (result,) = cut_link.run([(["moments", "solver"], 7)])
    assert result["signal with no new model, s"] > 0 and result["missed"] == result["stage restarts"] == 0
    assert result["ids kept"] and result["versions rise"]
