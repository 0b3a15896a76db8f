"""Actions with several dimensions: one joint action while they are few, and a branch for each beyond that."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import slow
import toys
from gymnasium import spaces

import hmodrl
from hmodrl import DQN, Layer

SPACES = {
    "joint": spaces.MultiDiscrete([2, 3], start=[0, -1]),
    "switches": spaces.MultiBinary(3),
    "branched": spaces.MultiDiscrete([5, 4, 5, 3], start=[0, -1, 0, 0]),
    "many switches": spaces.MultiBinary([2, 4]),
}


class Dials(gymnasium.Env):
    """Shows a bit. Pays, in one component, for each dial at that setting, and in the other for each at its last.

    With `masked`, the first dial's setting 1 is forbidden.
    """

    observation_space = spaces.Discrete(2)

    def __init__(self, space, masked=False):
        self.action_space = SPACES[space]
        self.sizes = getattr(self.action_space, "nvec", np.full(self.action_space.shape, 2))
        self.start = getattr(self.action_space, "start", 0)
        self.info = {"action_mask": np.arange(self.sizes.sum()) != 1} if masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        return self.bit, self.info

    def step(self, action):
        assert action in self.action_space and not (self.info and action.flat[0] == 1)
        chosen = action - self.start
        return self.bit, [np.mean(chosen == self.bit), np.mean(chosen == self.sizes - 1)], True, False, self.info


@pytest.mark.parametrize("space", slow.after(1, sorted(SPACES)))
def test_every_dial_is_learned_traced_and_exported(tmp_path, space):
    env = Dials(space, masked=True)
    layer = Layer({"match": DQN({"component": 0}), "last": DQN({"component": 1}, threshold="closed")})
    agent = toys.agent(
        lambda: Dials(space, masked=True), layer, trainer={"max_repeat": 1, "learning_rate": 0.01}
    ).learn(3000)
    action = agent.predict(1, info=env.info)[0]
    assert action in env.action_space and action.flat[0] != 1 and ((action - env.start).flat[1:] == 1).all()
    assert "match" in str(agent.why()) and agent.predict(0, deterministic=False, info=env.info)[0] in env.action_space

    run = agent.save(tmp_path)
    trace = hmodrl.trace(run, trust=True)
    assert (trace.action[trace.obs["obs"] == 0] == np.ravel(env.start)).all() and "action.1" in trace.columns()
    assert "cannot be played" not in hmodrl.report(run, trust=True).read_text()
    session = onnxruntime.InferenceSession(hmodrl.export(run))
    types = {"tensor(float)": "f", "tensor(int64)": "int64", "tensor(bool)": bool}
    inputs = {x.name: np.ones([1, *x.shape[1:]], types[x.type]) for x in session.get_inputs()}
    inputs["obs.action_mask"] = agent.spaces.masks([env.info["action_mask"]])
    assert (session.run(["action"], inputs)[0][0] == action).all()


def scripted(*branches, **keys):
    return {"kind": toys.constant, "args": {"values": np.concatenate(branches)}} | keys


@pytest.mark.parametrize(
    ("connection", "right"),
    [("priority", [1, -1, 0, 0]), ("sum", [1, 2, 0, 0]), ({"kind": "abam", "evidence": "regret"}, [0, 2, 0, 0])],
)
def test_arbiters_weigh_whole_actions(connection, right):
    """`a` cares a little for the first dial, and `b` much for the second. Only their sum pleases both."""
    a = scripted([0, 1, 0, 0, 0], [0.1, 0, 0, 0], [0] * 5, [0] * 3)
    b = scripted([0.1, 0, 0, 0, 0], [0, 0, 0, 3], [0] * 5, [0] * 3)
    agent = hmodrl.Agent(Dials("branched"), Layer({"a": a, "b": b}, connection=connection))
    assert agent.predict(0)[0].tolist() == right


def test_each_branch_bootstraps_from_the_best_whole_action():
    class Endless(Dials):
        def step(self, action):
            return self.bit, np.mean(action == self.start), False, False, {}

    agent = toys.agent(
        lambda: Endless("branched"),
        gamma=0.5,
        trainer={"epsilon": 0.02, "epsilon_start": 0.3, "max_repeat": 1, "n_step": 1},
    )
    values = agent.learn(3000).action_values(0)["dqn"]
    assert values[[0, 5, 9, 14]] == pytest.approx([2] * 4, abs=0.1) and agent.evaluate()["return_mean"] == 20
