import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from streamica.offline.jobs import Job, run_job


@pytest.fixture(scope="module")
def browser(require):
    chromium = shutil.which("chromium")
    require(chromium, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def report(browser, tmp_path):
    """Opens a job's report, which may fetch nothing and complain of nothing."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request.url))

    def report(path, **options):
        run_job(Job(path, tmp_path / "out.csv", report=tmp_path / "report.html", **options))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield report
    assert not trouble


def heights(page, selector):
    return np.array(page.eval_on_selector_all(selector, "paths => paths.map(path => path.getBBox().height)"))


def test_an_eeg_report_shows_each_component_and_the_blinks_gone(data, report):
    page = report(data / "eeg/eeglab_data.set", cleans=True)
    assert page.locator(".component .map image").count() == 32
    assert (heights(page, ".component .trace path") > 50).sum() == 32
    assert (heights(page, ".component .spectrum path") > 50).sum() == 32
    assert "eye" in page.locator(".component.removed").first.inner_text()
    assert heights(page, ".after path")[0] < 0.7 * heights(page, ".before path")[0]


def test_names_stay_text_and_holes_draw_no_errors(tmp_path, report):
    names = ["<script>console.log(1)</script>", "=1+1", "a'><img src=x>"]
    samples = np.random.default_rng(0).laplace(size=(3000, 3))
    samples[::97, 0], samples[1500, 1] = np.nan, np.inf
    np.savetxt(tmp_path / "<i>.csv", samples, delimiter=",", header=",".join(names), comments="")
    page = report(tmp_path / "<i>.csv", sample_rate=100)
    assert page.locator("script, img").count() == 0
    assert page.inner_text("h1") == "<i>.csv"
    assert page.locator(".component").first.locator(".name").all_text_contents() == names
