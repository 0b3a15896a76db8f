"""Gymnasium's vector environments, in each autoreset mode."""

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from mo_gymnasium.wrappers.vector import MOSyncVectorEnv
from toys import Scripted

import hmodrl


@pytest.fixture(params=list(AutoresetMode), ids=lambda mode: mode.name)
def mode(request):
    return request.param


def test_no_stored_transition_crosses_a_reset_and_only_real_steps_count(mode):
    lengths = (2, 3, 5)
    limited = [lambda n=n: gymnasium.wrappers.TimeLimit(Scripted(length=9), n) for n in lengths]
    agent = toys.agent(SyncVectorEnv(limited, autoreset_mode=mode)).learn(300)
    replay = agent._progress.trainers["0"]["collector"]["replay"]["arrays"]
    times, following = replay["obs.obs"], replay["links"][:, 0]
    steps = following >= 0
    assert (times[following[steps]] == times[steps] + 1).all() and (replay["rewards"][steps] == 1).all()
    assert 297 < agent.steps == replay["rewards"].sum() <= 300 and {2, 3, 5} <= set(times[~steps])
    score = agent.evaluate(9)
    assert score["return_mean"] == score["length_mean"] == pytest.approx(np.mean(lengths))


def test_masks_and_terminations_give_the_right_values(mode):
    agent = toys.agent(
        SyncVectorEnv([toys.Masked] * 4, autoreset_mode=mode), trainer={"n_step": 1}, eval={"checks": None}
    )
    assert agent.learn(1600).action_values(0)["dqn"] == pytest.approx([-0.9, 9.1], abs=0.05)


def test_episodes_that_never_end_stop_at_the_cap(mode):
    score = toys.agent(SyncVectorEnv([toys.OneState] * 3, autoreset_mode=mode)).evaluate(7)
    assert (score["episodes"], score["return_mean"], score["capped_episodes"]) == (7, 20, 7)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gymnasium.make_vec("CartPole-v1", 8, "vector_entry_point"),
        lambda: AsyncVectorEnv([lambda: gymnasium.make("CartPole-v1")] * 2, context="fork"),
    ],
    ids=["native", "async"],
)
@pytest.mark.slow
def test_other_vector_environments_learn_and_are_saved(tmp_path, make):
    agent = toys.agent(
        env := make(), trainer={"learning_rate": 0.005, "target_every": 10}, eval={"max_steps": 500}
    ).learn(3000)
    assert agent.evaluate(8)["return_mean"] > 60  # chance gives 22
    obs, _ = env.reset(seed=0)
    assert (hmodrl.load(agent.save(tmp_path)).predict(obs)[0] == agent.predict(obs)[0]).all()
    env.close()


def test_vector_rewards_come_by_component():
    envs = MOSyncVectorEnv([lambda: hmodrl.vector.make.make_env(hmodrl.settings.Env(id="deep-sea-treasure-v0"))] * 2)
    score = toys.agent(
        envs, hmodrl.Layer({"down": {"kind": toys.constant, "args": {"values": [0, 1, 0, 0]}}})
    ).evaluate(5)
    assert score["vector_return_mean"] == pytest.approx([0.7, -1])


def test_atari_learns_in_its_own_vector_environment_and_opens_without_trust(tmp_path):
    small = ["env.num_envs=2", "network.hidden=[8]", "network.conv=[[2,8,8]]", "trainer.replay_size=500", "steps=120"]
    config = hmodrl.experiment("atari", *small, "eval.episodes=2", "eval.max_steps=5", "eval.checks=0", "log_points=0")
    summary = hmodrl.train(config, tmp_path, progress_bar=False).summary
    assert summary["updates"] > 5 and hmodrl.evaluate(tmp_path)["length_mean"] == 5
