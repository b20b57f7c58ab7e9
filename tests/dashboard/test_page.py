"""The page in real Chromium, /metrics, /health and `streamica status`, on a real daemon."""

import json
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from benchmarks._daemon import wait_until
from streamica import Producer, simulate
from streamica.cli import main
from streamica.daemon.config import load_config
from streamica.daemon.supervisor import running

RATE = 200
STEP = 20
EEG = "<img src=x onerror=alert(1)>"
SENSORS = '[bold]"pumps"\\'


@pytest.fixture(scope="module")
def daemon():
    """A real daemon's endpoints, with two streams flowing whose names would be markup anywhere."""
    rng = np.random.default_rng(0)
    names, eeg, _ = simulate.eeg(22, RATE, 90, rng)
    sensors = rng.laplace(size=(len(eeg), 3)) @ simulate.mixing(3, rng) * [1e-9, 1, 1e6]
    any_port, stop = "tcp://127.0.0.1:*", threading.Event()
    config = load_config(listen=any_port, publish=any_port, http="127.0.0.1:0")
    with (
        running(config) as endpoints,
        Producer(endpoints["listen"], names, RATE, name=EEG, remove=[0]) as first,
        Producer(endpoints["listen"], ["<script>", "=1+1", "&amp;"], RATE, name=SENSORS) as second,
        ThreadPoolExecutor(1) as thread,
    ):

        def flow():
            while not stop.wait(STEP / RATE / 3):
                for producer, samples in [(first, eeg), (second, sensors)]:
                    producer.send(samples[producer.position % len(samples) :][:STEP])

        flowing = thread.submit(flow)
        yield endpoints
        stop.set()
        flowing.result()


@pytest.fixture(scope="module")
def browser(require):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "needs chromium on PATH")
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[f"--disable-{name}" for name in quiet]
        )


@pytest.fixture
def page(browser, daemon):
    """Fails if the page logs an error, opens a dialog or asks another host for anything."""
    troubles = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: troubles.append(dialog.message))
        page.on("console", lambda line: line.type == "error" and troubles.append(line.text))
        page.on("request", lambda asked: asked.url.startswith(daemon["page"]) or troubles.append(asked.url))
        yield page
    assert [trouble for trouble in troubles if "INTERNET_DISCONNECTED" not in str(trouble)] == []


def wait_for_ink(page, panel, colour):
    """Until some of the panel's canvas has about this colour."""
    page.wait_for_function(
        """([panel, colour]) => {
            const canvas = document.querySelector(`${panel} canvas`);
            const rgba = canvas?.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data ?? [];
            let count = 0;
            for (let i = 0; i < rgba.length; i += 4)
                count += colour.every((level, j) => Math.abs(rgba[i + j] - level) < 12);
            return count > 200;
        }""",
        arg=[panel, colour],
        polling=200,
    )


def fetch(daemon, path):
    with build_opener(ProxyHandler({})).open(daemon["page"] + path, timeout=60) as answer:
        return answer.read().decode()


def test_the_page_shows_traces_patterns_and_events(page, daemon):
    page.goto(daemon["page"])
    expect(page.locator("#shape")).to_have_text("22 channels at 200 Hz")
    expect(page.locator("#components li")).to_have_count(22)
    expect(page.locator("#components small").first).to_contain_text("scalp patterns")
    expect(page.locator("#components li.removed b")).to_contain_text("IC 0")
    expect(page.locator("#removing")).to_contain_text("1 of 22")
    expect(page.locator("#events li").first).to_be_visible()
    wait_for_ink(page, "#input", [169, 184, 212])
    wait_for_ink(page, "#sources", [127, 176, 255])
    wait_for_ink(page, "#sources", [255, 148, 102])
    wait_for_ink(page, "#cleaned", [79, 224, 184])

    first_page = page.locator("#input li").all_inner_texts()
    page.click("#input button")
    expect(page.locator("#cleaned button")).to_contain_text("2 of 2")
    expect(page.locator("#input li").first).not_to_have_text(first_page[0])
    assert len({*first_page, *page.locator("#input li").all_inner_texts()}) == 22


def test_traces_scroll_until_paused(page, daemon):
    picture = "() => document.querySelector('#input canvas').toDataURL()"
    page.goto(daemon["page"])
    wait_for_ink(page, "#input", [169, 184, 212])
    page.click("#pause")
    paused = page.evaluate(picture)
    page.wait_for_timeout(500)
    assert page.evaluate(picture) == paused
    page.click("#pause")
    wait_until(lambda: page.evaluate(picture) != paused, "scrolling")


def test_names_stay_text(page, daemon):
    page.goto(daemon["page"])
    expect(page.locator("#stream option")).to_have_text([EEG, SENSORS])
    page.select_option("#stream", SENSORS)
    expect(page.locator("#input li")).to_have_text(["<script>", "=1+1", "&amp;"])
    expect(page.locator("#components small").first).to_contain_text("channel patterns")
    assert page.locator("body script, main img, select img").count() == 0
    page.reload()
    expect(page.locator("#shape")).to_have_text("3 channels at 200 Hz")


def test_the_page_says_when_it_has_lost_the_daemon(page, daemon):
    page.goto(daemon["page"])
    expect(page.locator("#shape")).not_to_be_empty()
    page.context.set_offline(True)
    expect(page.locator("#notice")).to_contain_text("No answer from the daemon")
    page.context.set_offline(False)
    expect(page.locator("body")).not_to_have_class("offline")


def test_metrics_are_valid_and_hold_all_that_the_alerts_read(daemon, require):
    require(shutil.which("promtool"), "needs promtool")
    wait_until(lambda: fetch(daemon, "metrics").count("streamica_model_version{") == 2, "models")
    text = fetch(daemon, "metrics")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert {s.labels["stream"]: s.value for s in samples if s.name == "streamica_channels"} == {
        EEG: 22,
        SENSORS: 3,
    }
    rules = (Path(__file__).parents[2] / "services" / "prometheus" / "alerts.yml").read_text()
    assert set(re.findall(r"streamica_\w+", rules)) <= {sample.name for sample in samples}


def test_status_and_health_agree(daemon):
    def status(*flags):
        return CliRunner().invoke(main, ["status", "--connect", daemon["publish"], "--timeout", "60", *flags])

    wait_until(lambda: (result := status()).exit_code == 0 and SENSORS in result.output, "both streams")
    shown = status().output
    assert shown.startswith("healthy") and EEG in shown and "22 × 200 Hz" in shown
    assert json.loads(status("--json").output)["streams"][SENSORS]["channels"] == 3
    wait_until(lambda: 'streamica_stage_up{stage="solver"} 1' in fetch(daemon, "metrics"), "the solver")
    assert json.loads(fetch(daemon, "health"))["healthy"]
