"""Takes a plan through its stages: trains, logs, keeps the best weights, saves, and scores the result."""

import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from hmodrl import kinds, settings
from hmodrl.errors import Interrupted, UserError
from hmodrl.hierarchy.evaluate import Scores, evaluate, own_randomness
from hmodrl.hierarchy.record import Recorder, Tally
from hmodrl.hierarchy.trainer import Trainer
from hmodrl.monitor.board import Board, control
from hmodrl.run import CHOOSING, SCORING
from hmodrl.run.folder import CHECKPOINT, CURVES, SUMMARY, TENSORBOARD, overridden, save_config, save_hierarchy
from hmodrl.run.machine import stop_requests, using_threads
from hmodrl.run.plan import Plan
from hmodrl.storage import inside, write_json, write_tree
from hmodrl.vector.make import optimum


@dataclass
class Progress:
    """What a checkpoint holds besides the hierarchy and the trainer."""

    stages: list[dict[str, Any]] = field(default_factory=list)  # those finished
    seconds: float = 0.0
    choosing_steps: int = 0
    best: dict[str, Any] | None = None
    best_score: float = -math.inf
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def steps(self) -> int:
        return sum(stage["env_steps"] for stage in self.stages)


def score(plan: Plan, recorder: Recorder | None = None) -> dict[str, Any]:
    """The `eval` object of a summary."""
    config = plan.config
    seed = (config.seed, SCORING)
    scores = evaluate(
        plan.hierarchy, plan.task, config.eval.episodes, seed, config.eval.max_steps, config.gamma, recorder
    )
    return scores.summary(vector=plan.task.spaces.rewards > 0) | {"optimum": optimum(plan.task)}


@contextmanager
def _restoring() -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError) as error:
        raise UserError(f"{CHECKPOINT} does not belong to this run, or is damaged: {error!r}.") from None


