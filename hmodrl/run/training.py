"""Takes a plan through its stages: trains, logs, evaluates and saves."""

import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from hmodrl import kinds, schema, settings
from hmodrl.errors import Interrupted
from hmodrl.hierarchy.trainer import Job, Trainer
from hmodrl.monitor.board import Board
from hmodrl.offline.kept import Keeper
from hmodrl.run.folder import overridden, save_config
from hmodrl.run.plan import Plan, chooses_settings, trainer_maker
from hmodrl.run.process import STOP_SIGNALS, repeatable_convolutions, stop_requests, using_threads
from hmodrl.run.progress import Progress, restoring, save_checkpoint
from hmodrl.run.selection import Selection
from hmodrl.vector.generators import own_randomness

REPORT_EVERY = 256  # steps between calls of the callback, and moves of the progress bar


@dataclass(frozen=True)
class Status:
    """What a callback is shown."""

    steps: int  # the environment steps learned from so far
    updates: int  # of the stage under way
    _read: Callable[[], dict[str, float]]

    @cached_property
    def metrics(self) -> dict[str, float]:
        """TensorBoard's scalars by tag: the trainer's as they are now, and those of the latest evaluation."""
        return self._read()


Callback = Callable[[Status], bool | None]


def make_bar(shown: bool, **options: Any) -> tqdm:
    pace = 0.2 if sys.stderr.isatty() else 10  # in a log file, every redraw stays
    return tqdm(mininterval=pace, miniters=0, disable=not shown, **options)


