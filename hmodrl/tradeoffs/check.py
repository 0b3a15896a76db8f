"""Plays a layer's policies on real episodes, and offers those that some preference would choose.

Learned values are not safe to choose by: a module can promise the most and then walk into a wall for ever.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hmodrl import schema, settings
from hmodrl.abam.gates.fixed import FixedGate
from hmodrl.abam.mixture import Mixture
from hmodrl.errors import UserError
from hmodrl.hierarchy.evaluate import MAX_ENVS, Scores, evaluate
from hmodrl.hierarchy.layer import Layer
from hmodrl.hierarchy.trainer import Job, Trainer
from hmodrl.objectives.preference import as_weights
from hmodrl.settings import Count, Share
from hmodrl.tradeoffs.arrangements import Arrangement, Arrangements
from hmodrl.tradeoffs.corners import Corners
from hmodrl.tradeoffs.limits import ranges
from hmodrl.tradeoffs.measures import horizon, preferences, undominated
from hmodrl.tradeoffs.preferences import (
    Unmet,
    alone,
    fingerprint,
    is_preference,
    prefer,
    runnable,
    unchecked,
    weighting,
)
from hmodrl.tradeoffs.search import RANDOM_SHARE, Arbiters
from hmodrl.vector.task import Task

SCREENING = {False: 0.75, True: 0.25}  # its share of the budget, by whether returns are noisy
GAIN = {False: 1e-6, True: 0.01}  # of the range of returns: what a new arrangement must add
GRACE = 0.2  # the share of the budget left after screening that is spent before any candidate is dropped
SCREEN, CONFIRM = range(2)  # seeds


def play(job: Job, arrangement: Arrangement, episodes: int, seed: tuple, cap: int, gamma: float, budget: int) -> Scores:
    """Up to `episodes` of at most `cap` steps, within `budget`, with only the arrangement's modules open."""
    layer, before = job.layer, job.layer.mixture
    layer.mixture = Mixture([runnable(settings.Policy(**arrangement), layer, "")], [1.0])
    try:
        task = replace(job.task, time_limit=None)
        return evaluate(job.hierarchy, task, episodes, (*job.seed, *seed), cap, gamma, budget=budget)
    finally:
        layer.mixture = before


def offer(job: Job, policies: list[dict[str, Any]], estimated: bool = False) -> dict[str, Any]:
    """Give the layer its policies, and let the run's preference choose. Gives what a trainer's `finish` says of it."""
    layer, facts = job.layer, {"fingerprint": fingerprint(job.hierarchy), "estimated": estimated}
    layer.checked = schema.parse(settings.Checked, {"policies": policies} | facts)
    chosen = {f"layers.{layer.name}.checked": layer.checked.model_dump()}
    try:
        prefer(job.hierarchy, job.task.spaces, job.preference, job.at_least)
    except Unmet as error:  # the run is kept, without its floors
        prefer(job.hierarchy, job.task.spaces, job.preference)
        return {"chosen": chosen | {"at_least": None}, "refused": str(error)}
    return {"chosen": chosen}


@dataclass
class Candidate:
    """Returns are `[2, components]`: plain, then discounted."""

    arrangement: Arrangement
    screened: Any = None  # the mean return
    length: float = 1.0  # of a screening episode
    cost: float = 1.0  # the steps of a whole one
    returns: list = field(default_factory=list)  # of each confirming episode


