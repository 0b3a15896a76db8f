"""Values are means, whatever the sizes of the rewards and the observations, and whenever those show."""

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation, NormalizeObservation, NormalizeReward
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import Bit, Scripted

import hmodrl
from hmodrl import UserError

QUICK = {"replay_ratio": 0.05, "num_envs": 32, "batch_size": 512, "target_every": 10}  # and the default loss and scales


def numbers(*shape, dtype=np.float32):
    return spaces.Box(-np.inf, np.inf, shape, dtype)


def test_a_late_large_reward_counts_in_full_after_small_ones():
    def pay(step, action, rng):
        return -0.01 if step < 3 else float(rng.random() < 0.3) if action else 0.1

    agent = hmodrl.Agent(lambda: Scripted(pay, 4), trainer=QUICK).learn(20_000)
    assert agent.action_values(3)["dqn"] == pytest.approx([0.1, 0.3], abs=0.03)


def test_a_gamble_that_loses_on_average_is_not_taken():
    def pay(step, action, rng):
        return 1.0 if action == 0 else -100.0 if rng.random() < 0.025 else 2.0

    agent = hmodrl.Agent(lambda: Scripted(pay), trainer=QUICK | {"epsilon": 0.8}).learn(24_000)
    assert agent.action_values(0)["dqn"] == pytest.approx([1, -0.55], abs=0.4)  # twice the error of its 9,000 tries


def test_rewards_that_grow_a_million_times_after_the_warm_up_are_learned():
    def pay(step, action, rng):
        return 1e-3 * action if step < 40 else 1e3 * (1 + action)

    trainer = {"learning_rate": 0.01, "batch_size": 256, "epsilon": 1, "max_repeat": 1}
    agent = toys.agent(lambda: Scripted(pay, 41), gamma=0, trainer=trainer).learn(3000)
    assert agent.action_values(40)["dqn"] == pytest.approx([1e3, 2e3], rel=0.05)


class RandomTask(gymnasium.Env):
    """Three states, each shown as a corner, scaled and shifted. One reward in ten is far from the others."""

    action_space = spaces.Discrete(2)

    def __init__(self, seed, size, offset, scale):
        rng = np.random.default_rng(seed)
        self.moves, self.means = rng.dirichlet(np.ones(3), (3, 2)), size * rng.uniform(-1, 1, (3, 2))
        self.skew, self.corners = size * rng.uniform(-3, 3, (3, 2)), offset + scale * np.eye(3)
        self.observation_space = numbers(3, dtype=np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(3))
        return self.corners[self.state], {}

    def step(self, action):
        rare, draw = self.np_random.random(2)
        reward = self.means[self.state, action] + self.skew[self.state, action] * ((rare < 0.1) - 0.1)
        self.state = int(np.searchsorted(self.moves[self.state, action].cumsum()[:2], draw))
        return self.corners[self.state], reward, False, False, {}

    def exact(self, gamma):
        q = np.zeros((3, 2))
        for _ in range(100):
            q = self.means + gamma * self.moves @ q.max(1)
        return q


@settings(max_examples=6)
@given(
    seed=st.integers(0, 1000),
    size=st.integers(-3, 3),
    offset=st.sampled_from([0, -1e3, 1.7e9]),
    scale=st.integers(-4, 6),
)
@pytest.mark.slow
def test_learned_values_are_those_of_dynamic_programming(seed, size, offset, scale):
    """Clipping the rare rewards would be off by up to 0.3 of the size a step, and so by 0.6 in all."""
    task = RandomTask(seed, 10.0**size, offset, 10.0**scale)
    options = QUICK | {"epsilon": 0.8, "max_repeat": 1}
    agent = hmodrl.Agent(
        lambda: RandomTask(seed, 10.0**size, offset, 10.0**scale), gamma=0.5, trainer=options, eval={"checks": 0}
    )
    found = agent.learn(12_000).action_values(task.corners)["dqn"]
    assert found / 10.0**size == pytest.approx(task.exact(0.5) / 10.0**size, abs=0.1)


