import html
import json
import os
import re
import shutil
import sys

import numpy as np
import pytest
import toys
from scripted import MARKUP, module, scripted

import hmodrl
from hmodrl.monitor.report.compare import estimate, undominated

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


def text_of(report):
    page = re.sub(r"<(script|style).*?</\1>", "", report.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def edit(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


def test_in_a_browser_the_slider_moves_frame_and_bars_and_names_stay_text(browser, tmp_path):
    closing = "</script><b>y</b>"
    scripted(tmp_path / "runs" / "<b>a", MARKUP, name=MARKUP)
    scripted(tmp_path / "runs" / "other", closing)
    report = hmodrl.report(tmp_path / "runs", trust=True)
    page, errors, requests = browser.new_page(), [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())

    def shown(step):
        player = page.locator(".player:visible")
        player.locator("input").fill(str(step))
        widths = player.locator(".bar").evaluate_all("bars => bars.map(bar => bar.style.width)")
        texts = [player.locator(part).inner_text() for part in (".winner .name", ".why")]
        return player.locator(".frame").get_attribute("src"), widths[1], *texts

    page.select_option("#chosen", label=f"<b>a · {MARKUP} · seed 0 · return 6")
    before, after = shown(0), shown(2)
    assert before[0] != after[0]
    assert (before[1:3], after[1:3]) == (("50%", "eager"), ("87.5%", MARKUP))
    assert f"{MARKUP} fires, with its accumulator at 0.88" in after[3]
    assert page.locator(".chosen:visible").all_inner_texts() == ["7"]
    page.locator(".player:visible .on").click()
    assert page.locator(".player:visible input").input_value() == "3"
    page.locator(".timeline:visible svg").first.click(position={"x": 2, "y": 5})
    assert page.locator(".player:visible input").input_value() == "0"
    page.select_option("#chosen", index=1)
    assert shown(5)[2] == closing
    assert page.locator("b").count() == 0
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]


def test_the_interquartile_mean_ignores_the_outer_quarters():
    iqm, low, high = estimate(np.array([-1000.0, 1, 2, 3, 4, 5, 6, 1000]))
    assert low < iqm == 3.5 < high


def test_the_interval_is_that_of_the_exact_bootstrap():
    """Of four scores, two of them 1, a resample's IQM is 0 or 1 with the probability 5/16 each."""
    assert estimate(np.array([0.0, 0, 1, 1])) == (0.5, 0, 1)
    scores = np.random.default_rng(1).standard_normal(400)
    _, low, high = estimate(scores)
    assert high - low == pytest.approx(2 * 1.96 * 1.09 * scores.std() / 20, rel=0.2)  # 1.09: the IQM's inefficiency


def test_a_point_that_another_matches_and_beats_is_off_the_front():
    assert undominated(np.array([[1, 3], [1, 2], [2, 1], [2, 1], [0, 0]])).tolist() == [True, False, True, True, False]


def test_runs_that_differ_only_in_seed_are_one_group(tmp_path):
    for seed, steps in ((0, 6), (1, 6), (0, 9)):
        scripted(tmp_path / f"{seed}_{steps}", seed=seed, env={"max_steps": steps})
    edit(tmp_path / "1_6/summary.json", lambda summary: summary["eval"].update(return_mean=2))
    text = text_of(hmodrl.report(tmp_path, trust=True))
    assert "run env.max_steps=6 2 4 2 to 6 run env.max_steps=9 1 9" in text
    assert "Settings that differ Key run env.max_steps=6 run env.max_steps=9 env.max_steps 6 9 Every run" in text
    assert "Pareto front of the runs' returns" in text


def test_what_a_search_chose_does_not_split_a_group(tmp_path):
    for seed, threshold in enumerate((0.6, 0.7)):
        run, chosen = scripted(tmp_path / str(seed), seed=seed), {"patient": {"threshold": threshold}}
        edit(
            run / "run.json",
            lambda x, t=threshold: x["config"]["layers"]["main"]["modules"]["patient"].update(threshold=t),
        )
        edit(run / "summary.json", lambda x, c=chosen: x.update(chosen={"layers.main.modules": c}, front=[[1, 2]]))
    text = text_of(hmodrl.report(tmp_path, trust=True))
    assert "None but the seed" in text
    assert "Pareto front of discounted returns" in text


def test_modules_that_never_fire_are_pointed_out_with_the_cause(tmp_path):
    text = text_of(hmodrl.report(scripted(tmp_path), trust=True))
    assert "shut of the layer main never fires in 3 episodes: it is closed at every step" in text
    assert "eager of the layer main never fires in 3 episodes, and acts only when none does" in text
    assert "its accumulator peaks at 0.98 while open, and its lowest threshold is 1.00" in text
    assert "patient of the layer" not in text


def test_modules_that_never_learned_are_pointed_out_with_the_cause(tmp_path):
    modules = {"good": {}, "forgotten": {}, "unpaid": {"objective": {"kind": "reward", "scale": 0}}}
    stages = [{"layer": "main", "modules": ["good", "unpaid"]}]
    toys.train(tmp_path, toys.OneState, layers={"main": {"modules": modules}}, stages=stages, steps=400)
    text = text_of(hmodrl.report(tmp_path, trust=True))
    assert "forgotten of the layer main never learned: its weights are those it started with" in text
    assert "unpaid of the layer main never learned: its objective gave no reward" in text
    assert "good of the layer main never learned" not in text


def test_an_unfinished_run_with_no_pictures_and_no_accumulators_is_played(tmp_path):
    toys.train(tmp_path, toys.Counter, layers={"main": {"modules": {"only": module([1, 0])}}})
    (tmp_path / "summary.json").unlink()
    text = text_of(hmodrl.report(tmp_path, trust=True))
    assert "It is unfinished" in text
    assert "This environment draws no pictures" in text


def test_a_strangers_run_is_reported_without_running_their_code(cli, tmp_path):
    run = scripted(tmp_path / "run")
    (tmp_path / "theirs.py").write_text("open('ran', 'w')")
    edit(run / "run.json", lambda saved: saved["config"]["env"].update(factory="theirs:Env"))
    before = toys.snapshot(tmp_path)
    status, out, err = cli("report", run, "-o", "page.html")
    assert (status, out) == (0, "Report: page.html\n")
    assert "--trust" in err
    assert "theirs" not in sys.modules
    assert "Return over 3 episodes 6" in text_of(tmp_path / "page.html")
    (tmp_path / "page.html").unlink()
    assert toys.snapshot(tmp_path) == before


def test_a_link_out_of_the_run_is_neither_read_nor_written(cli, tmp_path):
    run, secret = scripted(tmp_path / "run"), tmp_path / "secret.json"
    (run / "curves.json").rename(secret)
    before = secret.read_bytes()
    (run / "report.html").symlink_to(secret)
    assert cli("report", run, "--force")[0] == 0
    assert secret.read_bytes() == before
    (run / "curves.json").symlink_to(secret)
    status, _, err = cli("report", run)
    assert status == 1
    assert "curves.json is a link" in err


def test_only_a_runs_own_report_is_replaced_unasked(cli, tmp_path):
    run = scripted(tmp_path / "run")
    assert [cli("report", run)[0], cli("report", run)[0]] == [0, 0]
    (run / "report.html").write_text("mine")
    status, _, err = cli("report", run)
    assert (status, (run / "report.html").read_text()) == (1, "mine")
    assert "--force" in err


def test_a_folder_with_no_run_and_a_damaged_summary_are_named(cli, tmp_path):
    assert "nowhere is not a run's folder" in cli("report", "nowhere")[2]
    edit(scripted(tmp_path / "run") / "summary.json", lambda summary: summary["eval"].update(return_mean=MARKUP))
    assert "summary.json.eval.return_mean" in cli("report", "run")[2]
