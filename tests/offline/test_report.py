import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from streamica import simulate
from streamica.offline import rhythm
from streamica.offline.jobs import Job, run_job
from streamica.settings import Settings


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
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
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


@pytest.fixture
def eeg():
    names, samples, _ = simulate.eeg(16, 128, 60, np.random.default_rng(0))
    table = pd.DataFrame(samples, columns=names)
    table.insert(0, "time", np.arange(len(table)) / 128)
    return table


def marks(page):
    """For each row of the timeline, where its marks begin and end, in thousandths of the recording."""
    ends = "mark => [mark.x.baseVal.value, mark.x.baseVal.value + mark.width.baseVal.value]"
    return page.eval_on_selector_all(".timeline", f"rows => rows.map(row => [...row.children].map({ends}))")


def test_a_gap_comes_first(data, report):
    page = report(data / "formats/clock_resets.xdf")
    assert page.locator("h2").first.inner_text() == "Faults"
    assert page.inner_text(".faults p") == "Gaps: no samples for 274 s at 129 s."


@pytest.mark.parametrize("is_saved", [False, True])
def test_faults_are_grouped_and_placed_whether_the_model_is_learnt_or_given(eeg, tmp_path, report, is_saved):
    eeg.to_csv(tmp_path / "eeg.csv", index=False)
    model = tmp_path / "eeg.model" if is_saved else None
    if is_saved:
        run_job(Job(tmp_path / "eeg.csv", tmp_path / "out.npy", save_model=model))
    dead, holed, spiked = eeg.columns[[5, 8, 12]]
    eeg.loc[30 * 128 :, dead] = 0.0
    eeg.loc[50::100, holed] = np.nan
    eeg.loc[20::200, spiked] += 1e4
    eeg.drop(range(6 * 128, 12 * 128)).to_csv(tmp_path / "eeg.csv", index=False)
    page = report(tmp_path / "eeg.csv", model=model)
    gaps, deaths, holes, spikes = page.locator(".faults p").all_inner_texts()
    assert gaps == "Gaps: no samples for 6 s at 6 s."
    assert deaths.startswith(f"Dead channels: {dead} (flat, 30 to 60 s")
    assert ("The model uses" in deaths) == is_saved
    assert holes == f"Missing values: 70 in {holed}."
    assert spikes.startswith("Spikes: 35 ")
    assert marks(page)[:2] == [[[100, 200]], [[500, 1000]]]
    assert page.locator(".unused").count() == (not is_saved)
    # Neither blank, nor solid: the alpha rhythm still stands out.
    peaks = [float(text.split()[-2]) for text in page.locator("small:has-text('peak')").all_inner_texts()]
    assert any(8 < hz < 13 for hz in peaks)


def test_an_option_on_the_page_removes_one_more_and_separate_claims_nothing(eeg, tmp_path, report):
    eeg.to_csv(tmp_path / "eeg.csv", index=False)
    page = report(tmp_path / "eeg.csv")
    kept = page.locator(".component:has-text('To remove it')").first
    name, (flag, value) = kept.locator("h3").inner_text(), shlex.split(kept.locator("code").inner_text())
    assert (flag, value) == ("--remove", f"eye,{name[2:]}")
    assert "removes it by default" in page.locator(".component:has(.tag:text('eye'))").first.inner_text()
    for cleans in (False, True):
        page = report(tmp_path / "eeg.csv", cleans=cleans, settings=Settings(remove=value.split(",")))
        assert ("removed" in page.inner_text("body").lower()) == cleans
        reasons = page.locator(".why").all_inner_texts()
        assert "You named it, so it goes whole. Of its power, 0.0\xa0% stays." in reasons
        assert any("blinks" in reason for reason in reasons)


def test_spectra_outlast_holes_in_every_channel(eeg, tmp_path, report):
    eeg.to_csv(tmp_path / "eeg.csv", index=False)
    run_job(Job(tmp_path / "eeg.csv", tmp_path / "out.npy", save_model=tmp_path / "eeg.model"))
    eeg.iloc[:, 1:] = eeg.iloc[:, 1:].mask(np.random.default_rng(0).random((len(eeg), 16)) < 0.1)
    eeg.to_csv(tmp_path / "eeg.csv", index=False)
    assert heights(report(tmp_path / "eeg.csv", model=tmp_path / "eeg.model"), ".spectrum path").min() > 150


def test_traces_are_drawn_without_drift_and_hum(eeg, tmp_path, report):
    def scales():
        eeg.to_csv(tmp_path / "eeg.csv", index=False)
        texts = report(tmp_path / "eeg.csv").locator(".stack").first.locator("small").all_inner_texts()
        return np.median([float(text[1:]) for text in texts])

    plain, times = scales(), eeg["time"].to_numpy()[:, None]
    eeg.iloc[:, 1:] += np.linspace(1, 2, 16) * (1000 * np.sin(2 * np.pi * 50 * times) + 100 * times)
    assert scales() < 2 * plain


@pytest.mark.parametrize(("name", "foetus"), [("daisy_foetal.dat", 134), ("a04.csv", 129)])
def test_a_foetus_is_told_from_its_mother(data, report, name, foetus):
    rates = [int(text.split()[0]) for text in report(data / "ecg" / name).locator(".rate").all_inner_texts()]
    assert min(rates) == pytest.approx(80, abs=4)
    assert max(rates) == pytest.approx(foetus, abs=4)


def test_a_tone_has_its_period_and_noise_has_none():
    rng = np.random.default_rng(0)
    assert rhythm.period(np.sin(np.arange(2500) * 2 * np.pi / 37.3)) == pytest.approx(37.3, abs=0.1)
    noises = [*rng.laplace(size=(20, 2500)), *rng.normal(size=(20, 2500)).cumsum(axis=1)]
    assert np.isnan([rhythm.period(noise) for noise in noises]).all()
