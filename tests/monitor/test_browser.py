"""The report as its reader uses it: on a phone and on a desktop, light and dark."""

import json
import os
import re
import shlex
import shutil

import numpy as np
import pytest
import slow
from scripted import MARKUP, menu, scripted

import hmodrl

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
CLOSING = "</script><b>y</b>"
CUT_OFF = """[...document.querySelectorAll("td, th, button, select, output, pre, .value, .why, .column")].filter(x => {
    const box = x.getBoundingClientRect(), overflows = !x.matches("select") && x.scrollWidth > x.clientWidth + 1;
    return box.width && (box.right > innerWidth || box.left < 0 || overflows);
}).map(x => x.outerHTML)"""
CONTRAST = """(nodes) => nodes.map((node) => {
    const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true}), grounds = [];
    let opacity = 1;
    for (let x = node; x; x = x.parentElement) {
        grounds.unshift(getComputedStyle(x).backgroundColor);
        opacity *= getComputedStyle(x).opacity;
    }
    function light(colours, alpha) {
        pen.globalAlpha = alpha;
        colours.forEach((colour) => { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); });
        const linear = [...pen.getImageData(0, 0, 1, 1).data].map((x) => ((x / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
    }
    return light(grounds, 1) / light([getComputedStyle(node).color], opacity);
})"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture(params=[(390, "dark"), (1280, "light")], ids=str)
def visit(browser, request):
    """Opens a report. Afterwards nothing may be cut off, no name have become markup, and no request have been made."""
    width, scheme = request.param
    page, errors, requests = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme), [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda sent: requests.append(sent.url))

    def visit(report):
        page.goto(report.as_uri())
        return page

    visit.is_dark = scheme == "dark"
    yield visit
    page.evaluate("document.querySelectorAll('details').forEach((x) => (x.open = true))")
    assert page.evaluate(CUT_OFF) == [] and page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("b").count() == 0 and errors == []
    assert {url for url in requests if not url.startswith("data:")} == {page.url}
    page.close()


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """The second run's curve ends below the parameters that it kept."""
    folder = tmp_path_factory.mktemp("two")
    scripted(folder / "<b>a", MARKUP, name=MARKUP)
    other = scripted(folder / "other", CLOSING)
    for file, changes in (
        ("curves.json", {"curves": {"eval/return": [[1, 6], [2, -3]]}}),
        ("summary.json", {"kept_step": 1}),
    ):
        (other / file).write_text(
            json.dumps({"format": 2} | json.loads((other / "summary.json").read_text()) | changes)
        )
    return hmodrl.report(folder, trust=True)


@pytest.fixture(scope="module", params=slow.after(1, [3, 2, 6]))
def front(tmp_path_factory, request):
    return hmodrl.report(menu(tmp_path_factory.mktemp("it's a menu"), request.param), trust=True)


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    task = "task={sequence:[coffee,office],never:[plant]}"
    keys = ["steps=12000", "trainer.replay_ratio=0.01", "env.max_steps=30", "eval.episodes=1", "log_points=0", task]
    return hmodrl.report(
        hmodrl.train(hmodrl.experiment("tasks", *keys), tmp_path_factory.mktemp("office"), progress_bar=False).folder
    )


def seek(page, step):
    (player := page.locator(".player:visible")).locator("input").fill(str(step))
    return player


def test_the_slider_moves_the_picture_and_the_bars(visit, two_runs):
    page = visit(two_runs)

    def shown(step):
        player = seek(page, step)
        widths = player.locator(".bar").evaluate_all("bars => bars.map(bar => bar.style.width)")
        texts = [player.locator(part).inner_text() for part in (".winner .name", ".why")]
        return player.locator(".frame").get_attribute("src"), widths[1], *texts

    page.select_option("#chosen", label=f"<b>a · {MARKUP} · seed 0 · return 6")
    before, after = shown(0), shown(2)
    assert before[0] != after[0]
    assert (before[1:3], after[1:3]) == (("50%", "eager"), ("87.5%", MARKUP))
    assert f"{MARKUP} fires, with its accumulator at 0.88 over a threshold of 0.8" in after[3]
    assert page.locator(".chosen:visible").all_inner_texts() == ["7"]
    page.locator(".timeline:visible svg").first.click(position={"x": 2, "y": 5})
    assert page.locator(".player:visible input").input_value() == "0"
    page.select_option("#chosen", index=1)
    assert shown(5)[2] == CLOSING


def test_the_end_shows_the_last_picture_and_the_whole_return(visit, two_runs):
    page = visit(two_runs)
    before = seek(page, 5).locator(".frame").get_attribute("src")
    assert seek(page, 6).locator(".frame").get_attribute("src") != before
    assert page.locator(".controls output:visible").inner_text() == "step 6\nreturn 6"


