import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "services" / "prometheus"
# Each metric's calm series, then its troubled one and the alert that this must raise.
CASES = {
    "streamica_up": ("1x40", "0x40", "Down"),
    'up{job="streamica"}': ("1x40", "0x40", "Down"),
    'streamica_stage_up{stage="solver"}': ("1x20 0 1x20", "0x40", "StageDown"),
    'streamica_stage_restarts_total{stage="solver"}': ("0x20 1x20", "0+1x40", "StageRestarting"),
    "streamica_record_lost_samples_total": ("7x40", "0+1x40", "RecordLosingSamples"),
    "streamica_record_failing": ("0x40", "1x40", "RecordLosingSamples"),
    "streamica_record_lost_files_total": ("7x40", "0+1x40", "RecordDeleted"),
    "streamica_checkpoint_failures_total": ("7x40", "0+1x40", "CheckpointsFailing"),
    "streamica_overloaded": ("0x28 1x12", "1x40", "Overloaded"),
    'streamica_lag_seconds{stream="a"}': ("0.01x40", "2x40", "SamplesLate"),
    'streamica_idle_seconds{stream="a"}': ("1x40", "0+60x40", "StreamSilent"),
    'streamica_missing_samples_total{stream="a"}': ("0+10x40", "0+600x40", "SourceLosingSamples"),
    'streamica_model_state{stream="a",state="stale"}': ("0x40", "1x40", "ModelNotGood"),
    'streamica_events_total{stream="a",kind="change"}': ("1x40", "0x25 1x15", "MixingChanged"),
    'streamica_channel_status{stream="a",channel="Cz",status="flat"}': ("1x10", "1x40", "ChannelLost"),
    'streamica_channel_status{stream="a",channel="Fz",status="noisy"}': ("1x10", "1x40", "ChannelNoisy"),
    "streamica_refused_messages_total": ("0x27 9x13", "0+1x40", "RefusingMessages"),
    "streamica_subscriber_overflows_total": ("0x27 9x13", "0+1x40", "SubscriberTooSlow"),
}


@pytest.fixture
def promtool(require):
    require(shutil.which("promtool"), "needs promtool")

    def run(*arguments):
        done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def scenario(troubled=None):
    series = {name: case[name == troubled] for name, case in CASES.items()}
    series['streamica_sample_rate_hertz{stream="a"}'] = "250x40"
    firing = [{"labels": f'{{alertname="Streamica{CASES[troubled][2]}"}}', "value": 1}] if troubled else []
    question = {"expr": 'sum by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "30m"}
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [question | {"exp_samples": firing}],
    }


def test_the_configuration_and_rules_are_valid(promtool):
    promtool("check", "config", FOLDER / "prometheus.yml")


def test_each_trouble_raises_its_alert_alone_and_calm_raises_none(promtool, tmp_path):
    rules = FOLDER / "alerts.yml"
    assert set(re.findall(r"alert: Streamica(\w+)", rules.read_text())) == {c[2] for c in CASES.values()}
    tests = {"rule_files": [str(rules)], "tests": [scenario(), *map(scenario, CASES)]}
    (tmp_path / "tests.yml").write_text(json.dumps(tests))
    promtool("test", "rules", tmp_path / "tests.yml")
