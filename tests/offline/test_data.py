"""Keeping experience, and learning from it."""

import json

import gymnasium
import numpy as np
import pytest
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st

import hmodrl
from hmodrl import UserError
from hmodrl.data.dataset import Dataset
from hmodrl.dqn.losses import conservative_loss
from hmodrl.offline import kept
from hmodrl.offline.coverage import outlying
from hmodrl.offline.doubt import doubts
from hmodrl.offline.sources import read_dataset
from hmodrl.spaces import Part, Spaces

RANDOM = {"epsilon": 1, "max_repeat": 1, "replay_ratio": 0.01}


class Row(gymnasium.Env):
    """Five cells, from the middle. Each end pays a component of its own, and ends the episode. Each step costs."""

    observation_space, action_space, steps = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 2
        return 2, {}

    def step(self, action):
        Row.steps += 1
        self.cell += 2 * int(action) - 1
        reward = {"left": float(self.cell == 0), "right": 2.0 * (self.cell == 4), "time": -0.1}
        info = {"side": "west" if self.cell < 2 else "east", "cell": self.cell} | (
            {"home": True} if self.cell == 0 else {}
        )
        return self.cell, reward, self.cell in (0, 4), False, info


def module(objective=None):
    return hmodrl.Layer({"m": hmodrl.DQN(objective)})


def learner(env, objective=None, **keys):
    trainer = {"learning_rate": 0.02, "target_every": 10, "final_learning_rate": 0, "batch_size": 64}
    return hmodrl.Agent(env, module(objective), gamma=0.9, network={"hidden": [16]}, trainer=trainer, **keys)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    agent = (
        toys.agent({"factory": Row, "max_steps": 9}, module(), keep_experience=True, trainer=RANDOM)
        .learn(500)
        .learn(300)
    )
    return agent.save(tmp_path_factory.mktemp("kept") / "run")


def test_every_step_is_kept_with_its_raw_reward_and_its_info(run):
    data = read_dataset(run)
    rows = np.flatnonzero(data.acted)
    cell, after = data.obs["obs"][rows], data.obs["obs"][rows + 1]
    assert len(rows) == 800 and (after == cell + 2 * data.action[rows] - 1).all()
    assert (data.reward[rows] == np.c_[after == 0, 2 * (after == 4), np.full(800, -0.1)]).all()
    assert (data.terminated[rows] == np.isin(after, (0, 4))).all() and (
        data.obs["obs"][data.starts[data.begun]] == 2
    ).all()
    assert data.infos["cell"][rows].tolist() == after.tolist()
    assert data.infos["side"][rows].tolist() == ["west" if x < 2 else "east" for x in after]
    assert data.infos["home"][rows].tolist() == [x == 0 or None for x in after.tolist()]


def test_an_episode_is_whole_again_after_it_was_written_in_several_files(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "FILE_BYTES", 3 * kept.STEP_BYTES)
    toys.train(tmp_path, toys.Counter, steps=200, keep_experience=True, env={"args": {"length": 10}}, trainer=RANDOM)
    data = read_dataset(tmp_path)
    assert len(list(tmp_path.glob("experience/*"))) > 9 and data.lengths.tolist() == [10] * 20
    assert (data.obs["obs"][:, 1] == data.times).all()


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=4) | st.lists(st.integers(1, 9), min_size=1, max_size=600))
def test_playing_back_gives_every_step_once(lengths):
    rows, spaces = sum(lengths) + len(lengths), Spaces(parts={"n": Part(kind="numbers", shape=())}, actions=1)
    zeros, lengths = np.zeros(rows, int), np.array(lengths)
    data = Dataset("", spaces, {"n": np.arange(rows)}, zeros, zeros[:, None], zeros > 0, {}, lengths, lengths > 0)
    seen = np.concatenate([now[~idle] for now, _, _, idle in data.walk(np.flatnonzero(data.acted))])
    assert sorted(seen) == np.flatnonzero(data.acted).tolist()


@pytest.mark.parametrize(
    ("objective", "values"),
    [
        ({"component": "right"}, [0.9**3 * 2, 0.9 * 2]),
        ({"kind": "event", "key": "home"}, [0.9, 0.9**3]),
        ({"kind": "event", "key": "side", "value": "west"}, [1, 0.9**2]),
        (lambda t: (1.0 * (t.next_obs["obs"] == 3), t.ended & False), [0.9**2 / (1 - 0.81), 1 / (1 - 0.81)]),
    ],
)
def test_a_new_objective_gets_its_exact_values_with_no_step(run, objective, values):
    agent, before = learner(Row, objective), Row.steps
    agent.learn(updates=600, data=run)
    assert agent.action_values(2)["m"] == pytest.approx(values, rel=0.04) and (Row.steps, agent.steps) == (before, 0)


