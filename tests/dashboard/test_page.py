"""The page in real Chromium, /metrics, /health and `streamica status`, on a real daemon."""

import json
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from benchmarks._daemon import Daemon, wait_until
from streamica import Producer, load_model, simulate
from streamica.cli import main
from streamica.daemon.config import load_config
from streamica.daemon.supervisor import running
from streamica.net.subscriber import fetch_status

OWN_URL = re.compile(r"http://127\.0\.0\.1:")
RATE = 200
STEP = 20
EEG = "<img src=x onerror=alert(1)>"
SENSORS = '[bold]"pumps"\\'
KILLED = """import os, sys, numpy, streamica
producer = streamica.Producer(sys.argv[1], 3, 100, name="killed")
producer.send(numpy.random.default_rng(0).laplace(size=(2000, 3)) * [1, 1, 0])
producer.flush()
os._exit(1)
"""


@pytest.fixture(scope="module")
def daemon():
    """A real daemon's endpoints, with two streams whose names would be markup anywhere, and a killed one."""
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
        subprocess.run([sys.executable, "-c", KILLED, endpoints["listen"]])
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
def page(browser):
    """Fails if the page logs an error, opens a dialog or asks another host for anything."""
    troubles = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: troubles.append(dialog.message))
        page.on("console", lambda line: line.type == "error" and troubles.append(line.text))
        page.on("request", lambda asked: OWN_URL.match(asked.url) or troubles.append(asked.url))
        yield page
    assert [trouble for trouble in troubles if not re.search("net::ERR|status of 40[19]", str(trouble))] == []


