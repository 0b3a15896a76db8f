"""Keeps every step of some episodes: what each layer saw, weighed and chose."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hmodrl.arrays import Observation
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Notes, Trace
from hmodrl.hierarchy.rollout import Rollout, Step
from hmodrl.hierarchy.why import Names, Why, explain, label, names_of
from hmodrl.vector.batch import Envs
from hmodrl.vector.generators import own_randomness
from hmodrl.vector.subenv import LAST_FRAME
from hmodrl.vector.task import Task

MAX_PART_SIZE = 64  # larger parts of the observation, such as images, are not kept


@dataclass(frozen=True, repr=False)
class Turns:
    """Who was in control. Every array has one row for each step, episode after episode."""

    names: dict[str, Names]  # by layer, from the top down
    episode: np.ndarray
    step: np.ndarray  # within the episode, from 0
    winners: dict[str, np.ndarray]  # by layer

    def share(self, layer: str) -> np.ndarray:
        """The share of the steps at which each module was in control, `[modules]`."""
        return self._rate(layer, self.winners[layer])

    def switches(self, layer: str) -> np.ndarray:
        """How often each module took control from another, per 1,000 steps, `[modules]`."""
        winner = self.winners[layer]
        return 1000 * self._rate(layer, winner[(winner != np.roll(winner, 1)) & (self.step > 0)])

    def _rate(self, layer: str, winners: np.ndarray) -> np.ndarray:
        return np.bincount(winners, minlength=len(self.names[layer].modules)) / len(self.step)

    def busiest(self, layer: str, count: int) -> list[int]:
        """The indices, in order, of at most `count` modules: those most often in control."""
        return sorted(np.argsort(-self.share(layer), kind="stable")[:count].tolist())


@dataclass(frozen=True, repr=False)
class Recording(Turns):
    traces: dict[str, Trace]  # by layer, with `[rows]` in place of `[envs]`
    obs: Observation  # what the agent acted on
    action: np.ndarray  # as the environment takes it
    reward: np.ndarray  # [rows, components]
    reward_names: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Recording({self.episode[-1] + 1} episodes, {len(self.step)} steps, layers {list(self.names)})"

    def why(self, step: int, episode: int = 0) -> Why:
        """Why the agent acted as it did at `step`, layer by layer."""
        rows = np.flatnonzero(self.episode == episode)
        if not len(rows):
            raise UserError(f"There are the episodes 0 to {self.episode[-1]}, and no episode {episode}.")
        if not 0 <= step < len(rows):
            raise UserError(f"Episode {episode} has the steps 0 to {len(rows) - 1}, and no step {step}.")
        return explain(self.names, self.traces, rows[step], step)

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything by name, as `numpy.savez` takes it."""
        found = {"episode": self.episode, "step": self.step, "action": self.action, "reward": self.reward}
        found |= {"reward_names": np.array(self.reward_names)} if self.reward_names else {}
        found |= {f"obs.{name}": part for name, part in self.obs.items()}
        for layer, trace in self.traces.items():
            fields = self.names[layer]._asdict() | trace._asdict()
            found |= {f"{layer}/{key}": np.asarray(x) for key, x in fields.items() if not (x is None or callable(x))}
        return found

    def columns(self) -> dict[str, np.ndarray]:
        """Everything as columns `[rows]`, as `pandas.DataFrame` takes them."""
        found = {"episode": self.episode, "step": self.step}
        parts = {"action": self.action, "reward": self.reward} | {f"obs.{k}": x for k, x in self.obs.items()}
        for name, part in parts.items():
            flat = part.reshape(len(part), -1).T
            keys = self.reward_names if name == "reward" and self.reward_names else range(len(flat))
            found |= {name if keys == range(1) else f"{name}.{k}": x for k, x in zip(keys, flat, strict=True)}
        for layer, trace in self.traces.items():
            modules, outputs = self.names[layer]
            found[f"{layer}/winner"] = np.array(modules)[trace.winner]
            found[f"{layer}/output"] = np.array([label(outputs, output) for output in trace.output])
            if trace.decided is not None:
                found[f"{layer}/decided"] = trace.decided
            each = {"accumulator": trace.accumulators, "threshold": trace.thresholds, "fired": trace.fired}
            each |= {f"value/{output}": trace.values[:, :, i] for i, output in enumerate(outputs)}
            for index, module in enumerate(modules):
                found |= {f"{layer}/{module}/{k}": x[:, index] for k, x in each.items() if x is not None}
        return found