def test_ordinary_learning_starts_from_the_data(run, tmp_path):
    agent = learner(Row).learn(updates=300, data=run).learn(8)
    replay = agent._progress.trainers["0"]["collector"]["replay"]
    assert agent.steps == 8 and replay["written"] > 800 and agent.evaluate()["return_mean"] == pytest.approx(1.8)
    assert hmodrl.load(agent.save(tmp_path), trust=True).learn(8).steps == 16


def test_the_command_line_learns_from_data_alone_and_labels_its_estimate(cli, run, monkeypatch):
    monkeypatch.setattr("hmodrl.offline.estimate.ROUNDS", 30)
    status, said, _ = cli("train", "experiment=dqn", f"data={run}", "updates=800", "hydra.run.dir=new")
    summary = json.loads(cli("eval", "new", "--json")[1])
    assert status == 0 and "Trained for 0 steps and 800 updates" in said and "Estimated return" in said
    assert summary["vector_return_mean"] == pytest.approx([0, 2, -0.2], abs=0.03) and summary["reliable"]
    assert hmodrl.load("new").predict(2)[0] == 1
    with pytest.raises(UserError, match="need an environment"):
        hmodrl.load("new").learn(10)


@pytest.mark.slow
def test_an_interrupted_run_ends_with_the_same_parameters(run, tmp_path):
    config = toys.config(Row, data=run, updates=600, steps=100, trainer={"checkpoint_every": 200})

    def fail(progress):
        if progress.updates > 400:
            raise RuntimeError

    with pytest.raises(RuntimeError):
        hmodrl.train(config, tmp_path / "cut", progress_bar=False, callback=fail)
    resumed = hmodrl.resume(tmp_path / "cut", trust=True, progress_bar=False)
    alone = hmodrl.train(config, tmp_path / "alone", progress_bar=False)
    assert toys.weights(resumed.folder) == toys.weights(alone.folder) and alone.summary["env_steps"] == 100


def test_the_conservative_term_by_hand():
    q, taken = torch.tensor([[1.0, 2.0, 3.0]] * 2), torch.tensor([2.0, 2.0])
    rivals = torch.tensor([[True, False, True], [False] * 3])
    right = 0.5 * np.log(np.exp(2) + np.exp(4) + np.exp(6)) - 2
    assert conservative_loss(q, taken, rivals, torch.tensor(0.5)).tolist() == pytest.approx([right, 0])


def test_an_action_that_the_data_never_tried_is_not_chosen(tmp_path):
    """Every step costs, so an untrained value near 0 looks best."""
    layer = hmodrl.Layer(
        {"m": hmodrl.DQN(), "left": {"kind": toys.constant, "args": {"values": [1, 0]}, "priority": 1}},
        connection="priority",
    )
    greedy = {"epsilon": 0, "epsilon_start": 0, "control": "hierarchy"}
    run = toys.agent(Row, layer, keep_experience=True, trainer=greedy).learn(200).save(tmp_path)
    for conservative, action in ((1, 0), (0, 1)):
        agent = hmodrl.Agent(
            Row, module({"component": "time"}), trainer={"conservative": conservative, "target_every": 20}
        )
        assert agent.learn(updates=400, data=run).predict(2)[0] == action


def test_what_cannot_work_is_refused_with_the_cause(run, tmp_path, monkeypatch):
    def refusal(env=Row, objective=None, data=run):
        with pytest.raises(UserError) as error:
            learner(env, objective).learn(updates=1, data=data)
        return str(error.value)

    assert "does not fit" in refusal("CartPole-v1")
    assert "never had that key in the data" in refusal(objective={"kind": "event", "key": "away"})
    assert "KeyError('fuel')" in refusal(objective=lambda t: ([info["fuel"] for info in t.infos], t.ended))
    assert "needs ['left', 'right', 'fuel']" in refusal({"factory": lambda: Fuelled(Row())})
    assert "keep_experience=true" in refusal(data=toys.agent(Row, module()).save(tmp_path / "plain"))
    assert "no run's folder" in refusal(data=tmp_path / "nothing")
    copy = hmodrl.load(run, trust=True).save(tmp_path / "copy")
    (file := copy / "experience/000001.safetensors").write_bytes(file.read_bytes()[:-9])
    assert "damaged" in refusal(data=copy)
    monkeypatch.setattr("hmodrl.machine.free_memory", lambda: 30_000)
    assert "GB is free" in refusal()