class Training:
    def __init__(self, plan: Plan, folder: Path, checkpoint: dict[str, Any] | None, progress_bar: bool) -> None:
        self.plan, self.config, self.hierarchy, self.folder = plan, plan.config, plan.hierarchy, folder
        self.stages = plan.config.stages or []
        self.progress, self._trainer_state, self._start = Progress(), None, 0
        self._progress_bar = progress_bar
        if checkpoint:
            with _restoring():
                self.progress, self._start = Progress(**checkpoint["progress"]), checkpoint["step"]
                self._trainer_state = checkpoint["trainer"]
                self.hierarchy.set_state(checkpoint["hierarchy"])

    def run(self) -> dict[str, Any]:
        total = sum(stage.steps for stage in self.stages)
        self._log_every = max(total // self.config.log_points, 1) if self.config.log_points else total + 1
        self._clock = time.perf_counter()
        pace = 0.2 if sys.stderr.isatty() else 10  # in a log file, every redraw stays
        with (
            stop_requests() as self._stop,
            closing(Board(inside(self.folder, TENSORBOARD), self._start + bool(self._start))) as self.board,
            tqdm(
                total=total, initial=self._start, unit=" steps", mininterval=pace, disable=not self._progress_bar
            ) as self._bar,
        ):
            if not self._start:
                self.board.introduce(self.hierarchy, self.config)
                self._save(None)
            while len(self.progress.stages) < len(self.stages):
                self._train(len(self.progress.stages))
        with (
            using_threads(self.config.threads),
            closing(Board(inside(self.folder, TENSORBOARD), total + 1)) as self.board,
        ):
            return self._conclude()

    def _train(self, index: int) -> None:
        stage, config, progress = self.stages[index], self.config, self.progress
        job = replace(self.plan, config=config).job(index, self.folder)
        options = job.settings
        self._bar.set_description(stage.layer)
        maker = kinds.find("trainer", stage.kind, "stages")
        with (
            using_threads(config.threads),
            own_randomness(job.seed),
            closing(kinds.make(maker, stage.args, f"stages.{index}", job=job)) as trainer,
        ):
            if self._trainer_state is not None:
                with _restoring():
                    trainer.set_state(self._trainer_state)
                self._trainer_state = None
            # Only the last stage is checked. So how often we check never changes what a later stage starts from.
            checks = config.eval.checks if index == len(self.stages) - 1 else 0
            keep_best = options.keep_best and getattr(trainer, "keeps_best", True)
            started = time.perf_counter()
            self._loop(trainer, -(-stage.steps // checks) if checks else stage.steps + 1, options, keep_best)
            seconds = time.perf_counter() - started
            progress.extras |= (found := trainer.finish())
        if "chosen" in found:
            self.config = settings.parse(settings.Config, overridden(config.model_dump(mode="json"), found["chosen"]))
            save_config(self.folder, self.config, self.plan.task.spaces)
        if checks:
            self._check(trainer, keep_best)
        self._log(trainer.metrics(), trainer)
        if progress.best:
            self.hierarchy.set_state(progress.best)
        facts = {"env_steps": trainer.steps, "updates": trainer.updates, "loop_seconds": seconds}
        progress.stages.append({"layer": stage.layer, "kind": stage.kind} | facts)
        progress.best = None
        self._save(None)

    def _loop(self, trainer: Trainer, check_every: int, options: settings.Trainer, keep_best: bool) -> None:
        chores = (
            (self._log_every, lambda: self._log(trainer.metrics(), trainer)),
            (check_every, lambda: self._check(trainer, keep_best)),
            (options.checkpoint_every, lambda: self._save(trainer)),
            (256, lambda: self._bar.update(self.progress.steps + trainer.steps - self._bar.n)),
        )
        while not trainer.done:
            before = trainer.steps
            due = min((before // every + 1) * every for every, _ in chores)
            while not (trainer.steps >= due or trainer.done or self._stop):
                trainer.step()
            for every, chore in chores:
                if trainer.steps // every > before // every and not trainer.done:
                    chore()
            if self._stop:
                self._save(trainer)
                raise Interrupted(self.folder, self._stop[0])
        chores[-1][1]()

    def _log(self, values: dict[str, float], trainer: Trainer) -> None:
        step = self.progress.steps + trainer.steps
        self.board.scalars(values, step)
        for tag, value in values.items():
            self.progress.curves.setdefault(tag, []).append((step, value))

    def _check(self, trainer: Trainer, keep_best: bool) -> None:
        getattr(trainer, "publish", lambda: None)()
        config, progress = self.config, self.progress
        seed, episodes = (config.seed, CHOOSING), config.eval.check_episodes
        shared = config.log_points and any(len(layer.members) > 1 for layer in self.hierarchy.layers)
        tally = Tally(self.hierarchy, self.plan.task) if shared else None
        scores: Scores = evaluate(self.hierarchy, self.plan.task, episodes, seed, config.eval.max_steps, watch=tally)
        progress.choosing_steps += scores.steps
        self._log({"eval/return": scores.mean} | (control(tally.turns(episodes)) if tally else {}), trainer)
        self._bar.set_postfix_str(f"return {scores.mean:.4g}", refresh=False)
        if keep_best and scores.mean >= progress.best_score:
            progress.best, progress.best_score = self.hierarchy.get_state(), scores.mean

    def _save(self, trainer: Trainer | None) -> None:
        """The modules, at their best so far, and then the checkpoint."""
        now, progress = time.perf_counter(), self.progress
        progress.seconds, self._clock = progress.seconds + now - self._clock, now
        state: dict[str, Any] = {"trainer": trainer and trainer.get_state(), "hierarchy": self.hierarchy.get_state()}
        self.hierarchy.set_state(progress.best or state["hierarchy"])
        save_hierarchy(self.folder, self.hierarchy)
        self.hierarchy.set_state(state["hierarchy"])
        step = progress.steps + (trainer.steps if trainer else 0)
        write_json(inside(self.folder, CURVES), {"curves": progress.curves})
        write_tree(inside(self.folder, CHECKPOINT), state | {"progress": vars(progress), "step": step})

    def _conclude(self) -> dict[str, Any]:
        config, progress = self.config, self.progress
        try:
            if config.log_points:
                seed, checked = (config.seed, SCORING), "eval/return" in progress.curves
                self.board.episode(self.hierarchy, self.plan.task, seed, progress.steps, progress.seconds, checked)
        except Exception as error:  # no picture is worth a run's result
            logging.getLogger(__name__).warning("TensorBoard has no pictures of this run: %r", error)
        summary: dict[str, Any] = {
            "name": config.name,
            "seed": config.seed,
            "env_steps": progress.steps,
            "updates": sum(stage["updates"] for stage in progress.stages),
            "train_seconds": progress.seconds,
            "choosing_steps": progress.choosing_steps,
            "stages": progress.stages,
            "eval": score(self.plan),
        } | progress.extras
        self.board.result(summary)
        if "front" in summary:
            from hmodrl.monitor.front import plot_front  # matplotlib is slow to import

            plot_front(summary, inside(self.folder, "front.png"))
        write_json(self.folder / SUMMARY, summary)
        return summary
