"""Two tasks whose best policy for any preference is known exactly, by backward induction."""

import gymnasium
import numpy as np
from scipy.stats import poisson

MOST_ARRIVALS = 12


class Solvable(gymnasium.Env):
    """A state is a few counts, and each step brings a Poisson number of arrivals at a rate that follows the clock."""

    shape: tuple[int, ...]  # of the counts
    rates: np.ndarray  # [steps]
    period: int
    names: tuple[str, ...]

    def __init__(self, objectives=3):
        self.reward_names = self.names[:objectives]
        self.observation_space = gymnasium.spaces.Box(-1, max(self.shape), (len(self.shape) + 3,), np.float32)
        chances = poisson.pmf(np.arange(MOST_ARRIVALS + 1), self.rates[:, None])
        self.chances = chances / chances.sum(1, keepdims=True)

    def dynamics(self, counts, action, arrivals):
        """The next counts and the rewards, each a tuple of arrays."""
        raise NotImplementedError

    def observe(self, counts, t):
        phase = 2 * np.pi * t / self.period
        parts = np.broadcast_arrays(*counts, np.sin(phase), np.cos(phase), 1 - t / len(self.rates))
        return np.stack(parts, -1).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.counts, self.t = (0,) * len(self.shape), 0
        return self.observe(self.counts, 0), {}

    def step(self, action):
        arrivals = self.chances[self.t].cumsum().searchsorted(self.np_random.random())
        self.counts, reward = self.dynamics(self.counts, int(action), arrivals)
        self.t += 1
        reward = np.array(reward[: len(self.reward_names)], float)
        return self.observe(self.counts, self.t), reward, self.t == len(self.rates), False, {}

    def solve(self, weights):
        """The best policy, as a function of the counts and the step."""
        *counts, action, arrivals = np.indices((*self.shape, self.action_space.n, MOST_ARRIVALS + 1))
        after, rewards = self.dynamics(tuple(counts), action, arrivals)
        paid, value, best = np.tensordot(weights, rewards, 1), np.zeros(self.shape), {}
        for t in reversed(range(len(self.rates))):
            q = (paid + value[after]) @ self.chances[t]
            value, best[t] = q.max(-1), q.argmax(-1)
        return lambda counts, t: best[t][counts]

    def play(self, policy, episodes=1000):
        """Mean returns, always on the same episodes."""
        rng, counts, total = np.random.default_rng(0), tuple(np.zeros((len(self.shape), episodes), int)), 0
        for t, chances in enumerate(self.chances):
            counts, rewards = self.dynamics(counts, policy(counts, t), rng.choice(len(chances), episodes, p=chances))
            total += np.mean(rewards, 1)
        return total


class Bakery(Solvable):
    """Four weeks. Loaves are ordered in pairs for tomorrow, and thrown away after their second day."""

    shape, period, names = (11, 11), 7, ("profit", "waste", "shortage")  # fresh loaves, and yesterday's
    rates = np.tile([2, 2, 3, 3, 5, 7, 1], 4)
    action_space = gymnasium.spaces.Discrete(6)

    def dynamics(self, counts, action, arrivals):
        fresh, stale = counts
        sold, wasted = np.minimum(arrivals, fresh + stale), np.maximum(stale - arrivals, 0)
        profit = 3.0 * sold - 1.2 * 2 * action - 2.0 * (action > 0)
        return (2 * action, fresh + stale - sold - wasted), (profit, -wasted, sold - arrivals)


class Servers(Solvable):
    """Two days by the hour. One server can be started or stopped each hour, and each does two jobs from the next."""

    shape, period, names = (21, 6), 24, ("delay", "energy", "starts")  # waiting jobs, and servers
    rates = 3.5 - 3 * np.cos(np.arange(48) * np.pi / 12)
    action_space = gymnasium.spaces.Discrete(3)

    def dynamics(self, counts, action, arrivals):
        waiting, servers = counts
        left, running = np.maximum(waiting + arrivals - 2 * servers, 0), np.clip(servers + action - 1, 0, 5)
        return (np.minimum(left, 20), running), (-0.2 * left, -0.5 * running, -2.0 * (running > servers))


class Ring(gymnasium.Env):
    """For timing: a walk of 50 steps round a ring, where each objective pays most at a place of its own."""

    observation_space, action_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32), gymnasium.spaces.Discrete(3)

    def __init__(self, objectives):
        self.places = 2 * np.pi * np.arange(objectives) / objectives

    def observe(self):
        return np.array([np.sin(self.angle), np.cos(self.angle)], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.angle, self.t = self.np_random.uniform(0, 2 * np.pi), 0
        return self.observe(), {}

    def step(self, action):
        self.angle, self.t = self.angle + 0.3 * (action - 1), self.t + 1
        return self.observe(), np.cos(self.angle - self.places), False, self.t == 50, {}