@dataclass
class Training:
    """A run in a folder saves checkpoints there. One in memory keeps its trainers' states in `progress`."""

    plan: Plan
    progress: Progress
    folder: Path
    in_memory: bool = False
    logdir: Path | None = None
    progress_bar: bool = True
    callback: Callback | None = None
    starts: Sequence[int] = ()  # the steps that each stage had taken before this budget

    def run(self) -> Plan:
        """Gives the plan, with whatever its trainers have chosen."""
        config, progress = self.plan.config, self.progress
        stages, start = config.stages or [], progress.clock
        total = sum(stage.updates or stage.steps for stage in stages)
        earlier = Progress(earlier=progress.earlier).clock
        self._keeper = Keeper(self.folder, self.plan.task.spaces, progress.kept) if config.keep_experience else None
        self._log_every = max((total - sum(self.starts)) // config.log_points, 1) if config.log_points else total + 1
        self._clock, self.halted, self._evaluation = time.perf_counter(), False, {}  # type: ignore[var-annotated]
        with ExitStack() as stack:
            if self._keeper and self.in_memory:
                stack.callback(self._keeper.write)
            self._stop = stack.enter_context(stop_requests([signal.SIGINT] if self.in_memory else STOP_SIGNALS))
            self._bar = stack.enter_context(
                make_bar(self.progress_bar, total=earlier + total, initial=start, unit=" steps")
            )
            self._board = self.logdir and stack.enter_context(closing(Board(self.logdir, start + bool(start))))
            if not start:
                if self._board:
                    self._board.layout(self.plan.hierarchy)
                    if self.in_memory or not chooses_settings(config):
                        self._board.settings(config)
                self._save(None)
            while progress.stage < len(stages) and not self.halted:
                self._train(stages[progress.stage], progress.stage == len(stages) - 1)
        return self.plan

    def _train(self, stage: settings.Stage, is_last: bool) -> None:
        config, progress, index = self.plan.config, self.progress, self.progress.stage
        job = self.plan.job(index, self.folder, self.starts[index] if index < len(self.starts) else 0)
        if not stage.own_task and job.task.spaces == self.plan.task.spaces:
            job = replace(job, task=replace(job.task, keeper=self._keeper))
        if str(index) in progress.trainers and not stage.updates:  # its replay buffer has long had the data
            job = replace(job, data=None)
        self._bar.set_description(stage.layer)
        maker, args = trainer_maker(stage), {} if stage.updates else stage.args
        with (
            using_threads(config.threads),
            own_randomness(job.seed),
            repeatable_convolutions(),
            closing(kinds.adapted(kinds.make(maker, args, f"stages.{index}", job=job), Trainer)) as trainer,
        ):
            if str(index) in progress.trainers:
                with restoring():
                    trainer.set_state(progress.trainers[str(index)])
                del progress.trainers[str(index)]
            progress.stages += [{}] * (index + 1 - len(progress.stages))
            facts = {"layer": stage.layer, "kind": stage.kind} | ({"from_data": True} if stage.updates else {})
            progress.stages[index] = facts | {"loop_seconds": 0.0} | progress.stages[index]
            self._count(trainer)
            keeps_best = job.settings.keep_best and trainer.keeps_best
            # Only the last stage is evaluated. So how often that is never changes what a later stage starts from.
            selection = Selection(self.plan, progress.selection, keeps_best, self._tick)
            selection.checks *= is_last and not stage.updates
            try:
                self._loop(trainer, job, selection)
                found = trainer.finish() if trainer.done else {}
                trainer.publish()
            finally:
                if self.in_memory:
                    with suppress(Exception):  # a trainer that has failed may have no state worth keeping
                        progress.trainers[str(index)] = self._state(trainer)
        with using_threads(config.threads):
            self._conclude(trainer, job, selection, found)

    def _loop(self, trainer: Trainer, job: Job, selection: Selection) -> None:
        check_every = -(-(job.steps - job.start) // selection.checks) if selection.checks else job.steps + 1
        chores = (
            (self._log_every, lambda: self._log(trainer.metrics())),
            (check_every, lambda: self._check(trainer, job, selection)),
            (job.settings.checkpoint_every, lambda: self._save(trainer)),
            (REPORT_EVERY, lambda: self._report(trainer)),
        )
        started = time.perf_counter()
        while not (trainer.done or self.halted):
            before = trainer.steps - job.start
            due = job.start + min((before // every + 1) * every for every, _ in chores)
            while not (trainer.steps >= due or trainer.done or self._stop):
                trainer.step()
            self._count(trainer)
            for every, chore in chores:
                if (trainer.steps - job.start) // every > before // every and not trainer.done:
                    chore()
            if self._stop:
                self._save(trainer)
                raise KeyboardInterrupt if self.in_memory else Interrupted(self.folder, self._stop[0])
        self.progress.stages[self.progress.stage]["loop_seconds"] += time.perf_counter() - started

    def _conclude(self, trainer: Trainer, job: Job, selection: Selection, found: dict[str, Any]) -> None:
        progress = self.progress
        progress.extras |= found
        if "chosen" in found:
            config = schema.parse(settings.Config, overridden(self.plan.config.model_dump(), found["chosen"]))
            self.plan = replace(self.plan, config=config)
            if not self.in_memory:
                save_config(self.folder, config, self.plan.task.spaces)
        if selection.checks:
            self._check(trainer, job, selection)
        self._log(trainer.metrics())
        if not self.halted:
            self._report(trainer)
        spent, self._evaluating = selection.state["spent"], 0
        progress.extras["kept_step"] = selection.keep(trainer.steps - job.start, progress.clock)
        progress.choosing_steps += selection.state["spent"] - spent
        progress.stage, progress.selection = progress.stage + 1, {}
        self._save(None)

    def _count(self, trainer: Trainer) -> None:
        stage = self.progress.stages[self.progress.stage]
        stage |= {"env_steps": 0 if "from_data" in stage else trainer.steps, "updates": trainer.updates}

    def _state(self, trainer: Trainer) -> dict[str, Any]:
        self._count(trainer)
        return trainer.get_state()

    def _report(self, trainer: Trainer) -> None:
        self._bar.update(self.progress.clock - self._bar.n)
        if self.callback:
            status = Status(self.progress.steps, trainer.updates, lambda: trainer.metrics() | self._evaluation)
            answer = self.callback(status)
            self.halted = answer is not None and not answer

    def _log(self, values: dict[str, float]) -> None:
        if self._board:
            self._board.scalars(values, self.progress.clock)
        for tag, value in values.items():
            self.progress.curves.setdefault(tag, []).append((self.progress.clock, value))

    def _check(self, trainer: Trainer, job: Job, selection: Selection) -> None:
        trainer.publish()
        spent, self._evaluating = selection.state["spent"], 0
        if found := selection.check(trainer.steps - job.start, self.progress.clock):
            self._log(found)
            self._evaluation = found
        self.progress.choosing_steps += selection.state["spent"] - spent
        self._bar.set_postfix_str(f"return {self._evaluation['eval/return']:.4g}" if self._evaluation else "", False)

    def _tick(self, steps: int) -> None:
        self._evaluating += steps
        if self.progress_bar:
            self._bar.set_postfix_str(f"evaluating: {self._evaluating:,} steps", refresh=False)
            self._bar.update(0)

    def _save(self, trainer: Trainer | None) -> None:
        now, progress = time.perf_counter(), self.progress
        progress.seconds, self._clock = progress.seconds + now - self._clock, now
        if not self.in_memory:
            if self._keeper:
                self._keeper.write()
            trainers = {str(progress.stage): self._state(trainer)} if trainer else {}
            save_checkpoint(self.folder, self.plan.hierarchy, replace(progress, trainers=trainers))