@contextmanager
def streaming(daemon, name, channels, samples, **settings):
    """A stream that repeats `samples`, which may be changed meanwhile, at ten times its rate."""
    stop = threading.Event()
    producer = Producer(daemon["listen"], channels, RATE, name=name, **settings)
    with producer, ThreadPoolExecutor(1) as thread:

        def flow():
            while not stop.wait(0.02):
                producer.send(samples[producer.position % len(samples) :][: RATE // 5])

        flowing = thread.submit(flow)
        try:
            yield producer
        finally:
            stop.set()
            flowing.result()


def noise(channels):
    return np.random.default_rng(0).laplace(size=(4000, channels))


def status_of(daemon, name):
    return fetch_status(daemon["publish"], timeout=60)["streams"][name]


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

    # Importing SciPy for the maps took so long on a busy machine that the process was killed as hung.
    (server,) = [child for child in psutil.Process().children() if "dashboard" in child.cmdline()]
    assert not [library.path for library in server.memory_maps() if "/scipy/" in library.path]


def test_pagers_go_both_ways(page, daemon):
    with streaming(daemon, "wide", 45, np.zeros((400, 45))):
        page.goto(daemon["page"] + "#wide")
        for button, first, label in [
            ("Previous", "ch31", "3 of 3"),
            ("Previous", "ch16", "2 of 3"),
            ("Next", "ch31", "3 of 3"),
        ]:
            page.locator("#input").get_by_label(f"{button} channels").click()
            expect(page.locator("#input ol li").first).to_contain_text(first)
            expect(page.locator("#cleaned nav")).to_contain_text(label)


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
    expect(page.locator("#stream option")).to_contain_text(["<img src=x", SENSORS])
    page.select_option("#stream", SENSORS)
    expect(page.locator("#input ol li")).to_have_text(["<script>", "=1+1", "&amp;"])
    expect(page.locator("#components li").first.locator(".weights small")).to_have_text(
        ["<script>", "=1+1", "&amp;"]
    )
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


def test_a_component_is_looked_at_removed_and_restored(page, daemon):
    samples = noise(3)
    samples[:, 0] = 30 * np.sin(2 * np.pi * 40 / RATE * np.arange(len(samples)))
    with streaming(daemon, "tone", ["Hum", "b", "c"], samples @ [[1, 0.01, 0.01], [0, 1, 0.3], [0, 0.3, 1]]):
        page.goto(daemon["page"] + "#tone")
        page.locator("#components button[title='Strongest at Hum']").first.click()
        expect(page.locator("#detail h2")).to_contain_text("no artefact label")
        id_ = int(page.inner_text("#detail h2").split()[1])
        expect(page.locator("#pattern small")).to_have_text(["Hum", "b", "c"])
        wait_for_ink(page, "#trace", [127, 176, 255])
        wait_for_ink(page, "#spectrum", [127, 176, 255])
        view = json.loads(fetch(daemon, f"api/component?stream=tone&id={id_}"))
        assert view["frequencies"][np.argmax(view["power_db"])] == pytest.approx(40)
        for press, removed in [("Remove", [id_]), ("Restore", [])]:
            page.locator("#detail").get_by_role("button", name=press, exact=True).click()
            wait_until(lambda removed=removed: status_of(daemon, "tone")["removed"] == removed, press)
        expect(page.locator("#detail p")).to_contain_text("Kept")


def test_classes_bad_channels_freeze_and_save(page, daemon, tmp_path):
    names, eeg, _ = simulate.eeg(8, RATE, 60, np.random.default_rng(1))
    with streaming(daemon, "acts", names, eeg):
        page.goto(daemon["page"] + "#acts")
        for name, on in [("eye", "true"), ("channel noise", "true"), ("channel noise", "false")]:
            switch = page.locator("#actions").get_by_role("button", name=name)
            switch.click()
            expect(switch).to_have_attribute("aria-pressed", on)
        page.locator("#input ol").get_by_text(names[2]).click()
        page.get_by_text("Mark bad", exact=True).click()
        expect(page.locator("#channels")).to_contain_text(f"{names[2]} is marked bad")
        page.keyboard.press("Escape")
        page.locator("#components li", has_text="eye").first.click()
        expect(page.locator("#pattern canvas")).to_be_visible()
        expect(page.locator("#act")).to_have_text("Restore, and stop removing eye")
        page.keyboard.press("Escape")
        expect(page.locator("#events")).to_contain_text(re.compile(r"now removing IC \d+ \(eye\)"))
        page.click("#freeze")
        expect(page.locator("#model")).to_contain_text("frozen")
        status = wait_until(lambda: (found := status_of(daemon, "acts"))["frozen"] and found, "the status")
        assert (status["remove"], status["bads"]) == (["eye"], [names[2]])
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(tmp_path / "saved")
        assert download.value.suggested_filename == "acts.model" and load_model(tmp_path / "saved")
        page.get_by_text("Unfreeze model").click()
        wait_until(lambda: not status_of(daemon, "acts")["frozen"], "learning")


def test_another_sites_page_cannot_act(browser, daemon):
    with browser.new_context() as context:
        other, url = context.new_page(), daemon["page"].replace("127.0.0.1", "localhost")
        context.route(url, lambda route: route.fulfill(body="another origin", content_type="text/html"))
        other.goto(url)
        other.evaluate(
            """([url, body]) => Promise.allSettled([
                fetch(url, {method: "POST", body, mode: "no-cors"}),
                fetch(url, {method: "POST", body, headers: {"Content-Type": "application/json"}}),
            ])""",
            [daemon["page"] + "api/command", json.dumps({"stream": EEG, "kind": "keep"})],
        )
    assert json.loads(fetch(daemon, "api/overview"))["stream"]["remove"] == [0]
    assert status_of(daemon, EEG)["remove"] == [0]


def test_the_page_stays_with_its_stream_when_that_ends_and_returns(page, daemon):
    names = page.locator("#input ol li")
    with streaming(daemon, "ward2", ["a", "b"], noise(2)):
        page.goto(daemon["page"] + "#ward2")
        expect(names).to_have_text(["a", "b"])
    expect(page.locator("#notice")).to_contain_text("ward2 has ended")
    expect(page.locator("#stream option:checked")).to_have_text("ward2 (ended)")
    expect(page.locator("#freeze")).to_be_disabled()
    assert names.all_inner_texts() == ["a", "b"] and page.url.endswith("#ward2")
    with streaming(daemon, "ward2", ["c", "d"], noise(2)):
        expect(names).to_have_text(["c", "d"])
        expect(page.locator("#notice")).not_to_contain_text("ward2")


def test_the_address_alone_says_which_stream_is_shown(page, daemon):
    names = page.locator("#input ol li")
    page.goto(daemon["page"] + "#50%")
    expect(page.locator("#notice")).to_contain_text("There is no stream called 50%")
    assert not names.count()
    with streaming(daemon, "50%", ["half", "other"], noise(2)):
        expect(names).to_have_text(["half", "other"])
        page.select_option("#stream", SENSORS)
        expect(names).to_have_count(3)
        page.click("#pause")
        page.go_back()
        expect(names).to_have_text(["half", "other"])
        page.click("#pause")
        page.goto(daemon["page"] + "#nobody")  # as a pasted link, it does not load the page again
        expect(page.locator("#stream option:checked")).to_have_text("nobody (not found)")
        assert not page.locator("main canvas, main li:not(#actions li)").count()


def test_a_step_is_drawn_as_a_step_with_its_marker(page, daemon):
    samples = np.repeat([[5.0, 1], [9, 1]], 1000, axis=0)
    with streaming(daemon, "step", ["level", "flat"], samples) as producer:
        page.goto(daemon["page"] + "#step")
        for index in range(1000, 400_000, 2000):
            producer.mark("<b>up</b>", index)
        heights = page.wait_for_function(
            """() => {
                const canvas = document.querySelector("#input canvas");
                const marker = document.querySelector("#input .markers li");
                if (!(Math.abs(parseFloat(marker?.style.left) - 50) < 20)) return false;
                const x = marker.getBoundingClientRect().x - canvas.getBoundingClientRect().x;
                const heights = [-60, -5, 5, 60].map((shift) => {
                    const column = canvas.getContext("2d").getImageData(x + shift, 0, 1, canvas.height).data;
                    return column.findIndex((red, i) => i % 4 === 0 && red > 100) / 4;
                });
                return Math.min(...heights) > 0 && heights;
            }"""
        ).json_value()
        expect(page.locator("#input .markers li").first).to_have_text("<b>up</b>")
    assert heights[0] == heights[1] > heights[2] + 50 and heights[2] == heights[3] > 0


def test_a_dead_channel_is_marked_for_as_long_as_it_is_dead(page, daemon):
    samples = noise(3) * [1, 0, 1]
    with streaming(daemon, "dead", ["a", "b", "c"], samples):
        page.goto(daemon["page"] + "#dead")
        expect(page.locator("#channels")).to_contain_text("b is flat")
        page.reload()
        expect(page.locator("#input ol li.warning")).to_have_text("⚠ b")
        samples[:] = noise(3)
        expect(page.locator("#channels")).to_contain_text("3 of 3")
        expect(page.locator("#input ol li.warning")).to_have_count(0)


def test_nothing_is_cut_off_on_a_phone_and_long_names_differ(page, daemon):
    names = [
        f"Building_A_{side}_wing_vibration_sensor_{n}_velocity" for side in ("east", "west") for n in "12"
    ]
    page.set_viewport_size({"width": 390, "height": 800})
    with streaming(daemon, "plant", names, np.random.default_rng(0).normal(size=(40_000, 4)), window_s=10):
        page.goto(daemon["page"] + "#plant")
        expect(page.locator("#model")).to_contain_text("Undetermined")
        expect(page.locator("#input ol li")).to_have_text(
            ["Building…east…1…", "Building…east…2…", "Building…west…1…", "Building…west…2…"]
        )
        page.locator("#components li").first.click()
        expect(page.locator("#pattern small")).to_have_count(4)
        clipped = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.outerHTML)"
        assert page.locator("html, dialog, dd, h2, button").evaluate_all(clipped) == []


def test_a_killed_producer_is_named_and_dimmed(page, daemon):
    page.goto(daemon["page"] + "#killed")
    expect(page.locator("#stream option:checked")).to_have_text("killed (no signal)")
    expect(page.locator("#notice")).to_contain_text("no samples from killed")
    expect(page.locator("#model")).to_contain_text("No signal")
    expect(page.locator("#input .chart")).to_have_css("opacity", "0.35")


def test_a_replay_behind_a_token_starts_and_finishes_with_nothing_red(page, tmp_path):
    np.save(tmp_path / "short.npy", noise(3))
    (tmp_path / "token").write_text(token := "0123456789abcdef")
    flags = ["--input", tmp_path / "short.npy", "--sample-rate", 100, "--speed", 40, "--wait-for-subscriber"]
    with Daemon(*flags, "--http", "127.0.0.1:0", "--token-file", tmp_path / "token", listen=False) as replay:
        replay.start()
        url = wait_until(lambda: re.search(r"page (http://[\d.:]+/)", replay.log), "the page")[1]
        page.goto(f"{url}?token=x{token}")
        expect(page.locator("body")).to_contain_text("That token is wrong")
        page.add_init_script(
            """window.red = new Set();
            const look = () => document.querySelectorAll(".fault").forEach((one) => red.add(one.textContent));
            new MutationObserver(look).observe(document, {subtree: true, childList: true});"""
        )
        page.goto(f"{url}index.html?token={token}")
        assert replay.process.wait(300) == 0 and page.url.startswith(url) and token not in page.url
    page.wait_for_event("requestfailed")
    expect(page.locator("#notice")).to_have_text("The replay has finished.")
    assert page.evaluate("[...red]") == []


def test_metrics_are_valid_and_hold_all_that_the_alerts_read(daemon, require):
    require(shutil.which("promtool"), "needs promtool")
    wait_until(lambda: fetch(daemon, "metrics").count("streamica_model_version{") == 3, "models")
    text = fetch(daemon, "metrics")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert {s.labels["stream"]: s.value for s in samples if s.name == "streamica_channels"} == {
        EEG: 22,
        SENSORS: 3,
        "killed": 3,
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
