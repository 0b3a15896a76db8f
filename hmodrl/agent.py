"""The agent: a hierarchy with its environment, which learns, acts, is scored and is saved."""

import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hmodrl import schema, settings
from hmodrl.arguments import Environment, env_keys, planned
from hmodrl.errors import UserError
from hmodrl.hierarchy.actor import Actor
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.why import Why, explain, names_of
from hmodrl.io.objects import Saved
from hmodrl.monitor.board import Board
from hmodrl.offline.kept import EXPERIENCE
from hmodrl.offline.sources import Source, lasting_name
from hmodrl.run import data as offline
from hmodrl.run.api import Overrides, rebuilt, refuse
from hmodrl.run.folder import RUN, TENSORBOARD, SavedRun, open_run, save_config
from hmodrl.run.plan import NOTHING_LEARNS, Plan, open_task, staged
from hmodrl.run.preferring import act_as_preferred, in_words, require_met, with_preference
from hmodrl.run.progress import Progress, read_checkpoint, save_checkpoint
from hmodrl.run.scoring import conclude, score
from hmodrl.run.training import Callback, Training
from hmodrl.spaces import MASK, Spaces
from hmodrl.storage import inside, replacing_folder
from hmodrl.vector.task import Task, by_id

if TYPE_CHECKING:
    from hmodrl.tradeoffs.preferences import Expectation

Keys = Mapping[str, Any]


