"""The planner for goals that may lie anywhere. Its landmarks and the passages between them come from experience.

It hands the module below an `offset`: from where the agent is to a subgoal a little way along the route. Lengths are
in strides, the usual distance that one decision covers, so the goal's own units do not matter.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from hmodrl.arrays import Observation, State
from hmodrl.errors import UserError
from hmodrl.networks.module import ABOVE, Module
from hmodrl.rgoal.outline import outline
from hmodrl.rgoal.think import GIVE_UP, HOPELESS, SOURCE, TARGET, Graph, costs_to, graph_of, leg, no_progress
from hmodrl.settings import Count, Positive
from hmodrl.spaces import Part, Spaces

ACHIEVED, DESIRED, OFFSET = "achieved_goal", "desired_goal", "offset"
WALLS = 12  # the obstacles that it remembers in an episode
TOLLS = np.minimum(30 * 4.0 ** np.arange(WALLS), GIVE_UP / (2 * WALLS))  # in strides, for passing through each in turn
WALL_REACH = 5  # strides to each side
GAIN = 0.25  # strides nearer, to count as getting on
WARY = 3  # after 1 / WARY of its patience with no gain, it looks that share as far ahead, for WARY times its patience
ARRIVED = 1.5  # strides from the goal


class GoalsModule(Module):
    """Args:
    position: The part that says where the agent is: achieved_goal, or else the only part.
    goal: The part that says where it should be. "above" takes one of its own sites, as the layer above chooses.
    lookahead: The strides from the agent to its subgoal, along the route.
    patience: After this many decisions with no gain, it assumes an obstacle ahead until the episode ends.
    plans: False heads straight for the goal.
    """

    def __init__(
        self, spaces: Spaces, outputs_above: list[str], position: str | None = None, goal: str = DESIRED,
        lookahead: Positive = 3.0, patience: Count = 10, plans: bool = True,
    ) -> None:  # fmt: skip
        only = next(iter(spaces.parts)) if len(spaces.parts) == 1 else ACHIEVED
        self.position, self.goal, self.sites = position or only, goal, len(outputs_above) * (goal == "above")
        if missing := {self.position, *([] if self.sites else [goal])} - spaces.parts.keys():
            raise UserError(
                f"the observation has no part {min(missing)}. experiment=goals takes a Dict of observation, "
                f"{ACHIEVED} and {DESIRED}, or set `position` and `goal` to some of: {', '.join(spaces.parts)}."
            )
        self.size = spaces.part(self.position).size
        if not self.sites and spaces.part(goal).size != self.size:
            raise UserError(f"{goal} is {spaces.part(goal)}, and {self.position} is {spaces.part(self.position)}.")
        self.spaces, self.lookahead, self.patience, self.plans = spaces, lookahead, patience, plans
        self.hands = {OFFSET: Part(kind="numbers", shape=(self.size,))}
        self.set_weights({
            "landmarks": np.zeros((0, self.size)),
            "passages": np.zeros((0, 5), np.int64),  # as `tallied` gives them
            "sites": np.zeros((self.sites, self.size)),
            "stride": np.ones(self.size),
            "hold": np.ones(1, np.int64),  # the steps in a decision
        })  # fmt: skip

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        shapes = [weights[name].shape for name in ("sites", "stride", "hold")]
        count, passages = len(weights["landmarks"]), weights["passages"]
        if shapes != [(self.sites, self.size), (self.size,), (1,)] or not all(weights["stride"] > 0):
            raise UserError("The planner's saved landmarks are damaged, or are for another number of sites.")
        if not np.isfinite(weights["landmarks"]).all() or (passages[:, TARGET] >= count).any():
            raise UserError("The planner's saved landmarks are damaged.")
        graph, self.weights = graph_of(passages, count, count), dict(weights)
        self._marks = weights["landmarks"] / weights["stride"]
        self._tails, self._heads = self._marks[passages[:, SOURCE]], self._marks[passages[:, TARGET]]
        self._graph = graph._replace(cost=np.linalg.norm(self._heads - self._tails, axis=1) + 0.1)
        self._tree, self._mark = KDTree(self._marks), zlib.crc32(self._marks.tobytes() + passages.tobytes())

    def points(self, part: np.ndarray) -> np.ndarray:
        """`[envs, size]`, in strides."""
        return part.reshape(len(part), self.size) / self.weights["stride"]

    def __call__(self, obs: Observation, state: State, first: np.ndarray) -> tuple[np.ndarray, State]:
        goal = self.weights["sites"][obs[ABOVE]] if self.sites else obs[self.goal]
        return self.towards(self.points(goal), obs, state, first)

    def towards(self, goal: np.ndarray, obs: Observation, state: State, first: np.ndarray) -> tuple[np.ndarray, State]:
        at, envs = self.points(obs[self.position]), len(first)
        if state is None or state["map"][0] != self._mark:
            first, state = first | True, self._blank(envs)
        now = {key: np.array(value) for key, value in state.items() if key != "hands"} | {"goal": goal, "at": at}
        if self.plans and len(self._marks):
            now["walled"][first] = now["wary"][first] = 0
            self._follow(now, first | (goal != state["goal"]).any(1))
            offset = now["subgoal"] - at
        else:
            offset = goal - at
            offset *= np.minimum(self.lookahead / np.linalg.norm(offset, axis=1, keepdims=True).clip(1e-9), 1)
        hands = {OFFSET: (offset * self.weights["stride"]).astype(np.float32)}
        return np.zeros((envs, self.spaces.actions)), now | {"hands": hands}

    def _blank(self, envs: int) -> dict[str, np.ndarray]:
        return {
            "map": np.full(envs, self._mark),
            "goal": np.zeros((envs, self.size)),
            "subgoal": np.zeros((envs, self.size)),
            "beyond": np.zeros(envs),  # the cost from the subgoal on
            "here": np.zeros(envs, np.int64),  # the nearest landmark
            "costs": np.zeros((envs, len(self._marks) + 1)),  # from each landmark to the goal
            "least": np.zeros(envs),  # the least cost from the agent to the goal, since it last thought
            "idle": np.zeros(envs, np.int64),  # steps since then
            "wary": np.zeros(envs, np.int64),  # steps for which its subgoals stay near, and so not behind a corner
            "walls": np.zeros((envs, WALLS, 2, self.size)),  # a point on each, and the direction through it
            "walled": np.zeros(envs, np.int64),  # how many it has met
        }

    def _follow(self, now: dict[str, np.ndarray], fresh: np.ndarray) -> None:
        here, ahead = self._tree.query(now["at"])[1], now["subgoal"] - now["at"]
        left = np.linalg.norm(ahead, axis=1) + now["beyond"]
        gains = (left < now["least"] - GAIN) | (left < ARRIVED)
        now["least"], now["idle"] = np.where(gains, left, now["least"]), np.where(gains, 0, now["idle"] + 1)
        patience = self.patience * self.weights["hold"][0]
        stalled, slowed = ~fresh & (now["idle"] >= patience), ~fresh & (WARY * now["idle"] >= patience)
        turns_wary = slowed & (now["wary"] == 0)
        now["least"][turns_wary], now["wary"] = np.inf, np.where(slowed, WARY * patience, (now["wary"] - 1).clip(0))
        moved, now["here"] = here != now["here"], here
        for env in np.flatnonzero(fresh | stalled | moved | turns_wary).tolist():
            if stalled[env]:
                self._meet_wall(now, env, ahead[env])
            graph = self._tolled(now, env)
            if fresh[env] or stalled[env]:
                stops = np.full(len(self._marks), GIVE_UP)
                stops[self._tree.query(now["goal"][env])[1]] = 0
                now["costs"][env], now["least"][env], now["idle"][env] = costs_to(graph, stops)[0], np.inf, 0
            route = self._route(graph, now, env)
            ahead_by = self.lookahead / (WARY if now["wary"][env] else 1)
            near = route[: np.searchsorted(self._lengths(here[env], route).cumsum(), ahead_by) + 1]
            if len(near) == len(route):
                now["subgoal"][env], now["beyond"][env] = now["goal"][env], 0
            else:
                now["subgoal"][env], now["beyond"][env] = self._marks[near[-1]], now["costs"][env, near[-1]]

    def _meet_wall(self, now: dict[str, np.ndarray], env: int, ahead: np.ndarray) -> None:
        """Just in front of the agent and of its landmark, across the way to the subgoal."""
        direction = ahead / max(np.linalg.norm(ahead), 1e-9)
        front = max((self._marks[now["here"][env]] - now["at"][env]) @ direction, 0) + 0.01
        now["walls"][env, now["walled"][env] % WALLS] = now["at"][env] + front * direction, direction
        now["walled"][env] += 1

    def _tolled(self, now: Mapping[str, np.ndarray], env: int) -> Graph:
        """A wall is not certain, so a passage through one only costs more."""
        graph = self._graph
        for (point, direction), toll in zip(now["walls"][env, : now["walled"][env]], TOLLS, strict=False):
            tails, heads = self._tails - point, self._heads - point
            through = (tails @ direction < 0) & (heads @ direction >= 0)
            graph = graph._replace(cost=graph.cost + toll * through * (np.linalg.norm(tails, axis=1) < WALL_REACH))
        return graph

    def _route(self, graph: Graph, now: Mapping[str, np.ndarray], env: int) -> np.ndarray:
        return graph.target[leg(graph, now["costs"][env : env + 1], no_progress(graph), 0, now["here"][env])]

    def _lengths(self, start: int, route: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._marks[route] - self._marks[np.append(start, route)[:-1]], axis=1)

    def outline(self, state: State, env: int) -> dict[str, Any]:
        """A leg is about one lookahead long, and a stride counts as the steps of one decision."""
        stride, at, goal = self.weights["stride"], state["at"][env], state["goal"][env]
        planned, route = self.plans and len(self._marks), np.zeros(0, np.int64)
        if planned:
            route = self._route(self._tolled(state, env), state, env)
        legs, walked = [], 0.0
        for landmark, length in zip(
            route[:-1], self._lengths(state["here"][env], route) if planned else (), strict=False
        ):
            if (walked := walked + length) >= self.lookahead:
                legs.append((str(landmark), walked))
                at, walked = self._marks[landmark], 0.0
        legs.append(("goal", np.linalg.norm(goal - at)))
        legs = [(name, length * self.weights["hold"][0]) for name, length in legs]
        known = planned and state["costs"][env, state["here"][env]] < HOPELESS
        landmarks = [*enumerate(self.weights["landmarks"].tolist()), ("goal", (goal * stride).tolist())]
        cost = sum(length for _, length in legs) if known else None
        return outline(((str(name), place) for name, place in landmarks), legs, cost, "steps")
