"""RGoal as an upper layer: it plans between landmarks, and names the module below that is to act.

The table's states are the landmarks, and its one move is a leg: run the subgoal's module until it meets a
landmark. Between landmarks the planner has no states, so it goes by the lower modules' own values.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hmodrl.arrays import Observation, State, choose
from hmodrl.errors import UserError
from hmodrl.networks.module import Module
from hmodrl.rgoal import kernels
from hmodrl.rgoal.landmarks import Given, Landmarks, discrete
from hmodrl.rgoal.outline import outline
from hmodrl.rgoal.table import NO_ROUTE, Table, new_table
from hmodrl.schema import Configured
from hmodrl.settings import Count
from hmodrl.spaces import Spaces

MAX_LANDMARKS = 200  # thinking takes time in proportion to their cube
NONE = -1
NO_DRAWS = np.random.default_rng(0)  # the kernels take a generator, and a greedy choice never uses it
SWITCH_REWARD = -0.01  # switching is free here: this only breaks ties towards fewer subgoals


def plan(arrivals: np.ndarray, rewards: np.ndarray) -> Table:
    """The table that think mode makes of legs, `[source, subgoal]`: the landmark met, or NONE, and the reward."""
    count = len(arrivals)
    if arrivals.max() >= count:
        raise UserError("The planner's saved legs are damaged.")
    table = new_table(count, range(count), 1, NO_ROUTE)
    table = table._replace(alpha=1.0, beta=np.inf, switch_reward=SWITCH_REWARD)
    kernels.think_through(table, arrivals, rewards, NO_DRAWS)
    return table._replace(alpha=0.0)


def steps_for(values: np.ndarray, gammas: np.ndarray) -> np.ndarray:
    """The steps whose discounted −1s add up to `values`."""
    gammas = gammas.clip(1e-3, 1 - 1e-6)
    return np.log((1 + (1 - gammas) * values).clip(1e-3)) / np.log(gammas)


@dataclass(eq=False)
class PlannerModule(Configured, Module):
    """Plans a route over landmarks, and names the module below that is to act. That layer needs one for each landmark.

    Args:
        landmarks: States, or the environment's own `targets`.
        underfoot: The part of the observation that says which landmark the agent stands on.
        goal: The part that says which is the goal.
        trusted: Off the landmarks, it goes by the values of this many nearest modules.
        patience: A leg fails when its module's value has not risen for this many steps. The planner then thinks
            again without that leg, until the episode ends.
    """

    landmarks: Given | Literal["env.targets"] = "env.targets"
    underfoot: str = "landmark"
    goal: str = "goal"
    trusted: Count = 3
    patience: Count = 6

    trainer = "planner"

    def attach(self, spaces: Spaces) -> None:
        if isinstance(self.landmarks, str):
            raise UserError("the planner needs `landmarks`: states, or env.targets.")
        self.marks = Landmarks(self.landmarks, discrete(spaces, self.underfoot))
        count = len(self.marks)
        discrete(spaces, self.goal)
        if not 1 <= count <= MAX_LANDMARKS:
            raise UserError(f"the planner takes 1 to {MAX_LANDMARKS} landmarks, not {count}.")
        if missing := [name for name in self.marks.names if name not in spaces.outputs]:
            raise UserError(f"the planner needs a layer below with a module for each landmark: {missing[0]} has none.")
        self.spaces = spaces
        self._outputs = np.array([spaces.outputs.index(name) for name in self.marks.names])
        self.arrivals, self.rewards = np.full((count, count), NONE), np.zeros((count, count))  # of each leg
        self.table = self.think()
        self.weights = {"M": self.table.M, "arrivals": self.arrivals, "rewards": self.rewards}
        self.probe: Callable[[int, np.ndarray], int] | None = None  # chooses the legs, in training

    def look_below(self, values: Callable, members: Mapping[str, Any]) -> None:
        names, self._below = list(members), values
        self._present = np.isin(self.marks.names, names)
        self._columns = [names.index(name) if name in members else 0 for name in self.marks.names]
        self._gammas = np.array([members[names[column]].settings.gamma for column in self._columns])
        for name, member in members.items():
            if unread := member.spaces.parts.keys() - self.spaces.parts.keys():
                raise UserError(f"The planner's inputs must include {', '.join(unread)}, which {name} reads.")

    def think(self, blocked: np.ndarray | bool = False) -> Table:
        """A table planned from the known legs, less the `blocked` ones, `[landmarks, landmarks]`."""
        return plan(np.where(blocked, NONE, self.arrivals), self.rewards)

    def __call__(self, obs: Observation, state: State, first: np.ndarray) -> tuple[np.ndarray, State]:
        here, G = self.marks.at(obs[self.underfoot]), self.marks.goals(obs[self.goal])
        costs, below = self._costs(obs, state and state["below"], first)
        envs, count = costs.shape
        now: dict[str, Any] = {
            "goal": G,
            "source": np.full(envs, NONE),  # the landmark where this leg began
            "subgoal": G.copy(),
            "least": np.zeros(envs),  # the least cost that the subgoal's module has reported on this leg
            "idle": np.zeros(envs, np.int64),  # steps since then
            "failed": np.zeros((envs, count), bool),  # subgoals given up since the last landmark
            "taken": np.full((envs, count), NONE),  # the leg last taken from each landmark
            "blocked": np.zeros((envs, count, count), bool),
        }
        if state is not None:
            first = first | (state["goal"] != G)
            now = {key: choose(first, blank, state[key]) for key, blank in now.items()}
        cost = costs[np.arange(envs), now["subgoal"]]
        now["idle"] = np.where(first | (cost < now["least"]), 0, now["idle"] + 1)
        now["least"] = np.minimum(cost, now["least"])
        now["stalled"] = now["idle"] >= self.patience
        now["decided"] = first | now["stalled"] | ((here != NONE) & (here != now["source"]))
        for env in np.flatnonzero(now["decided"]).tolist():
            self._decide(now, env, here[env], costs[env])
        wanted = self._outputs[now["subgoal"], None] == np.arange(self.spaces.actions)
        return wanted - 1.0, now | {"below": below}

    def _decide(self, now: dict[str, Any], env: int, here: int, costs: np.ndarray) -> None:
        source, g, G = (now[key][env] for key in ("source", "subgoal", "goal"))
        failed, taken, blocked = (now[key][env] for key in ("failed", "taken", "blocked"))
        if here not in (NONE, source):
            failed[:] = False
            if taken[here] != NONE:  # that leg has led in a circle
                blocked[here, taken[here]] = True
        elif now["stalled"][env]:
            failed[g] = True
            if source != NONE:
                blocked[source, g] = True
        if here != NONE and self.probe:
            g = self.probe(here, costs)
        else:
            table = self.think(blocked) if blocked.any() and not self.probe else self.table
            if here != NONE and table.M[here, G].max() > NO_ROUTE / 2:
                g, _ = kernels.decide(table, here, G, G, NO_DRAWS)
            else:
                g = self._first_leg(table, G, costs, failed, here)
        if here != NONE:
            taken[here] = g
        now["source"][env], now["subgoal"][env], now["least"][env], now["idle"][env] = here, g, costs[g], 0

    def _first_leg(self, table: Table, G: int, costs: np.ndarray, failed: np.ndarray, here: int) -> int:
        """The best subgoal by its module's cost and the table's value from there on."""
        if here != NONE:
            failed[here] = True
        if failed.all():
            failed[:] = False
        near = np.lexsort((costs, failed))[: min(self.trusted, (~failed).sum())]
        return near[np.argmax(table.M[near, G].max(1) - costs[near])]

    def _costs(self, obs: Observation, state: State, first: np.ndarray) -> tuple[np.ndarray, State]:
        """The steps to each landmark, `[envs, landmarks]`, if its module's value is a discounted −1 a step."""
        values, state = self._below(obs, state, first)
        best = values.max(2)[:, self._columns]
        return np.where(self._present, steps_for(best, self._gammas), -NO_ROUTE), {"banks": state}

    def outline(self, state: State, env: int) -> dict[str, Any]:
        """The first leg costs the fewest steps that its module has expected. The others' costs were measured."""
        g, G, blocked = (state[key][env] for key in ("subgoal", "goal", "blocked"))
        table, names = self.think(blocked) if blocked.any() else self.table, self.marks.names
        legs, known = [(names[g], state["least"][env])], g == G or table.M[g, G].max() > NO_ROUTE / 2
        while known and g != G and len(legs) <= len(names):
            subgoal, _ = kernels.decide(table, g, G, G, NO_DRAWS)
            legs.append((names[self.arrivals[g, subgoal]], -self.rewards[g, subgoal]))
            g = self.arrivals[g, subgoal]
        return outline(self.marks.placed(), legs, sum(cost for _, cost in legs) if known else None, "reward")

    def value(self, obs: Observation) -> np.ndarray:
        """The return expected until the goal, `[envs]`."""
        G = self.marks.goals(obs[self.goal])
        costs, _ = self._costs(obs, None, np.ones(len(G), bool))
        near = costs <= np.sort(costs, 1)[:, : self.trusted][:, -1:]
        return np.where(near, self.table.M.max(2).T[G] - costs, NO_ROUTE).max(1)
