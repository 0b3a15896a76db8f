import html
import json
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import toys
from matplotlib.figure import Figure
from scripted import MARKUP, menu, module, scripted

import hmodrl
from hmodrl.monitor.front import draw_front
from hmodrl.monitor.report.charts import by_stage
from hmodrl.monitor.report.compare import estimate


def text_of(report):
    page = re.sub(r"<(script|style).*?</\1>", "", report.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def edit(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


def test_the_interquartile_mean_ignores_the_outer_quarters():
    iqm, low, high = estimate(np.array([-1000.0, 1, 2, 3, 4, 5, 6, 1000]))
    assert low < iqm == 3.5 < high


def test_the_interval_is_that_of_the_exact_bootstrap():
    """Of four scores, two of them 1, a resample's IQM is 0 or 1 with the probability 5/16 each."""
    assert estimate(np.array([0.0, 0, 1, 1])) == (0.5, 0, 1)
    scores = np.random.default_rng(1).standard_normal(400)
    _, low, high = estimate(scores)
    assert high - low == pytest.approx(2 * 1.96 * 1.09 * scores.std() / 20, rel=0.2)  # 1.09: the IQM's inefficiency


def test_runs_that_differ_only_in_seed_are_one_group(tmp_path):
    for seed, steps in ((0, 6), (1, 6), (0, 9)):
        scripted(tmp_path / f"{seed}_{steps}", seed=seed, env={"max_steps": steps})
    edit(tmp_path / "1_6/summary.json", lambda summary: summary["eval"].update(return_mean=2))
    text = text_of(hmodrl.report(tmp_path, trust=True))
    assert "run env.max_steps=6 2 4 2 to 6 run env.max_steps=9 1 9" in text
    assert "Settings that differ Key run env.max_steps=6 run env.max_steps=9 env.max_steps 6 9 Every run" in text
    assert "The runs' returns" in text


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
    assert "The runs' fronts, discounted" in text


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


def test_a_return_far_below_the_optimum_is_pointed_out(tmp_path):
    run = scripted(tmp_path)
    for optimum, is_flagged in ((7, False), (18, True)):
        edit(run / "summary.json", lambda summary, x=optimum: summary["eval"].update(optimum=x))
        assert ("far below the optimum" in text_of(hmodrl.report(run, trust=True))) == is_flagged


def test_a_plain_reward_is_never_said_to_be_reached_and_objectives_are_in_words(tmp_path, maze_run):
    toys.train(tmp_path / "plain", toys.OneState, steps=400, log_points=10)
    plain, maze = (
        text_of(hmodrl.report(tmp_path / "plain", trust=True)),
        text_of(hmodrl.report(maze_run.folder, output=tmp_path / "maze.html")),
    )
    assert "main: loss" in plain and "objective reached" not in plain and "learns to earn the reward" in plain
    assert "places: objective reached" in maze and "learns to reach cell" in maze
    assert "gains by how sure the module is of its choice" in maze


def test_no_line_joins_two_stages():
    pieces = by_stage(np.array([10, 20, 30, 40, 50]), SimpleNamespace(stage_ends=[20, 50]))
    assert [piece.tolist() for piece in pieces] == [[0, 1], [2, 3, 4]]


def test_no_two_labels_of_a_front_overlap():
    points = np.random.default_rng(0).normal(size=(60, 2)) ** 3
    axes = (figure := Figure((5, 4), layout="constrained")).subplots()
    draw_front(axes, points, ["$a", "b$"], (0, 1), [str(index) for index in range(60)])
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in axes.texts]
    assert len(boxes) > 15 and all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("$a", "b$")


def test_every_policy_of_a_run_with_a_limit_is_played(tmp_path):
    agent = hmodrl.load(menu(tmp_path / "menu", 2), trust=True)
    agent.set_preference([1, 0], at_least={1: 7})
    edit((run := agent.save(tmp_path / "limited")) / "summary.json", lambda summary: summary.pop("points"))
    text = text_of(hmodrl.report(run, trust=True))
    assert "cannot be played" not in text and all(f"The policy dish{index}" in text for index in range(3))
