"""The planner for tasks over events. It keeps the task's progress, and names the event that is to come next.

That event's skill, a DQN module below, then acts. Where the planner's tabular model knows the place, it also hands
down the value of each move, and the module `route` follows those to the place that is best for the whole task.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hmodrl.arrays import Observation, State, choose
from hmodrl.errors import UserError
from hmodrl.networks.module import EVENTS, Module
from hmodrl.rgoal import automaton
from hmodrl.rgoal.automaton import DONE, FAILED, Term
from hmodrl.rgoal.outline import outline
from hmodrl.rgoal.places import UNKNOWN, coded, located
from hmodrl.rgoal.planner import steps_for
from hmodrl.rgoal.survey import no_model
from hmodrl.rgoal.task_plan import TaskPlan
from hmodrl.rgoal.think import GIVE_UP, HOPELESS, LABEL, TARGET, graph_of
from hmodrl.settings import Count, Name
from hmodrl.spaces import MASK, Part, Spaces

ROUTE, KNOWN = "route", "route_known"  # the parts that it hands down
BOREDOM = 0.5  # steps added to a move's cost each time it has led no nearer, where places are tiles
IMMINENT = 1.5  # a skill that expects its event within fewer steps than this expects it at once


class RouteModule(Module):
    """Takes the moves that the planner above hands down."""

    def __call__(self, obs: Observation, state: State, first: np.ndarray) -> tuple[np.ndarray, State]:
        return obs[ROUTE], None


class TasksModule(Module):
    """`patience`: after this many steps along the route with no gain, the skill takes over for as many."""

    def __init__(self, spaces: Spaces, env_spaces: Spaces, events: list[Name], patience: Count = 20) -> None:
        if env_spaces.branches:
            raise UserError("a task's planner cannot take an action with this many combinations.")
        if missing := [name for name in events if name not in spaces.outputs]:
            raise UserError(f"the planner needs a layer below with a skill for each event: {missing[0]} has none.")
        self.spaces, self.actions, self.events, self.patience = spaces, env_spaces.actions, tuple(events), patience
        self.hands = {ROUTE: Part(kind="numbers", shape=(self.actions,)), KNOWN: Part(kind="flags", shape=())}
        self.task: Term | None = None
        self._mark = 0  # tells one task from another in a state
        self._outputs = np.array([spaces.outputs.index(name) for name in events])
        legs = {"legs": np.zeros((0, 5), np.int64), "leg_costs": np.zeros(0)}
        self.set_weights(no_model(spaces.parts) | legs)

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        places = len(weights["places"])
        fits = weights["widths"].shape == no_model(self.spaces.parts)["widths"].shape
        fits = fits and len(weights["leg_costs"]) == len(weights["legs"]) and all(weights["leg_costs"] > 0)
        if not (fits and len(weights["positions"]) == places and np.isin(weights["starts"], range(places)).all()):
            raise UserError("The planner's saved model is damaged.")
        self.weights, count = dict(weights), len(self.events)
        self._moves = graph_of(weights["moves"], places, self.actions)
        self._legs = graph_of(weights["legs"], count, count)._replace(cost=weights["leg_costs"].astype(float))
        self._arrivals = {choice: (target, label) for _, choice, target, label, _ in weights["legs"].tolist()}
        self._plan: TaskPlan | None = None

    def look_below(self, values: Callable, members: Mapping[str, Any]) -> None:
        if missing := [name for name in self.events if name not in members]:
            raise UserError(f"The planner needs a skill for each event, and {missing[0]} has none.")
        self._below, self._skills = values, [members[name] for name in self.events]
        self._columns = [list(members).index(name) for name in self.events]
        for skill in self._skills:
            if unread := skill.spaces.parts.keys() - self.spaces.parts.keys():
                raise UserError(f"The planner's inputs must include {', '.join(unread)}, which {skill.name} reads.")

    def set_task(self, task: Any, check: bool) -> None:
        """With `check`, a task that it knows no way to do is refused, and nothing changes."""
        term = None if task is None else automaton.parse(task, self.events)
        plan = TaskPlan(term, self._moves, self._legs) if term else None
        if check and plan and len(self.weights["moves"]) + len(self._arrivals) and (reason := self.obstacle(plan)):
            raise UserError(reason)
        self.task, self._plan = term, plan
        self._mark = zlib.crc32(repr(term).encode())

    @property
    def plan(self) -> TaskPlan:
        self._plan = self._plan or TaskPlan(self.task or automaton.FINISHED, self._moves, self._legs)
        return self._plan

    def obstacle(self, plan: TaskPlan) -> str | None:
        """Why the task cannot be done, if it cannot."""
        start, starts = plan.automaton.start, self.weights["starts"]
        by_skills = self._by_skill(plan, start, np.ones(len(self.events))).min() < HOPELESS
        costs = plan.moves.table[start, starts if len(starts) else slice(-1)]
        if costs.min() < HOPELESS if len(costs) else by_skills:
            return None
        wanted = automaton.named(automaton.awaited(plan.automaton.tasks[start]), self.events)
        if unseen := [name for name in wanted if self.events.index(name) not in self._arrivals]:
            return (
                f"The task cannot be done: {', '.join(unseen)} never happened in training. "
                "Check that `info` has that key when it does, or learn for longer."
            )
        if not by_skills:
            return "The task cannot be done: whatever would finish it is forbidden by `never`, or ends the episode."
        return (
            "The task cannot be done by any way that was found in training: each needs an event that `never` forbids, "
            "or cannot be walked in that order. If there is another way, learn for longer."
        )

    def skill_costs(self, obs: Observation, state: State, first: np.ndarray) -> tuple[np.ndarray, State]:
        """The steps that each skill expects until its event, after each action, `[envs, events, actions]`."""
        values, state = self._below(obs, state, first)
        values = values[:, self._columns]
        gammas, gaps = np.array([[[m.settings.gamma or 0.0], [m.gap]] for m in self._skills]).swapaxes(0, 1)
        costs = steps_for(values + gaps * (values.max(2, keepdims=True) - values), gammas).clip(1)
        return np.where(obs[MASK][:, None], costs, GIVE_UP) if MASK in obs else costs, {"banks": state}

    def __call__(self, obs: Observation, state: State, first: np.ndarray) -> tuple[np.ndarray, State]:
        plan, envs = self.plan, len(first)
        skills, below = self.skill_costs(obs, state and state["below"], first)
        progress, fresh = np.full(envs, plan.automaton.start), first | (state is None or state["task"] != self._mark)
        for env in np.flatnonzero(~fresh).tolist():
            progress[env] = plan.step(state["progress"][env], int(obs[EVENTS][env]))
        now: dict[str, Any] = {
            "least": np.full(envs, np.inf),  # the least cost along the route since the last progress
            "idle": np.zeros(envs, np.int64),  # steps since then
            "tried": np.zeros((envs, self.actions)),  # the moves taken since then
        }
        if state is not None:
            now = {key: choose(fresh | (progress != state["progress"]), x, state[key]) for key, x in now.items()}
        codes = coded([obs[name] for name in self.spaces.parts], self.weights["widths"])
        now |= {"progress": progress, "place": located(self.weights["places"], codes), "skills": skills.min(2)}
        allowed = obs[MASK].copy() if MASK in obs else np.ones((envs, self.actions), bool)
        now["hands"] = {ROUTE: np.zeros(allowed.shape, np.float32), KNOWN: np.ones(envs, bool), MASK: allowed}
        values = np.full((envs, self.spaces.actions), -GIVE_UP)
        for env in range(envs):
            if progress[env] in (DONE, FAILED) or not (by_event := self._by_route(now, env)):
                by_event = self._by_skills(now, env, skills[env])
            values[env, self._outputs[list(by_event)]] = [-cost for cost in by_event.values()]
        return values, now | {"below": below, "task": np.full(envs, self._mark)}

    def _by_route(self, now: dict[str, Any], env: int) -> dict[int, float]:
        """Hands down the moves' values, and gives the next event with the cost until the end. Empty without a route."""
        progress, place, moves = now["progress"][env], now["place"][env], self.plan.moves
        if place == UNKNOWN or (cost := moves.table[progress, place]) >= HOPELESS:
            return {}
        costs = np.where(now["hands"][MASK][env], moves.by_choice(progress, place, self.actions), 2 * GIVE_UP)
        if self.weights["widths"].any():  # within one tile, a move may work here and meet a wall there
            now["idle"][env] += 1
            if cost < now["least"][env]:
                now["least"][env], now["idle"][env], now["tried"][env] = cost, 0, 0
            if now["idle"][env] // self.patience % 2:
                return {}
            costs = costs + BOREDOM * now["tried"][env]
            now["tried"][env, costs.argmin()] += 1
        if costs.min() >= HOPELESS or not (landmark := moves.next_landmark(progress, place)):
            return {}
        now["hands"][ROUTE][env] = -costs
        return {(landmark[0] & self.plan.automaton.tasks[progress].reads).bit_length() - 1: cost}

    def _by_skills(self, now: dict[str, Any], env: int, skills: np.ndarray) -> dict[int, float]:
        """The cost until the end by way of each event. Masks the actions at which a forbidden event is imminent."""
        progress, allowed = now["progress"][env], now["hands"][MASK][env]
        costs = self._by_skill(self.plan, progress, skills.min(1))
        if costs.min() >= HOPELESS:  # nothing is left to do, so it keeps out of the way of every event
            now["hands"][ROUTE][env] = self._quiet(now["place"][env], skills)
            return {}
        forbidden = [e for e in self._arrivals if self.plan.step(progress, 1 << e) == FAILED]
        if (safe := allowed & (skills[forbidden] >= IMMINENT).all(0)).any():
            allowed[:] = safe
        now["hands"][KNOWN][env] = False
        return dict(enumerate(costs))

    def _by_skill(self, plan: TaskPlan, progress: int, first_legs: np.ndarray) -> np.ndarray:
        costs = np.full(len(self.events), GIVE_UP)
        for event, (target, label) in self._arrivals.items():
            if (after := plan.step(progress, label)) != progress:
                costs[event] = min(first_legs[event] + plan.legs.table[after, target], GIVE_UP)
        return costs

    def _quiet(self, place: int, skills: np.ndarray) -> np.ndarray:
        if place == UNKNOWN:
            return skills.min(0)
        g, values = self._moves, np.full(self.actions, -2.0)
        for option in range(g.options[place], g.options[place + 1]):
            outcomes = slice(g.outcomes[option], g.outcomes[option + 1])
            eventful = (g.labels[g.label[outcomes]] != 0) | (g.target[outcomes] == len(self.weights["places"]))
            values[g.choice[option]] = -g.chance[outcomes] @ eventful
        return values

    def landmarks(self) -> dict[tuple[int, int], tuple[str, Any]]:
        """Each pair of a label and a place at which it happens, with its name and position."""
        moves, positions, found = self.weights["moves"], self.weights["positions"], {}
        pairs = np.unique(moves[moves[:, LABEL] != 0][:, [LABEL, TARGET]], axis=0).tolist()
        counts, numbers = Counter(label for label, _ in pairs), Counter[int]()
        for label, place in pairs:
            numbers[label] += 1
            name = "+".join(automaton.named(label, self.events)) + f" {numbers[label]}" * (counts[label] > 1)
            found[label, place] = name, (positions[place].tolist() or None) if place < len(positions) else None
        return found

    def outline(self, state: State, env: int) -> dict[str, Any]:
        plan, progress, place = self.plan, int(state["progress"][env]), state["place"][env]
        status = {DONE: "done", FAILED: "failed"}.get(progress, "under way")
        task = {"status": status, "left": automaton.written(plan.automaton.tasks[progress], self.events)}
        legs, landmarks, costs = [], self.landmarks(), plan.moves
        if not state["hands"][KNOWN][env]:
            costs, event = plan.legs, int(self._by_skill(plan, progress, state["skills"][env]).argmin())
            landmarks = {(label, place): (self.events[e], None) for e, (place, label) in self._arrivals.items()}
            place, label = self._arrivals[event]
            legs, progress = [(self.events[event], state["skills"][env, event])], plan.step(progress, label)
        while place != UNKNOWN and (landmark := costs.next_landmark(progress, place)):
            label, after, there = landmark
            legs.append((landmarks[label, there][0], costs.table[progress, place] - costs.table[after, there]))
            progress, place = after, there
        cost = sum(length for _, length in legs) if progress == DONE else None
        return outline(landmarks.values(), legs, cost, "steps", task if self.task else None)
