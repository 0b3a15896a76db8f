"""Opens runs, plays them where it can, and writes the page about them."""

import logging
import os
from pathlib import Path

from hmodrl import schema
from hmodrl.config.build import build
from hmodrl.errors import UserError
from hmodrl.hierarchy.evaluate import evaluate
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.record import Recorder
from hmodrl.monitor.canvas import png
from hmodrl.monitor.maps import value_maps
from hmodrl.monitor.report import SIGNATURE, page
from hmodrl.monitor.report.compare import grouped, representatives
from hmodrl.monitor.report.findings import findings
from hmodrl.monitor.report.runs import Curves, Episode, Run, Summary
from hmodrl.monitor.video import scene
from hmodrl.run import SCORING
from hmodrl.run.api import reopen
from hmodrl.run.folder import CURVES, RUN, SUMMARY, read_config
from hmodrl.run.plan import Plan
from hmodrl.run.process import using_threads
from hmodrl.run.review import first_episode, new_file
from hmodrl.storage import inside, read_json, replacing

REPORT = "report.html"
MAX_DETAILED = 8  # runs with a section of their own
EPISODES = 5  # played to see which modules fire
STEPS, STEPS_AMONG_SEVERAL = 1000, 300  # of the episode that the page plays


def report(*runs: str | Path, output: str | Path | None = None, trust: bool = False, force: bool = False) -> Path:
    """Write one HTML page about `runs`, each a run's folder or a folder that holds runs.

    Without `trust`, a run that names the user's own code is compared and drawn, but not played.
    """
    given = [Path(run).expanduser() for run in runs]
    folders = list(dict.fromkeys(folder for place in given for folder in _run_folders(place)))
    if not folders:
        raise UserError("A report needs at least one run.")
    renews = output is None and len(given) == 1 and _is_a_report(given[0] / REPORT)
    path = new_file(output or (given[0] if len(given) == 1 else Path()) / REPORT, force or renews)
    root = Path(os.path.commonpath([folder.parent for folder in folders]))
    found = [_read(folder, root) for folder in folders]
    groups = grouped(found)
    detailed = representatives(groups, MAX_DETAILED)
    for folder, run in zip(folders, found, strict=True):
        steps = (STEPS_AMONG_SEVERAL if len(found) > 1 else STEPS) * any(run is other for other in detailed)
        try:
            _play(run, reopen(folder, trust=trust), steps)
        except Exception as error:  # its curves and settings are still worth a page
            reason = str(error) if isinstance(error, UserError) else repr(error)
            run.findings.append(f"It cannot be played. {reason}")
            logging.getLogger(__name__).warning("%s is reported without an episode. %s", run.label, reason)
    text = page(found, groups, detailed)
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", "replace")
    return path


def _run_folders(place: Path) -> list[Path]:
    """Shorter names come first, so that a sweep's job 10 follows job 9. No link is followed."""
    found = []
    for folder, children, files in os.walk(place):
        children.sort(key=lambda name: (len(name), name))
        if RUN in files:
            found.append(Path(folder).resolve())
            children.clear()
    if not found:
        raise UserError(f"{place} is not a run's folder and holds none: there is no {RUN} in it.")
    return found


def _is_a_report(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def _read(folder: Path, root: Path) -> Run:
    def checked(model: type[schema.Model], name: str) -> schema.Model | None:
        path = inside(folder, name)
        return schema.parse(model, read_json(path), str(path)) if path.is_file() else None

    config = read_config(folder, trust=False)[0]  # reading a config imports nothing
    summary, curves = checked(Summary, SUMMARY), checked(Curves, CURVES) or Curves()
    run = Run(folder.relative_to(root).as_posix(), config, summary, curves.curves)
    if summary is None:
        run.findings.append("It is unfinished, and shown as it was last saved. hmodrl resume goes on with it.")
    elif summary.eval.capped_episodes:
        run.findings.append(f"{summary.eval.capped_episodes} of its episodes never ended, and were stopped.")
    return run


def _play(run: Run, plan: Plan, steps: int) -> None:
    """Gives `run` its recording and findings, and an episode of at most `steps`, unless that is 0."""
    config, hierarchy, task = plan.config, plan.hierarchy, plan.task
    recorder, episodes = Recorder(hierarchy, task), min(config.eval.episodes, EPISODES)
    with using_threads(1):
        evaluate(hierarchy, task, episodes, (config.seed, SCORING), config.eval.max_steps, watch=recorder)
        run.recording = recorder.recording(episodes)
        run.findings += findings(hierarchy, _untrained(plan), run.recording, run.curves)
        if steps:
            player = first_episode(plan, steps)
            frames = [png(scene(frame)) for _, frame in player if frame is not None]
            recording = player.recorder.recording()
            run.episode = Episode(recording, frames, value_maps(hierarchy, task, recording))


def _untrained(plan: Plan) -> Hierarchy:
    unloaded = {
        name: {"modules": {key: {"load": None} for key in layer.modules}} for name, layer in plan.config.layers.items()
    }
    return build(schema.changed(plan.config, {"layers": unloaded}, "config"), plan.task.spaces)