class Agent(Actor):
    """Learns, acts and is saved as in Stable-Baselines3.

    Args:
        env: A Gymnasium id, an environment, a vector environment, a callable that makes one, or a config's `env` keys.
            None if there is only `data`.
        layers: A `Layer`, or several by name from the top down. Without any, a scalar reward gets one DQN module,
            and a vector reward one for each objective.
        seed: The same seed gives the same parameters.
        gamma: The discount of every module that has none of its own.
        network: The keys of `Network` for every module.
        trainer: The keys of `Trainer`, such as `{"learning_rate": 3e-4}`.
        stages: What learns, in what order and where. By default, each layer in turn from the bottom up.
        eval: How it is evaluated, such as `{"checks": 0}` for never during training.
        experiment: A built-in experiment to start from, in place of `layers`.
        data: Experience to learn from first: a Minari dataset or its id, or a run that kept its experience.
        logdir: Where to write TensorBoard's curves while it learns.
        trust: Whether a loaded module may bring code with it.
        keys: Any other key of a config, such as `preference`, `keep_experience` or `device`.
    """

    _data: offline.Data | None

    def __init__(
        self,
        env: Environment | None = None,
        layers: settings.Layer | Mapping[str, settings.Layer] | None = None,
        *,
        seed: int | None = None,
        gamma: float | None = None,
        network: settings.Network | Keys | None = None,
        trainer: settings.Trainer | Keys | None = None,
        stages: Sequence[settings.Stage | Keys] | None = None,
        eval: settings.Evaluation | Keys | None = None,
        experiment: str | None = None,
        data: Source | None = None,
        logdir: str | Path | None = None,
        trust: bool = False,
        **keys: Any,
    ) -> None:
        keys |= {"seed": seed, "gamma": gamma, "network": network, "trainer": trainer, "stages": stages, "eval": eval}
        plan = planned(env, layers, experiment, data, trust, keys)
        self._data = plan.data
        self._begin(plan.config, plan.hierarchy, plan.task.spaces, logdir)
        self._task: Task | None = plan.task

    def _begin(self, config: settings.Config, hierarchy: Hierarchy, spaces: Spaces, logdir: str | Path | None) -> None:
        super().__init__(hierarchy, spaces, config.seed)
        self.logdir, self._config = logdir, config
        self._task = None
        self._opened: SavedRun | None = None  # the run that it was loaded from
        self._learned: Progress | None = None
        self._scratch: Any = None  # a folder for what trainers write
        self._saved_in: set[Path] = set()

    @property
    def steps(self) -> int:
        """The environment steps learned from so far."""
        return self._progress.steps

    @property
    def config(self) -> settings.Config:
        """Every setting, with each module as it is now."""
        layers = {}
        for layer in self.hierarchy.layers:
            now = {"modules": {member.name: member.settings for member in layer.members}, "checked": layer.checked}
            layers[layer.name] = self._config.layers[layer.name].model_copy(update=now)
        return self._config.model_copy(update={"layers": layers})

    def learn(
        self,
        steps: int | None = None,
        callback: Callback | None = None,
        progress_bar: bool = False,
        *,
        updates: int | None = None,
        data: Source | None = None,
    ) -> Self:
        """Learn from `steps` more steps, going on with the replay buffer and the optimiser. Returns the agent.

        With `data`, it first makes `updates` from that, and takes no step unless `steps` asks. Later steps start from
        that data. `callback(progress)` reads `progress.steps` and `progress.metrics`, and stops the learning by
        returning False. After Ctrl-C or an exception, the agent can still act, be saved and learn on.
        """
        asked = schema.parse(settings.Config, {"steps": steps, "updates": updates})
        if callback is not None and not callable(callback):
            raise UserError(f"callback must be a function of the progress, and is {callback!r:.60}.")
        plan, progress = self._plan(training=True), self._progress
        if not plan.config.stages:
            raise UserError(f"The agent cannot learn, because {NOTHING_LEARNS}")
        stages = offline.online_stages(plan.config.stages)
        if steps is not None:
            offline.require_environment(plan.task)
        if stages != plan.config.stages:
            progress.start_afresh()
        if data is not None or updates or (self._data and (progress.clock == progress.steps or not plan.task.exists)):
            first = offline.offline_stages(stages, asked.updates, steps_follow=steps is not None)
            given = replace(plan, data=offline.data_for(data, self.spaces) or self._data).with_stages(first)
            given.check_stages()
            self._data = given.data
            if data is not None:
                self._config = self._config.model_copy(update={"data": lasting_name(data)})
            progress.start_afresh()
            try:
                halted = self._train(
                    replace(given, config=self.config).with_stages(first), stages, callback, progress_bar
                )
            finally:
                progress.start_afresh()
            if halted or steps is None:
                return self
            plan = self._plan(training=True)
        offline.require_environment(plan.task)
        for index, stage in enumerate(progress.stages):
            if str(index) not in progress.trainers or stage["env_steps"] < plan.job(index, Path()).envs:
                progress.set_aside(index)
        taken = [stage["env_steps"] for stage in progress.stages]
        plan = plan.with_stages(stages).budgeted(asked.steps or self._config.steps, taken)
        plan.check_stages()
        self._train(plan, stages, callback, progress_bar, taken)
        return self

    def _train(
        self, plan: Plan, stages: list[settings.Stage], callback: Callback | None, bar: bool, taken: Sequence[int] = ()
    ) -> bool:
        """`stages` are the agent's own, with no budget. Gives whether the callback stopped it."""
        self._scratch, progress = self._scratch or tempfile.TemporaryDirectory(), self._progress
        progress.stage, progress.selection = 0, {}
        logdir = Path(self.logdir).expanduser() if self.logdir else None
        training = Training(plan, progress, Path(self._scratch.name), True, logdir, bar, callback, taken)
        try:
            training.run()
        finally:
            self._config = training.plan.config.model_copy(update={"stages": stages})
            progress.stage, progress.selection = len(stages), {}
        require_met({"refused": progress.extras.pop("refused", None)}, "The agent has learned, and acts without it.")
        return training.halted

    def set_preference(self, preference: Any = None, at_least: Mapping[Any, float] | None = None) -> "Expectation":
        """From the next step, act by the checked policy that is best for `preference`. Says what returns to expect.

        Args:
            preference: A weight for each component of the reward, in a list or by name. None is the plain sum.
            at_least: Floors on components' expected returns, by number or name. One of a few policies may then be
                drawn for each episode, so pass `state` and `episode_start` to `predict`.

        Before any learning, it steers the learning. Floors that cannot be met are refused, and nothing changes.
        """
        self._config, expected = with_preference(self.hierarchy, self._config, self.spaces, preference, at_least)
        return expected

    def set_task(self, task: Any) -> None:
        """From the next step, do `task`, from its beginning. It needs no more learning, and is kept for each episode.

        A task is an event, or `{"sequence": [tasks]}`, `{"all": [tasks]}` or `{"any": [tasks]}`, each with an optional
        `"never": [events]`. Pass `state` and `info` to `predict`. One that cannot be done is refused.
        """
        self.hierarchy.set_task(task, check=True)
        self._config = self._config.model_copy(update={"task": json.loads(json.dumps(task, default=dict))})

    def why(self, env: int = 0) -> Why:
        """Why the latest `predict` chose its action, layer by layer. `env` picks one observation of a batch."""
        if not (self.traces and self.hierarchy.layers[0].mixture):
            return super().why(env)
        return explain(names_of(self.hierarchy), self.traces, env, above=in_words(self.config))

    def _set(self, name: str, layer_name: str | None, changes: Mapping[str, Any]) -> None:
        """The preference then chooses again. If it cannot, the change is taken back."""
        before = [(member, member.settings) for layer in self.hierarchy.layers for member in layer.members]
        super()._set(name, layer_name, changes)
        try:
            act_as_preferred(self.hierarchy, self._config, self.spaces)
        except UserError:
            for member, own in before:
                member.settings = own
            for layer in self.hierarchy.layers:
                layer.refresh()
            raise

    def evaluate(self, episodes: int | None = None) -> dict[str, Any]:
        """The `eval` object of a run, from fresh episodes: `return_mean`, `return_std` and so on."""
        plan = self._plan()
        changes = {} if episodes is None else {"episodes": episodes}
        config = plan.config.model_copy(update={"eval": schema.changed(plan.config.eval, changes, "")})
        if changes:
            offline.require_environment(plan.task)
        return score(replace(plan, config=config))

    def estimate(self, data: Source | None = None) -> dict[str, Any]:
        """Like `evaluate`, but from `data` or the data that it learned from, with no step. Read `reliable` first."""
        given = offline.data_for(data, self.spaces) or self._data
        return score(Plan(self.config, offline.absent(self.spaces), self.hierarchy, given))

    def save(self, folder: str | Path, overwrite: bool = False) -> Path:
        """Score the agent, and write it as a run, with its replay buffer and optimiser.

        Without `overwrite`, the folder must be new, empty, or one in which this agent has saved itself.
        """
        folder = Path(folder).expanduser().resolve()
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            if not (folder / RUN).is_file():
                raise UserError(f"{folder} is not empty, and is not a run. Choose another folder.")
            if not overwrite and folder not in self._saved_in:
                raise UserError(f"{folder} already holds a run. Choose another folder, or pass overwrite=True.")
        factory, progress = self._config.env.factory, self._progress
        plan = None if isinstance(factory, Saved) and factory.obstacle else self._plan()
        with replacing_folder(folder) as scratch:
            if self._opened:
                for file in self._opened.folder.glob(f"{EXPERIENCE}/*.safetensors"):
                    (scratch / EXPERIENCE).mkdir(exist_ok=True)
                    shutil.copy(inside(self._opened.folder, EXPERIENCE, file.name), scratch / EXPERIENCE)
            if self._scratch:
                shutil.copytree(self._scratch.name, scratch, dirs_exist_ok=True)
            config = self.config.model_copy(
                update={"steps": None, "env": by_id(plan.task) if plan else self._config.env}
            )
            save_checkpoint(scratch, self.hierarchy, progress)
            save_config(scratch, config, self.spaces)
            with closing(Board(scratch / TENSORBOARD, 0)) as board:
                board.layout(self.hierarchy)
                board.settings(config)
                board.curves(progress.curves)
            if plan and (plan.task.exists or plan.data):
                conclude(plan, progress, scratch, progress_bar=False)
        self._saved_in.add(folder)
        return folder

    @property
    def _progress(self) -> Progress:
        """A checkpoint is read only when it is needed, which acting never does."""
        if self._learned is None:
            opened = self._opened
            self._learned = (
                read_checkpoint(opened.folder, self.hierarchy, self.spaces.rewards)[0] if opened else Progress()
            )
        return self._learned

    def _plan(self, training: bool = False) -> Plan:
        if self._opened:
            self._opened.require_harmless(stages=training)
        if self._task is None and not (self._config.env.id or self._config.env.factory):
            self._task = offline.absent(self.spaces)
        if self._task is None:
            task = open_task(self._config.env)
            if not self.spaces.reading([name for name in self.spaces.parts if name != MASK]).fits(task.spaces):
                raise UserError(
                    f"The environment does not fit.\n  The agent has {self.spaces}.\n  It has {task.spaces}."
                )
            self._task, self._config = replace(task, parked={}), self._config.model_copy(update={"env": task.config})
        if self._opened and training:
            config = self.config.model_copy(update={"stages": self._config.stages or None})
            return replace(staged(config, self._task, self.hierarchy, {}), data=self._data)
        return Plan(self.config, self._task, self.hierarchy, self._data)


def load(
    run: str | Path,
    point: int | None = None,
    trust: bool = False,
    overrides: Overrides = None,
    env: Environment | None = None,
) -> Agent:
    """The agent of a saved run, or of one point of its front. No environment is made until it learns or is scored.

    `env` takes the place of the run's own.
    """
    refuse(
        overrides,
        r"steps|updates|network|layers\..+\.(module_per|blends)",
        "cannot change an agent that is already made.",
    )
    saved = open_run(run, trust, overrides, point)
    config, hierarchy = rebuilt(saved.config, saved.spaces, {}, trust)
    if env is not None:
        config = config.model_copy(update={"env": schema.parse(settings.Env, env_keys(env), "env")})
        saved = replace(saved, as_saved=saved.as_saved and saved.as_saved.model_copy(update={"env": settings.Env()}))
    agent = Agent.__new__(Agent)
    agent._begin(config, hierarchy, saved.spaces, None)
    agent._opened, agent._data = saved, offline.data_for(config.data, saved.spaces)
    return agent
