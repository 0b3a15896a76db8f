"""Goals anywhere: hindsight replay below, and a planner over landmarks that it finds."""

import gymnasium
import numpy as np
import pytest
import toys

import hmodrl
from hmodrl.data.explore import Explorer
from hmodrl.spaces import Spaces
from hmodrl.vector.inertia import measured_hold
from hmodrl.vector.task import inspect_task

RING = ["#########", "#.......#", "#.#####.#", "#.#####.#", "#.#####.#", "#.......#", "#########"]
SMALL = {"network": {"hidden": [32, 32]}, "trainer": {"batch_size": 64}, "eval": {"episodes": 20}}


def maze(**args):
    """In millimetres, far from the origin."""
    env = gymnasium.make("hmodrl/Maze-v0", map=RING, max_episode_steps=150, **args)
    space = gymnasium.spaces.Dict(dict.fromkeys(env.observation_space, gymnasium.spaces.Box(0, 1e6, (2,))))
    env = gymnasium.wrappers.TransformObservation(env, lambda obs: {k: 1e3 * x + 5e4 for k, x in obs.items()}, space)
    env.compute_reward = lambda achieved, goal, info: env.unwrapped.compute_reward(achieved / 1e3, goal / 1e3, info)
    return env


@pytest.fixture(scope="module")
def agent():
    return hmodrl.Agent(maze, experiment="goals", **SMALL).learn(24_000)


def journey(agent, env, start, goal):
    """The steps that it takes, or None."""
    env.unwrapped._ends = lambda: np.array([start, goal])
    (obs, _), state = env.reset(seed=0), None
    for steps in range(1, 151):
        action, state = agent.predict(obs, state)
        obs, _, terminated, _, _ = env.step(action)
        if terminated:
            return steps


@pytest.mark.slow
def test_a_goal_behind_a_wall_is_reached_in_any_units(agent):
    assert journey(agent, maze(), (1, 3), (5, 3)) <= 40  # eight cells, of two steps each, and a few bumps
    assert agent.why()["plan"].plan["subgoal"] == "goal"


def test_a_blocked_passage_is_planned_around(agent):
    assert journey(agent, maze(closed=[(3, 1)]), (1, 3), (5, 3)) > 30  # to the wall, and then fourteen cells


def test_it_is_saved_with_its_landmarks_and_drawn(agent, tmp_path):
    loaded = hmodrl.load(agent.save(tmp_path), trust=True)
    assert journey(loaded, maze(), (1, 6), (5, 1)) == journey(agent, maze(), (1, 6), (5, 1))
    assert loaded.evaluate()["return_mean"] >= 0.8
    assert "planner heads for" in hmodrl.report(tmp_path, trust=True).read_text()


def test_an_observation_with_no_goal_is_refused():
    with pytest.raises(hmodrl.UserError, match="no part desired_goal"):
        hmodrl.Agent("CartPole-v1", experiment="goals")


@pytest.mark.slow
def test_the_manager_finds_a_treasure_that_it_is_not_told_of():
    env = {"id": "hmodrl/TreasureMaze-v0", "args": {"map": RING}, "max_steps": 100}
    assert hmodrl.Agent(env, experiment="feudal", **SMALL).learn(32_000).evaluate()["return_mean"] >= 0.6


def test_a_held_action_lasts_its_steps():
    agent, state, decided = toys.agent(toys.Counter, hmodrl.Layer({"dqn": hmodrl.DQN()}, hold=3)), None, []
    for step in range(7):
        _, state = agent.predict(np.float32([0, step]), state)
        decided.append(int(agent.traces["main"].decided[0]))
    assert decided == [1, 0, 0, 1, 0, 0, 1]


@pytest.mark.parametrize(("env_id", "hold"), [("hmodrl/Maze-v0", 1), ("MountainCar-v0", 5)])
def test_the_hold_follows_the_inertia(env_id, hold):
    assert measured_hold(inspect_task(hmodrl.settings.Env(id=env_id))) == hold


def test_a_slow_layer_explores_for_whole_decisions_and_for_its_share_of_the_steps():
    explorer = Explorer(200, Spaces(parts={}, actions=1000), 4, np.random.default_rng(0), period=5)
    explorer.epsilon = 0.3
    outputs = np.array([explorer(np.zeros(200, np.int64), None) for _ in range(500)])
    assert (outputs > 0).mean() == pytest.approx(0.3, abs=0.02)
    assert np.median(np.unique(outputs[:, 0], return_counts=True)[1] % 5) == 0
