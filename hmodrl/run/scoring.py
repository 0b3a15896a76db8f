"""Scores an agent on fresh episodes, and writes what a finished run says of itself."""

import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from hmodrl.hierarchy.evaluate import MAX_ENVS, Scores, evaluate
from hmodrl.hierarchy.record import Recorder
from hmodrl.hierarchy.rollout import Step
from hmodrl.monitor.board import Board
from hmodrl.objectives.preference import as_weights, component_names
from hmodrl.run import SCORING
from hmodrl.run.data import estimated
from hmodrl.run.folder import SUMMARY, TENSORBOARD
from hmodrl.run.plan import Plan, chooses_settings
from hmodrl.run.preferring import act_as_preferred
from hmodrl.run.process import using_threads
from hmodrl.run.progress import Progress
from hmodrl.run.task_score import TaskScore
from hmodrl.run.training import make_bar
from hmodrl.storage import inside, write_json
from hmodrl.vector.task import CALIBRATION_STEPS, Task, optimum


def score(plan: Plan, recorder: Recorder | None = None, progress_bar: bool = False) -> dict[str, Any]:
    """The `eval` object of a summary."""
    config, task, progress = plan.config, plan.task, TaskScore(plan)

    def play(task: Task, episodes: int, recorder: Recorder | None) -> Scores:
        def watch(step: Step) -> None:
            bar.update(len(step.episodes))
            progress(step)
            if recorder:
                recorder(step)

        with make_bar(progress_bar, total=episodes, desc="scoring", unit=" episodes", leave=False, delay=1) as bar:
            seed = (config.seed, SCORING)
            return evaluate(plan.hierarchy, task, episodes, seed, config.eval.max_steps, config.gamma, watch)

    expected = act_as_preferred(plan.hierarchy, config, task.spaces)
    with using_threads(config.threads):
        if not task.exists and recorder is None:
            return estimated(plan.hierarchy, plan.data, config.seed)
        scores = play(task, config.eval.episodes, recorder)
        # Copies whose first episodes are all alike may be deterministic, or may each be walking through the same data.
        firsts = scores.returns[scores.numbers < MAX_ENVS]
        if len(firsts) > 1 and not (task.shared or task.sequential) and (firsts == firsts[0]).all():
            alone = replace(task, sequential=True)
            later = scores.returns if len(scores.returns) > MAX_ENVS else play(alone, 2, None).returns
            if (later != firsts[0]).any():
                if recorder:
                    recorder.clear()
                scores = play(alone, config.eval.episodes, recorder)
    found = scores.summary(task.spaces) | {"optimum": optimum(task)} | progress.summary(config.eval.episodes)
    if config.preference is not None:
        found["utility_mean"] = float(scores.returns.mean(0) @ as_weights(config.preference, task.spaces))
    return found | ({"expected": expected.summary()} if expected else {})


def conclude(plan: Plan, progress: Progress, folder: Path, progress_bar: bool) -> dict[str, Any]:
    """Write TensorBoard's pictures and summary.json."""
    config, stages = plan.config, [stage for stage in (*progress.earlier, *progress.stages) if "layer" in stage]
    with using_threads(config.threads), closing(Board(inside(folder, TENSORBOARD), progress.clock + 1)) as board:
        try:
            if config.log_points and plan.task.exists:
                seed, checked = (config.seed, SCORING), "eval/return" in progress.curves
                board.episode(plan.hierarchy, plan.task, seed, progress.steps, progress.seconds, checked)
        except Exception as error:  # no picture is worth a run's result
            logging.getLogger(__name__).warning("TensorBoard has no pictures of this run: %r", error)
        summary: dict[str, Any] = {
            "name": config.name,
            "seed": config.seed,
            "env_steps": progress.steps,
            "updates": sum(stage["updates"] for stage in stages),
            "train_seconds": progress.seconds,
            "choosing_steps": progress.choosing_steps,
            "stages": stages,
            "eval": score(plan, None, progress_bar),
        } | progress.extras
        summary |= {"calibration_steps": CALIBRATION_STEPS} if config.env.statistics else {}
        board.result(summary)
        if chooses_settings(config):
            board.settings(config)
    if "front" in summary:
        from hmodrl.monitor.front import plot_front  # matplotlib is slow to import

        plot_front(summary, component_names(plan.task.spaces), inside(folder, "front.png"))
    write_json(folder / SUMMARY, summary)
    return summary
