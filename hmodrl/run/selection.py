"""Periodic evaluation, and the choice of the best parameters, at a cost in proportion to the training."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from hmodrl.errors import UserError
from hmodrl.hierarchy.evaluate import Scores, evaluate
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Member
from hmodrl.hierarchy.record import Tally
from hmodrl.hierarchy.rollout import Step
from hmodrl.monitor.board import control
from hmodrl.objectives.preference import as_weights
from hmodrl.objectives.reward import RewardObjective
from hmodrl.run import CHOOSING, CONFIRMING
from hmodrl.run.plan import Plan

CHECKS, EPISODES = 20, 40  # at most, unless the config gives its own
SHARE = 0.35  # of the training steps for the evaluations, and as much again for the last comparison
CANDIDATES, CONFIRMING_EPISODES = 3, 1000


class Judge:
    """Scores episodes by what the user asked for.

    That is the preference, if there is one. Where every module is paid from the environment's reward, it is what they
    are paid together. Where none is, it is what the top layer's objectives pay. Otherwise it is the reward, summed.
    """

    def __init__(self, hierarchy: Hierarchy, components: int, preference: np.ndarray | None = None) -> None:
        members = [member for layer in hierarchy.layers for member in layer.members]
        paid = [member.objective for member in members if isinstance(member.objective, RewardObjective)]
        self.members: list[Member] = [] if paid else hierarchy.layers[0].members
        self.weighting = np.ones(components)
        with suppress(UserError):  # a frozen module may have learned from another reward
            if len(paid) == len(members):
                self.weighting = np.unique([objective.weighting * objective.scale for objective in paid], axis=0).sum(0)
        if preference is not None:
            self.members, self.weighting = [], preference
        self._returns: list[float] = []
        self._totals: Any = 0.0
        self._reached: Any = False

    def __call__(self, step: Step) -> None:
        if not self.members:
            return
        now = step.transition
        paid, reached = np.zeros((2, len(self.members), len(now.ended)))
        for index, member in enumerate(self.members):
            paid[index], reached[index] = member.objective(now)
            paid[index] += member.dying * (now.terminated & (reached[index] == 0))
        counts = np.logical_not(self._reached) & (True if now.idle is None else ~now.idle)
        self._totals = self._totals + (paid * counts).sum(0)
        self._returns += self._totals[now.ended].tolist()
        self._totals, self._reached = self._totals * ~now.ended, (self._reached | (counts & (reached > 0))) & ~now.ended

    def score(self, scores: Scores) -> float:
        return float(np.mean(self._returns) if self.members else (scores.returns @ self.weighting).mean())


class Selection:
    """`state` is what a checkpoint keeps of it. `trained` is always the steps of the training that it watches."""

    def __init__(self, plan: Plan, state: dict[str, Any], keeps_best: bool, tick: Callable[[int], None]) -> None:
        """`tick` is told of the steps as they are taken."""
        self.plan, self.settings, self.keeps_best, self.tick = plan, plan.config.eval, keeps_best, tick
        self.checks = CHECKS if self.settings.checks is None else self.settings.checks
        self.state = state
        for key, start in {"candidates": [], "spent": 0, "longest": 0}.items():
            state.setdefault(key, start)

    def check(self, trained: int, step: int) -> dict[str, float]:
        """Evaluate, if enough steps have been saved up for it. Gives the scalars to log."""
        state, config = self.state, self.plan.config
        allowance, at_once = SHARE * trained - state["spent"], self.plan.task.copies or 1
        rounds = int(allowance // (at_once * (self.plan.task.time_limit or state["longest"] or max(allowance, 1))))
        if self.settings.checks is None and rounds < 1:
            return {}
        episodes = self.settings.check_episodes or min(max(rounds, 1) * at_once, EPISODES)
        unlimited = self.settings.checks is not None or self.settings.check_episodes is not None
        shared = config.log_points and any(len(layer.members) > 1 for layer in self.plan.hierarchy.layers)
        tally = Tally(self.plan.hierarchy, self.plan.task) if shared else None
        scores, score = self._play(episodes, CHOOSING, math.inf if unlimited else trained - state["spent"], tally)
        if score is None:
            state["longest"] = max(state["longest"], scores.steps // episodes)
            return {}
        state["longest"] = int(scores.lengths.max())
        if self.keeps_best:
            candidate = {
                "score": score,
                "step": step,
                "length": scores.steps / episodes,
                "state": self.plan.hierarchy.get_state(),
            }
            ranked = sorted([*state["candidates"], candidate], key=lambda one: (-one["score"], -one["step"]))
            state["candidates"] = ranked[: 1 if self.settings.check_episodes else CANDIDATES]
        found = {"eval/return": scores.mean} | ({} if math.isclose(score, scores.mean) else {"eval/score": score})
        return found | (control(tally.turns(episodes)) if tally else {})

    def keep(self, trained: int, step: int) -> int:
        """Give the hierarchy its best parameters, and say of which step they are.

        A few episodes can flatter a policy, above all one that rarely crashes. So an earlier step must also beat the
        last on fresh episodes.
        """
        hierarchy, candidates = self.plan.hierarchy, self.state["candidates"]
        if not candidates or candidates[0]["step"] == step:
            return step
        best = candidates[0]
        if self.settings.check_episodes is None:
            last: dict[str, Any] = {"step": step, "state": hierarchy.get_state()}
            rivals = [last, *sorted((one for one in candidates if one["step"] != step), key=lambda one: -one["step"])]
            limit = min(self.state["spent"] + SHARE * trained, trained)
            lengths = sum(rival.get("length", self.state["longest"]) for rival in rivals)
            episodes = int(min(0.8 * (limit - self.state["spent"]) / max(lengths, 1), CONFIRMING_EPISODES))
            best_score = -math.inf
            for rival in rivals if episodes > 0 else ():
                hierarchy.set_state(rival["state"])
                _, score = self._play(episodes, CONFIRMING, limit - self.state["spent"])
                if score is not None and score > best_score:
                    best, best_score = rival, score
        hierarchy.set_state(best["state"])
        return best["step"]

    def _play(self, episodes: int, stream: int, budget: float, tally: Tally | None = None) -> tuple[Scores, Any]:
        """The score is None if the budget ran out first."""
        config, hierarchy, task = self.plan.config, self.plan.hierarchy, self.plan.task
        preferred = config.preference is not None or any(layer.checked for layer in hierarchy.layers)
        preference = as_weights(config.preference, task.spaces) if preferred else None
        judge = Judge(hierarchy, max(task.spaces.rewards, 1), preference)

        def watch(step: Step) -> None:
            judge(step)
            self.tick(len(step.transition.ended))
            if tally:
                tally(step)

        scores = evaluate(hierarchy, task, episodes, (config.seed, stream), config.eval.max_steps, 1, watch, budget)
        self.state["spent"] += scores.steps
        return scores, judge.score(scores) if len(scores.returns) == episodes else None