def test_after_back_the_controls_agree_with_what_is_shown(visit, two_runs):
    page = visit(two_runs)
    page.select_option("#chosen", index=1)
    seek(page, 4)
    page.goto("about:blank")
    page.go_back()
    assert page.locator("article").nth(page.evaluate("chosen.selectedIndex")).is_visible()
    step = page.locator(".player:visible input").input_value()
    assert page.locator(".controls output:visible").inner_text().startswith(f"step {step}\n")


def test_the_next_button_stays_under_the_pointer(visit, two_runs):
    page, steps = visit(two_runs), []
    (button := page.locator(".on:visible")).scroll_into_view_if_needed()
    box = button.bounding_box()
    for _ in range(4):
        page.mouse.click(box["x"] + 5, box["y"] + 5)
        steps.append((page.locator(".player:visible input").input_value(), button.bounding_box()))
    assert steps == [(step, box) for step in "2356"]


def test_text_has_contrast_and_follows_the_theme(visit, two_runs):
    ratios = np.array(
        visit(two_runs).locator(":is(.name, .value:not(.chosen), .state, .note, .why):visible").evaluate_all(CONTRAST)
    )
    assert len(ratios) > 20 and (1 / ratios if visit.is_dark else ratios).min() >= 4.5


def test_the_table_says_why_it_differs_from_the_curves(visit, two_runs):
    page = visit(two_runs)
    assert [page.locator(cell).all_inner_texts() for cell in (".iqm", ".last")] == [["6", "6"], ["", "−3"]]
    assert page.locator("main > section [id=kept]").count() == 1


def test_the_sliders_give_pythons_answer_and_commands_that_run_it(visit, front, cli):
    page, rng, mixed = visit(front), np.random.default_rng(0), 0
    names = hmodrl.load(front.parent, trust=True).spaces.reward_names
    assert set(names) <= set(page.locator(".fronts text").all_text_contents())
    assert page.locator(".findings").count() == 0
    for floors in ([0, 0], [0, 30], [0, 85], [40, 40], [95, 95]):
        weights = rng.integers(1, 30, len(names)) / 100
        for kind, values in (("weight", [1, *weights[1:]]), ("floor", floors)):
            for index, value in enumerate(values):
                page.locator(f".{kind}").nth(index).fill(str(value))
        if floors == [95, 95]:
            assert "No policy" in page.locator(".answer").inner_text() and not page.locator(".answers").count()
            continue
        first, second = page.locator(".python").inner_text().split("\n")
        exec(first, scope := {"hmodrl": hmodrl})
        expected = eval(second, scope)
        shown = [
            re.findall(r"-?[\d.]+", text.replace("−", "-")) for text in page.locator(".expected").all_inner_texts()
        ]
        assert (
            pytest.approx(np.array([expected.mean, expected.low, expected.high]), rel=2e-3, abs=1e-3)
            == np.array(shown, float).T
        )
        mixed, command = mixed + (len(expected.policies) > 1), page.locator(".command").inner_text()
    assert mixed
    status, out, _ = cli(*shlex.split(command)[1:], "--json")
    assert (status, json.loads(out)["expected"]["policies"]) == (0, expected.policies)


def test_a_point_can_be_picked_and_watched(visit, front):
    page = visit(front)
    page.locator('[id="point-1"] use').first.dispatch_event("click")
    exec(page.locator(".python").inner_text(), scope := {"hmodrl": hmodrl})
    dish = f"dish{scope['agent'].predict(0)[0]}"
    page.locator(".watch button").click()
    assert dish in page.locator(".answer").inner_text() and page.locator(".winner:visible .name").inner_text() == dish
    assert set(page.locator(".played").evaluate_all("marks => marks.map((mark) => mark.id)")) == {"point-1"}


def test_the_typical_the_best_and_the_worst_episode_can_be_chosen(visit, front):
    page, found = visit(front), []
    for index in range(3):
        page.select_option(".episode", index=index)
        found.append(float(seek(page, 1).locator("output").inner_text().split()[-1]))
    scored = hmodrl.trace(front.parent, trust=True).reward.sum(1)
    assert found == pytest.approx([np.median(scored), scored.max(), scored.min()], rel=1e-3)


def test_the_plan_is_drawn_with_its_costs_and_the_task_left(visit, office):
    page = visit(office)
    player = seek(page, 0)
    legs = [re.fullmatch(r"(.*): (\d+) steps", text).groups() for text in player.locator(".legs li").all_inner_texts()]
    assert [name.split()[0] for name, _ in legs] == ["coffee", "office"]
    assert sum(int(cost) for _, cost in legs) == 15  # the shortest way
    assert player.locator("text.subgoal").text_content() == legs[0][0]
    assert {"mail", "office", "coffee 1", "coffee 2"} <= set(player.locator(".plan text").all_text_contents())
    assert f"heads for {legs[0][0]} ({legs[0][1]} steps)" in player.locator(".why").first.inner_text()
    assert player.locator(".layer").first.locator(".value:visible").count() == 0
    assert seek(page, int(legs[0][1])).locator(".task").inner_text().startswith("Left to do: office")
    assert seek(page, 15).locator(".task").inner_text() == "The task is done."
