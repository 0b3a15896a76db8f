"""Plays the episodes that a report shows."""

from pathlib import Path

import numpy as np

from hmodrl import schema
from hmodrl.config.build import build
from hmodrl.hierarchy.evaluate import Scores, evaluate
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.record import Player, Recorder
from hmodrl.monitor.canvas import png
from hmodrl.monitor.maps import floor_of, value_maps
from hmodrl.monitor.report.findings import of_modules
from hmodrl.monitor.report.runs import Episode, Run, Tradeoffs
from hmodrl.monitor.report.tradeoffs import title, worth_playing
from hmodrl.monitor.video import scene
from hmodrl.run import SCORING
from hmodrl.run.api import reopen
from hmodrl.run.plan import Plan
from hmodrl.run.process import using_threads
from hmodrl.vector.task import offered

RECORDED, RANKED = 5, 30  # episodes: to see which modules fire, and to choose those shown
STEPS = {True: 1000, False: 300}  # the most that are shown of an episode, by whether the run is reported alone
POLICY_STEPS, MAX_POLICIES = 300, 32  # the most of each trade-off's episode. All together have twice STEPS


def play(run: Run, plan: Plan, detailed: bool, alone: bool) -> None:
    """Gives `run` its recording and findings. A `detailed` one also gets a typical episode, the best and the worst."""
    config, hierarchy, task = plan.config, plan.hierarchy, plan.task

    def scored(episodes: int, recorder: Recorder | None = None) -> Scores:
        count = min(config.eval.episodes, episodes)
        return evaluate(hierarchy, task, count, (config.seed, SCORING), config.eval.max_steps, watch=recorder)

    with using_threads(1):
        scores = scored(RECORDED, recorder := Recorder(hierarchy, task))
        run.recording = recorder.recording(len(scores.returns))
        run.findings += of_modules(run, hierarchy, _untrained(plan), run.recording)
        if detailed:
            run.episodes = _chosen(plan, scored(RANKED), STEPS[alone])
            run.maps, floor = value_maps(hierarchy, task, run.episodes[0].recording), floor_of(task)
            if floor is not None and any(part.classes == floor.sum() for part in task.spaces.parts.values()):
                run.floor = floor
            with task.open() as env:
                legend = offered(env, "legend")
            colours = legend.items() if isinstance(legend, dict) else ()
            run.legend = {str(name): f"#{bytes(rgb).hex()}" for name, rgb in colours if isinstance(rgb, tuple)}


def _chosen(plan: Plan, scores: Scores, steps: int) -> list[Episode]:
    totals, count = scores.returns.sum(1), len(scores.returns)
    order, envs = np.lexsort((-scores.lengths, totals)), plan.task.copies or count
    picks = {
        "A typical episode": order[count // 2],
        f"The best of {count}": order[-1],
        f"The worst of {count}": order[0],
    }
    distinct: dict[tuple, Episode] = {}
    for name, index in picks.items():
        if (facts := (totals[index], scores.lengths[index])) not in distinct:
            distinct[facts] = _episode(plan, name, steps, divmod(int(scores.numbers[index]), envs))
    return list(distinct.values())


def play_tradeoffs(run: Run, offer: Tradeoffs, folder: Path, trust: bool, alone: bool) -> None:
    left = 2 * STEPS[alone]
    with using_threads(1):
        for _, row in zip(range(MAX_POLICIES), worth_playing(offer), strict=False):
            point = offer.points[row]
            plan = reopen(folder, offer.overrides[row] if point is None else None, trust, point)
            run.episodes.append(_episode(plan, f"The policy {title(offer, row)}", POLICY_STEPS, (0, 0), row))
            if (left := left - len(run.episodes[-1].recording.step)) <= 0:
                break


def _episode(plan: Plan, name: str, steps: int, skip: tuple[int, int], policy: int | None = None) -> Episode:
    limit = plan.task.time_limit or plan.config.eval.max_steps
    player = Player(plan.hierarchy, plan.task, (plan.config.seed, SCORING), min(steps, limit), skip)
    frames, ended = [], False
    for step, frame in player:
        frames += [] if frame is None else [png(scene(frame))]
        ended = "capped" not in step.transition.infos[0]
    frames += [] if player.last_frame is None else [png(scene(player.last_frame))]
    return Episode(name, player.recorder.recording(), frames, ended, policy)


def _untrained(plan: Plan) -> Hierarchy:
    unloaded = {
        name: {"modules": {key: {"load": None} for key in layer.modules}} for name, layer in plan.config.layers.items()
    }
    return build(schema.changed(plan.config, {"layers": unloaded}, "config"), plan.task.spaces)