class Tally:
    """Is shown each step of a rollout, and keeps only the winners, which costs next to nothing.

    Of n environments, number e plays the episodes e, e + n, e + 2n and so on.
    """

    def __init__(self, hierarchy: Hierarchy, task: Task) -> None:
        self.names = names_of(hierarchy, task.action_names)
        self.clear()

    def clear(self) -> None:
        self._winners: dict[str, list[np.ndarray]] = {layer: [] for layer in self.names}
        self._ended: list[np.ndarray] = []
        self._idle: list[np.ndarray] = []

    def __call__(self, step: Step) -> None:
        ended, idle = step.transition.ended, step.transition.idle
        self._ended.append(ended)
        self._idle.append(np.zeros_like(ended) if idle is None else idle)
        for layer, winners in self._winners.items():
            winners.append(step.traces[layer].winner)

    def turns(self, episodes: int = 1) -> Turns:
        rows, episode = self._rows(episodes)
        step = np.arange(len(rows)) - np.searchsorted(episode, episode)
        return Turns(self.names, episode, step, {k: np.concatenate(x)[rows] for k, x in self._winners.items()})

    def _rows(self, episodes: int) -> tuple[np.ndarray, np.ndarray]:
        """Where the steps of the first `episodes` lie in the flattened `[steps, envs]`, and the episode of each."""
        ended = np.array(self._ended)
        numbers = ((ended.cumsum(0) - ended) * ended.shape[1] + np.arange(ended.shape[1])).ravel()
        numbers[np.ravel(self._idle)] = episodes
        rows = np.argsort(numbers, kind="stable")[: np.count_nonzero(numbers < episodes)]
        return rows, numbers[rows]


class Recorder(Tally):
    """Keeps all of each step."""

    def __init__(self, hierarchy: Hierarchy, task: Task) -> None:
        super().__init__(hierarchy, task)
        self._spaces = task.spaces
        self._parts = [name for name, part in task.spaces.parts.items() if part.size <= MAX_PART_SIZE]

    def clear(self) -> None:
        super().clear()
        self._steps: list[tuple] = []

    def __call__(self, step: Step) -> None:
        super().__call__(step)
        now = step.transition
        self._steps.append((step.traces, [now.obs[name] for name in self._parts], now.action, now.reward))

    @property
    def envs(self) -> int:
        return len(self._ended[0])

    def recording(self, episodes: int = 1) -> Recording:
        (rows, _), (traces, parts, action, reward) = self._rows(episodes), zip(*self._steps, strict=True)
        times, envs = np.divmod(rows, self.envs)

        def joined(steps: Sequence[Any]) -> Any:
            def notes(row: int) -> Notes:
                return steps[times[row]](envs[row])

            return None if steps[0] is None else notes if callable(steps[0]) else np.concatenate(steps)[rows]

        return Recording(
            **vars(self.turns(episodes)),
            traces={k: Trace(*map(joined, zip(*(step[k] for step in traces), strict=True))) for k in self.names},
            obs=dict(zip(self._parts, map(joined, zip(*parts, strict=True)), strict=True)),
            action=joined(action)
            + (dimensions.starts if (dimensions := self._spaces.dimensions) else self._spaces.first_action),
            reward=joined(reward),
            reward_names=self._spaces.reward_names,
        )


class Moment(NamedTuple):
    step: Step
    frame: np.ndarray | None  # [height, width, 3]: the environment just before the step, if it draws


@contextmanager
def _off_screen() -> Iterator[None]:
    """Pygame would look for a screen and a sound card even to draw an array, and complain of finding none."""
    unset = {"SDL_VIDEODRIVER", "SDL_AUDIODRIVER", "PYGAME_HIDE_SUPPORT_PROMPT"} - os.environ.keys()
    os.environ.update(dict.fromkeys(unset, "dummy"))
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


def _rgb(frame: Any) -> np.ndarray:
    return np.asarray(frame, np.uint8)[:, :, :3]


class Player:
    """Plays one episode of at most `cap` steps, with the environment's pictures while `drawing` is true.

    `skip` picks it from a batch with this seed, as in `Envs`. `last_frame` is the picture after its last step.
    """

    def __init__(
        self, hierarchy: Hierarchy, task: Task, seed: Sequence[int], cap: int, skip: tuple[int, int] = (0, 0)
    ) -> None:
        self.hierarchy, self.task, self.seed, self.cap, self.skip = hierarchy, task, seed, cap, skip
        self.recorder = Recorder(hierarchy, task)
        self.drawing = True
        self.last_frame: np.ndarray | None = None

    def __iter__(self) -> Iterator[Moment]:
        with own_randomness(self.seed), _off_screen(), self._open() as envs:
            rollout = Rollout(self.hierarchy, envs)
            for other in range(1, len(envs)):  # of a vector environment
                envs.retire(other)
            while True:
                frame, step = self._draw(envs), next(rollout)
                self.recorder(step)
                yield Moment(step, frame)
                if step.episodes:
                    if frame is not None and np.ndim(last := step.transition.infos[0].get(LAST_FRAME, 0)):
                        self.last_frame = _rgb(last)
                    return

    def _open(self) -> Envs:
        try:
            return Envs(self.task, self.task.copies or 1, self.seed, self.cap, self.drawing, self.skip)
        except Exception:  # it takes no render_mode. Any other fault comes again below
            self.drawing = False
        return Envs(self.task, self.task.copies or 1, self.seed, self.cap, False, self.skip)

    def _draw(self, envs: Envs) -> np.ndarray | None:
        try:
            frame = envs.render()[0] if self.drawing else None
            return None if frame is None else _rgb(frame)
        except Exception as error:  # drawing is the environment's own code, and the episode is worth more
            logging.getLogger(__name__).warning("The environment cannot draw itself: %s", error)
            self.drawing = False
            return None