class CheckTrainer(Trainer):
    """First it screens each module alone, and random arrangements of a few, on the same `episodes`.

    Then it confirms the modules and the best arrangements on fresh episodes, in rounds in which all meet the same
    ones. A candidate is dropped once it is clearly behind for every preference.
    """

    needs_members = keeps_best = reads_settings = False
    chooses = True
    from_data: str | None = "estimate"

    def __init__(
        self, job: Job, gamma: Share = 0.99, arbiters: Arbiters = None, episodes: Count = 2,
        max_episodes: Count | None = None, max_steps: Count = 10_000,
    ) -> None:  # fmt: skip
        if job.own_task:
            raise UserError("a check plays the whole hierarchy, so it takes no own_task.")
        self.job, self.gamma, self.episodes, self.max_episodes = job, gamma, episodes, max_episodes or math.inf
        self.max_steps = min(max_steps, job.task.time_limit or max_steps)
        self.rng = np.random.default_rng(job.seed)
        self.space = Arrangements(job.layer, (), arbiters, self.rng)
        self.names = sorted((m.name for m in job.layer.members if m.settings.threshold != "closed"), key=_pure_first)
        self.steps = self.updates = 0
        self._start_afresh()

    @staticmethod
    def check_stage(layer: Layer, task: Task, args: dict[str, Any]) -> None:
        if not isinstance(layer.gate, FixedGate):
            raise UserError(
                f"checked policies set the thresholds of {layer.name}, so it can have no gate and no layer above. "
                "For those, start from experiment=search."
            )
        if all(member.settings.threshold == "closed" for member in layer.members):
            raise UserError(f"every module of {layer.name} is closed, so there is nothing to check.")

    def _start_afresh(self) -> None:
        self.candidates = [Candidate(alone(name)) for name in self.names]
        self.began, self.fingerprint = self.steps, fingerprint(self.job.hierarchy)
        self.screened: int | None = None  # the step at which screening ended
        self.tried, self.goal = 0, 0  # arrangements; the episodes that each must have by the end of this round
        self.waiting: list[Arrangement] | None = None
        self.noisy = self.done = False

    def step(self) -> None:
        if self.screened is not None:
            self._confirm()
        elif self.steps - self.began >= SCREENING[self.noisy] * (self.job.steps - self.began):
            self.screened = self.steps
        elif self.tried < len(self.names):
            self._screen(self.candidates[self.tried], self.episodes)
        elif len(self.names) == 1:
            self.screened = self.steps
        elif self.tried == len(self.names) and self.waiting is None:
            self.waiting = self._between()
        elif self._screen(new := Candidate(self._propose()), self.episodes if self.noisy else 1):
            self._admit(new)

    def _screen(self, candidate: Candidate, episodes: int) -> bool:
        left = int(SCREENING[False] * (self.job.steps - self.began)) - (self.steps - self.began)
        cap = horizon(self.gamma, self.max_steps)
        scores = play(self.job, candidate.arrangement, episodes, (SCREEN,), cap, self.gamma, left)
        self.steps += scores.steps
        if len(scores.returns) < episodes:
            self.screened = self.steps
            return False
        self.tried += 1
        self.noisy |= bool(np.ptp(scores.returns, 0).any())
        candidate.screened = np.stack([scores.returns.mean(0), scores.discounted.mean(0)])
        candidate.length = float(scores.lengths.mean())
        candidate.cost = self.max_steps if scores.capped else scores.steps / episodes
        return True

    def _between(self) -> list[Arrangement]:
        """Sums of modules' values, for the weightings between theirs where the front is least known."""
        components = max(self.job.task.spaces.rewards, 1)
        found: list[Arrangement] = []
        trained = {i: weighting(self.job.layer.member(name), components) for i, name in enumerate(self.names)}
        known = [index for index, weights in trained.items() if is_preference(weights)]
        if len(known) > 1:
            returns = np.array([self.candidates[index].screened[1] for index in known])
            corners = Corners(np.array([trained[index] for index in known]), returns)
            while len(found) < 2 * len(known) and (widest := corners.widest())[1] > GAIN[False]:
                parts = corners.parts(widest[0])
                corners.take(widest[0])
                shares = zip(known, (parts / parts.max(initial=1e-30)).tolist(), strict=True)
                modules = {self.names[i]: {"threshold": 0.0, "weight": share} for i, share in shares if share > 0}
                found.append({"connection": {"kind": "sum", "normalize": False}, "modules": modules})
        return [arrangement for arrangement in found if len(arrangement["modules"]) > 1]

    def _propose(self) -> Arrangement:
        if self.waiting:
            return self.waiting.pop(0)
        rng, found = self.rng, self.candidates[len(self.names) :]
        if not found or rng.random() < RANDOM_SHARE:
            names = self._some_modules(1 + rng.geometric(0.5))
            length = self.candidates[self.names.index(names[0])].length
            return self.space.timers(names, length) if rng.random() < 0.5 else self.space.random(names)
        parent, new = found[rng.integers(len(found))], self._some_modules(1)[0]
        modules, connection = dict(parent.arrangement["modules"]), parent.arrangement["connection"]
        if new in modules or rng.random() < 0.5:
            return self.space.near(parent.arrangement)
        if connection.get("decay") and rng.random() < 0.5:
            modules[new] = self.space.timer(connection["decay"], parent.length)
        else:
            modules[new] = modules.pop(str(rng.choice(sorted(modules))))
        return parent.arrangement | {"modules": modules}

    def _some_modules(self, count: int) -> list[str]:
        """Modules that earn the same share one chance of being drawn."""
        returns = np.array([candidate.screened[1] for candidate in self.candidates[: len(self.names)]])
        chances = 1 / (returns[:, None] == returns).all(2).sum(1)
        return self.rng.choice(self.names, min(count, len(self.names)), False, chances / chances.sum()).tolist()

    def _admit(self, new: Candidate) -> None:
        """Keep it if it adds to the others, and let go of the arrangements that it makes needless."""
        if self.adds(new.screened, np.array([old.screened for old in self.candidates])):
            self.candidates.append(new)
            returns = np.array([candidate.screened for candidate in self.candidates])
            kept = {*range(len(self.names)), *undominated(returns[:, 0]), *undominated(returns[:, 1])}
            self.candidates = [self.candidates[index] for index in sorted(kept)]

    def adds(self, new: np.ndarray, others: np.ndarray) -> bool:
        """Whether some preference gains by the returns `new`."""
        weights = self._preferences(others[:, 0])
        return bool((weights @ new[0] - (weights @ others[:, 0].T).max(1)).max() > GAIN[self.noisy])

    def _preferences(self, returns: np.ndarray) -> np.ndarray:
        """In the reward's own units, and in those of each component's range. Utilities then have a range of 1."""
        span, draws = ranges(returns), preferences(returns.shape[1])
        weights = np.vstack(
            [draws, draws / span, np.eye(len(span)), as_weights(self.job.preference, self.job.task.spaces)]
        )
        return weights / (weights @ span)[:, None]

    def _confirm(self) -> None:
        left = self.job.steps - self.steps
        behind = next((one for one in self.candidates if len(one.returns) < self.goal), None)
        if behind is None:
            if self.goal > 1 and self.steps - (self.screened or 0) >= GRACE * (self.job.steps - (self.screened or 0)):
                kept = self.contenders(np.array([one.returns for one in self.candidates]))
                self.candidates = [one for one, keep in zip(self.candidates, kept, strict=True) if keep]
            affordable = int(left / sum(one.cost for one in self.candidates))
            more = min(max(self.goal, 1), max(affordable // 2, 1), MAX_ENVS, self.max_episodes - self.goal)
            self.goal, self.done = self.goal + int(more), more < 1 or (affordable < 1 and self.goal > 0)
            return
        episodes, seed = self.goal - len(behind.returns), (CONFIRM, self.goal)
        scores = play(self.job, behind.arrangement, episodes, seed, self.max_steps, self.gamma, left)
        self.steps += scores.steps
        self.done = len(scores.returns) < episodes  # those that finish in time are the short ones, and do not count
        if not self.done:
            behind.returns += np.stack([scores.returns, scores.discounted], 1).tolist()
            behind.cost = scores.steps / episodes

    def contenders(self, returns: np.ndarray) -> np.ndarray:
        """Which are within two standard errors of the best for some preference, `[candidates]`.

        `returns` is `[candidates, episodes, 2, components]`. Differences are taken episode by episode.
        """
        plain = returns[:, :, 0]
        weights = self._preferences(plain.mean(1))
        best, kept = (plain.mean(1) @ weights.T).argmax(0), np.zeros(len(returns), bool)
        for leader in np.unique(best):
            behind = (plain[leader] - plain) @ weights[best == leader].T
            kept |= (behind.mean(1) <= 2 * standard_error(behind) + 1e-9).any(1)
        return kept

    def offered(self) -> tuple[list[Candidate], np.ndarray]:
        """The undominated candidates, with their returns on the episodes that all have played."""
        played = [candidate for candidate in self.candidates if candidate.returns]
        if not played:
            return [], np.zeros(0)
        episodes = min(len(candidate.returns) for candidate in played)
        returns = np.array([candidate.returns[:episodes] for candidate in played])
        order = np.argsort(-returns[:, :, 1].sum((1, 2)), kind="stable")  # of two that earn the same, the quicker
        means = returns[order].mean(1)
        kept = order[sorted({*undominated(means[:, 0]), *undominated(means[:, 1])})]
        return [played[index] for index in kept], returns[kept]

    def policies(self) -> list[dict[str, Any]]:
        candidates, returns = self.offered()
        if not candidates:  # no episode fitted in the budget
            return unchecked(self.job.layer, self.job.task.spaces)
        plain = returns[:, :, 0]
        facts = zip(candidates, plain.mean(1).tolist(), standard_error(plain).tolist(), strict=True)
        return [c.arrangement | {"returns": x, "errors": e, "episodes": plain.shape[1]} for c, x, e in facts]

    def publish(self) -> None:
        offer(self.job, self.policies())

    def finish(self) -> dict[str, Any]:
        return offer(self.job, self.policies()) | {"candidates": self.tried}

    def metrics(self) -> dict[str, float]:
        name = self.job.layer.name
        return {f"search/{name}/candidates": self.tried, f"search/{name}/contenders": len(self.candidates)}

    def get_state(self) -> dict[str, Any]:
        facts = {
            key: getattr(self, key)
            for key in ("steps", "began", "fingerprint", "screened", "tried", "goal", "noisy", "waiting")
        }
        candidates = [vars(one) | {"returns": np.array(one.returns)} for one in self.candidates]
        return {"facts": facts, "done": self.done, "rng": self.rng.bit_generator.state, "candidates": candidates}

    def set_state(self, state: dict[str, Any]) -> None:
        """A new budget starts a new check, and so do modules that have learned more since."""
        self.steps, self.rng.bit_generator.state = state["facts"]["steps"], state["rng"]
        if state["facts"]["fingerprint"] != self.fingerprint or self.steps == self.job.start:
            self._start_afresh()
            return
        for key in ("began", "screened", "tried", "goal", "noisy", "waiting"):
            setattr(self, key, state["facts"][key])
        self.done = state["done"]
        self.candidates = [Candidate(**one | {"returns": one["returns"].tolist()}) for one in state["candidates"]]


def standard_error(samples: np.ndarray) -> np.ndarray:
    """Of the mean over axis 1. It is 0 for one sample."""
    count = samples.shape[1]
    return samples.std(1) / max(count - 1, 1) ** 0.5


def _pure_first(name: str) -> tuple[bool, str]:
    """A budget that reaches only a few modules goes to the preference's own blend, and then to the objectives'."""
    return name != "blend0", f"{name.startswith('blend')}{name}"