def blob(bit, shape, dtype, low, step):
    picture = np.full(shape, low, dtype)
    picture[2, 3] += step * bit
    return picture


SHOWN = {
    "stacked tables near 1,000": lambda: FrameStackObservation(
        Bit(numbers(3, 2), lambda b, *_: np.full((3, 2), 1000 + b, "f")), 4
    ),
    "a time stamp": lambda: Bit(numbers(1, dtype=float), lambda b, *_: np.array([1.7e9 + 30 * b])),
    "a time stamp declared as float32": lambda: Bit(numbers(1), lambda b, *_: np.array([1.7e9 + 0.01 * b])),
    "a large integer": lambda: Bit(spaces.Box(0, 2**50, (1,), np.int64), lambda b, *_: np.array([2**45 + b])),
    "a tiny number": lambda: Bit(numbers(1), lambda b, *_: np.float32([1e-12 * b])),
    "a field of pressures": lambda: Bit(numbers(6, 6, 1), lambda b, *_: blob(b, (6, 6, 1), "f", 1e5, 0.1)),
    "a faint picture": lambda: Bit(spaces.Box(0, 255, (6, 6), np.uint8), lambda b, *_: blob(b, (6, 6), "u1", 100, 1)),
}  # fmt: skip


@pytest.mark.parametrize("name", SHOWN)
def test_a_bit_is_read_at_any_offset_and_scale_and_after_saving(tmp_path, name):
    run = toys.agent(SHOWN[name], trainer={"learning_rate": 0.005}).learn(800).save(tmp_path)
    assert hmodrl.evaluate(run, trust=True)["return_mean"] == 1


@pytest.mark.parametrize(
    "show",
    [
        lambda bit, time, rng: np.float32([bit, rng.normal() * (1e-5 if time < 130 else 1)]),
        lambda bit, time, rng: np.float32([bit, 0 if time < 130 else 1e6 + rng.normal()]),
    ],
    ids=["noise that grows", "a constant that jumps"],
)
def test_an_input_that_changes_its_size_after_the_warm_up_drowns_no_other(show):
    agent = toys.agent(lambda: Bit(numbers(2), show, 260), gamma=0.5, eval={"max_steps": 260}).learn(2400)
    assert agent.evaluate(5)["return_mean"] > 250


def test_a_bit_that_shows_only_after_the_warm_up_is_read_however_small():
    env = Bit(numbers(1), lambda bit, time, rng: np.float32([1e-6 * bit * (time >= 130)]), 260)
    assert toys.agent(env, gamma=0.5, eval={"max_steps": 260}).learn(2400).evaluate(5)["return_mean"] > 180  # of 195


def test_an_observation_that_its_spaces_type_cannot_hold_is_refused_by_name():
    env = Bit(spaces.Dict(lamp=spaces.Box(0, 255, (2, 2), np.uint8)), lambda b, *_: {"lamp": np.full((2, 2), 0.9 * b)})
    with pytest.raises(UserError, match=r"lamp should be image.*0\.9"):
        toys.agent(env).learn(100)


def shifted_bit():
    return Bit(numbers(1), lambda bit, *_: np.float32([10 + bit]))


def test_a_normalising_wrapper_gives_the_same_numbers_in_training_evaluation_and_load_env(tmp_path):
    wrappers = [NormalizeObservation, NormalizeReward]
    run = toys.train(tmp_path, shifted_bit, env={"wrappers": wrappers}, steps=800)
    agent, env = hmodrl.load(tmp_path, trust=True), hmodrl.load_env(tmp_path, trust=True)
    seen = [(env.reset(seed=seed)[0], env.unwrapped.bit) for seed in range(20)]
    assert all(agent.predict(obs)[0] == bit and obs == pytest.approx(2 * bit - 1, abs=0.15) for obs, bit in seen)
    assert hmodrl.evaluate(tmp_path, trust=True) == run.summary["eval"] and run.summary["eval"]["return_std"] < 1e-9
    assert run.summary["calibration_steps"] == 1000