class Fuelled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return {"left": reward["left"], "right": reward["right"], "fuel": 0.0}


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (["updates=5"], "no `data`"),
        (["data=RUN", "trainer.epsilon=0.2"], "takes no steps"),
        (["data=RUN", "steps=100"], "need an environment"),
        (["data=RUN", "eval.episodes=3"], "no environment"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(cli, run, typed, cause):
    status, _, errors = cli("train", "experiment=dqn", *(key.replace("RUN", str(run)) for key in typed))
    assert status == 1 and cause in errors


def one_step_episodes(seen):
    rows, spaces = len(seen), Spaces(parts={"x": Part(kind="numbers", shape=(2,))}, actions=1)
    zeros, lengths = np.zeros(rows, int), np.ones(rows // 2, int)
    return Dataset("", spaces, {"x": np.float32(seen)}, zeros, zeros[:, None], zeros > 0, {}, lengths, lengths > 0)


def test_the_tails_of_the_data_are_outlying_in_any_units():
    seen = np.random.default_rng(0).normal(size=(4000, 2))
    found = outlying(one_step_episodes(seen * [1, 1000] + [0, 5]), np.random.default_rng(0))
    assert found.mean() == pytest.approx(0.03, abs=0.001) and np.hypot(*seen[found].T).min() > 2


def test_no_cell_of_a_well_visited_grid_is_outlying():
    rng = np.random.default_rng(0)
    assert not outlying(one_step_episodes(rng.integers(7, size=(4000, 2)) * 0.37), rng).any()


class Ledge(gymnasium.Env):
    """0 leads to 2, and the rare −2 leads somewhere far out. At that second step, action 1 pays 1."""

    observation_space, action_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.far = 0, self.np_random.random() < 0.02
        return np.float32([-2 if self.far else 0]), {}

    def step(self, action):
        self.time += 1
        place = self.np_random.uniform(5, 9) if self.far and self.time == 1 else 2
        return np.float32([place]), float(self.time == 2 and action), self.time == 2, False, {}


@pytest.mark.slow
def test_beyond_the_edge_of_the_data_only_its_own_policy_is_counted_on(tmp_path):
    toys.agent(Ledge, keep_experience=True, trainer=RANDOM).learn(8000).save(tmp_path)
    trainer = {"learning_rate": 0.005, "target_every": 50, "batch_size": 512}
    agent = hmodrl.Agent(Ledge, module(), gamma=0.9, trainer=trainer).learn(updates=1500, data=tmp_path)
    near, far = agent.action_values(np.float32([[0], [-2]]))["m"].mean(1)
    assert near == pytest.approx(0.9, abs=0.1) and far == pytest.approx(0.45, abs=0.15)


def test_doubt_by_hand():
    """Three modules at one row: halves that agree; that are 2.5 gains apart; and that pick different actions."""
    first, second = [[0, 1, 0], [0, 1, 0], [0, 1, 0.7]], [[0, 1, 0], [2.5, 3.5, 0], [0, 0.7, 1]]
    found = doubts(np.array([[first], [second]], float), np.ones((1, 3), bool), np.array([0]))
    assert found == pytest.approx([0, 0.5, 0.5])


@pytest.mark.slow
def test_with_data_alone_estimates_stand_in_for_the_check_of_preferences(tmp_path, monkeypatch):
    monkeypatch.setattr("hmodrl.offline.estimate.ROUNDS", 20)
    hmodrl.Agent(Row, seed=0, keep_experience=True, experiment="dqn", trainer=RANDOM, eval={"checks": 0}).learn(
        3000
    ).save(tmp_path)
    layers = {"main": {"blends": 2}}
    config = hmodrl.experiment(
        "per_objective", f"data={tmp_path}", "updates=600", f"layers={json.dumps(layers)}".replace('"', "")
    )
    run = hmodrl.train(config, tmp_path / "learned", progress_bar=False)
    agent = hmodrl.load(run.folder)
    for end in (0, 1):
        expected = agent.set_preference(np.eye(len(agent.spaces.reward_names))[end])
        assert expected.estimated and expected.mean[end] == pytest.approx(end + 1, abs=0.1)
        assert agent.predict(2)[0] == end
    assert run.summary["env_steps"] == 0 and "estimated from data" in hmodrl.report(run.folder).read_text()
