"""The manual's examples run, and its reference is complete."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import toys

import hmodrl
from hmodrl import settings
from hmodrl.run.plan import make_plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def follow(page, cli, edit=str):
    """Do as a page says: save each titled block, and run the others."""
    whole = edit(page.read_text())
    for language, title, text in re.findall(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```", whole, re.S | re.M):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            for line in text.splitlines():
                status, _, errors = cli(*shlex.split(line)[1:])
                assert status == 0, errors


@pytest.fixture
def garden(tmp_path, monkeypatch):
    """Each tutorial has a module of that name."""
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("garden", None)


def test_every_command_of_the_tutorial_runs_with_fewer_updates(cli, garden):
    follow(
        ROOT / "docs/tutorial.md", cli, lambda text: text.replace("gamma=0.9", "gamma=0.9 trainer.replay_ratio=0.02")
    )
    assert toys.weights(Path("runs/garden")).items() < toys.weights(Path("runs/tiring")).items()


@pytest.mark.slow
def test_the_tutorial_does_what_it_says(cli, garden):
    follow(ROOT / "docs/tutorial.md", cli)
    limited = hmodrl.evaluate("runs/garden", {"preference": {"fruit": 1}, "at_least": {"water": 2}}, trust=True)
    swapped = hmodrl.evaluate("runs/swapped", {"preference": {"fruit": 1}}, trust=True)
    errand = hmodrl.evaluate(
        "runs/skills", {"task": {"sequence": ["picked", "watered"], "never": ["stung"]}}, trust=True
    )
    assert min(limited["vector_return_mean"][:2]) > 1.9 and swapped["utility_mean"] > 4 and errand["task_done"] > 0.8
    assert toys.weights(Path("runs/garden")).items() <= toys.weights(Path("runs/tiring")).items()


@pytest.mark.parametrize(("page", "made"), [("plan", "office"), ("data", "kept")])
@pytest.mark.slow
def test_a_page_does_what_it_says(cli, page, made):
    follow(ROOT / f"docs/{page}.md", cli)
    assert Path("runs", made, "summary.json").exists()


def test_the_readmes_example_is_short_and_runs(cli):
    (text,) = re.findall(r"^```python\n(.*?)^```", PAGES[0].read_text(), re.S | re.M)
    exec(text.replace("50_000", "500"), scope := {})
    assert text.count("\n") <= 8 and scope["action"] in (0, 1) and hmodrl.load("runs/pole").steps == 500


def test_the_tutorial_of_the_first_release_still_does_what_it_said(cli, garden, tmp_path):
    follow(ROOT / "tests/fixtures/tutorial_0.1.md", cli)
    before, after, swapped = (
        hmodrl.evaluate(run, overrides, trust=True)["vector_return_mean"]
        for run, overrides in [
            ("runs/chores", {}),
            ("runs/wary", {}),
            ("runs/wary", {"layers.chores.modules.water.load": "runs/again/modules/chores/water"}),
        ]
    )
    assert min(*before[:2], *after[:2], *swapped[:2]) > 5
    assert before[2] < -4 and after[2] > -0.5
    assert (tmp_path / "runs/wary/report.html").exists()


def test_the_python_page_runs(cli, tmp_path):
    shutil.copytree(ROOT / "modules", tmp_path / "modules")
    follow(ROOT / "docs/python.md", cli)
    assert list(tmp_path.glob("outputs/cheese_maze/*/summary.json"))


def training_commands():
    """Those that need no earlier run and no launcher."""
    for page in PAGES:
        for line in re.findall(r"^hmodrl train (.*)", page.read_text().replace("\\\n", ""), re.M):
            if page.name != "tutorial.md" and not re.search(r"(^| )-|RUN|FOUND|hydra|runs/|outputs/", line):
                yield line


@pytest.mark.parametrize("line", sorted(set(training_commands())))
def test_each_training_command_in_the_manual_gives_a_plan(line, monkeypatch):
    monkeypatch.chdir(ROOT)
    words = shlex.split(line, comments=True)
    name = next((word.removeprefix("experiment=") for word in words if word.startswith("experiment=")), "cheese_maze")
    config = hmodrl.experiment(name, *(word for word in words if not word.startswith("experiment=")))
    assert make_plan(config, trust=False).config.stages


def test_every_key_is_in_the_reference():
    text = (ROOT / "docs/config.md").read_text()
    models = [model for model in vars(settings).values() if isinstance(model, type) and hasattr(model, "model_fields")]
    keys = {key for model in models for key in model.model_fields}
    assert len(keys) > 70 and {key for key in keys if not re.search(rf"[`.]{key}[`.]", text)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
