"""Each library doing a `Work`, through its public interface. Each imports only itself."""

import os
import tempfile

import numpy as np
from works import EPSILON, EXPLORE_SHARE, GAMMA, LEARNING_RATE, REPLAY, TARGET_EVERY, WARMUP, make


def hmodrl_config(work, network=None, trainer=None, **changes):
    plain = {"hidden": [work.width] * (1 if work.cnn else 2), "dueling": False, "normalize": False}
    same = {
        "num_envs": work.envs,
        "batch_size": work.batch,
        "replay_ratio": work.updates / work.period,
        "updates_per_round": work.updates,
        "replay_size": REPLAY,
        "warmup": WARMUP,
        "learning_rate": LEARNING_RATE,
        "final_learning_rate": 1,
        "target_every": TARGET_EVERY,
        "epsilon": EPSILON,
        "explore_share": EXPLORE_SHARE,
    }
    as_the_peers = {"double": False, "n_step": 1, "max_repeat": 1, "reward_size": 1, "huber": 1, "compile": True}
    return {
        "env": {"factory": make, "args": {"env_id": work.env}, "workers": 0},
        "steps": work.steps,
        "gamma": GAMMA,
        "threads": work.threads,
        "device": work.device,
        "network": plain | (network or {}),
        "trainer": same | as_the_peers | (trainer or {}),
        "eval": {"checks": 0, "episodes": 1, "max_steps": 500},
        "layers": {"main": {"modules": {f"m{i}": {} for i in range(work.modules)}}},
    } | changes


def hmodrl(work, **changes):
    import hmodrl

    with tempfile.TemporaryDirectory() as folder:
        return hmodrl.train(hmodrl_config(work, **changes), folder, progress_bar=False).summary


def hmodrl_float32(work):
    return hmodrl(work, trainer={"bfloat16": False})


def _torch_cnn(channels):
    from torch import nn

    class ChannelsFirst(nn.Module):
        def forward(self, x):
            return x.permute(0, 3, 1, 2)

    return [ChannelsFirst(), nn.Conv2d(channels, 16, 3), nn.ReLU(), nn.Flatten()]


def _learn_as_sb3(algorithm, work, policy):
    from stable_baselines3.common.vec_env import DummyVecEnv

    algorithm(
        "MlpPolicy",
        DummyVecEnv([lambda: make(work.env)] * work.envs),
        learning_rate=LEARNING_RATE,
        buffer_size=REPLAY,
        learning_starts=WARMUP,
        batch_size=work.batch,
        gamma=GAMMA,
        train_freq=work.period // work.envs,
        gradient_steps=work.updates,
        target_update_interval=TARGET_EVERY * work.period // work.updates,
        exploration_fraction=EXPLORE_SHARE,
        exploration_final_eps=EPSILON,
        policy_kwargs=policy,
        seed=0,
        device=work.device,
    ).learn(work.steps, log_interval=None)


def sb3(work):
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    class Cnn(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 16 * 8 * 8)
            self.layers = torch.nn.Sequential(*_torch_cnn(space.shape[2]))

        def forward(self, x):
            return self.layers(x)

    torch.set_num_threads(work.threads)
    policy = {"net_arch": [work.width], "features_extractor_class": Cnn} if work.cnn else {"net_arch": [work.width] * 2}
    _learn_as_sb3(DQN, work, policy | {"optimizer_kwargs": {"fused": True}})


def sbx(work):
    """JAX takes every core, whatever `work.threads`."""
    os.environ["JAX_PLATFORMS"] = work.device
    import flax.linen as nn
    from sbx import DQN
    from sbx.dqn import policies

    class Cnn(policies.QNetwork):
        @nn.compact
        def __call__(self, x):
            x = nn.relu(nn.Conv(16, (3, 3), padding="VALID")(x.astype("float32"))).reshape(len(x), -1)
            return nn.Dense(self.n_actions)(nn.relu(nn.Dense(self.n_units)(x)))

    if work.cnn:
        policies.QNetwork = Cnn
    _learn_as_sb3(DQN, work, {"net_arch": [work.width] * 2})


def tianshou(work):
    """Its collector and algorithm in a bare loop, which is faster than its trainer."""
    import torch
    from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv
    from tianshou.utils.torch_utils import policy_within_training_step
    from torch import nn

    torch.set_num_threads(work.threads)
    torch.manual_seed(0)
    np.random.seed(0)
    env = make(work.env)
    shape, width = env.observation_space.shape, work.width
    body = _torch_cnn(shape[2]) if work.cnn else [nn.Linear(shape[0], width), nn.ReLU()]
    head = [nn.Linear(1024 if work.cnn else width, width), nn.ReLU(), nn.Linear(width, int(env.action_space.n))]

    class Network(nn.Sequential):
        def forward(self, obs, state=None, info=None):
            return super().forward(torch.as_tensor(obs, dtype=torch.float32, device=work.device)), state

    policy = DiscreteQLearningPolicy(model=Network(*body, *head).to(work.device), action_space=env.action_space)
    options = {"gamma": GAMMA, "target_update_freq": TARGET_EVERY, "is_double": False, "huber_loss_delta": 1.0}
    algorithm = DQN(policy=policy, optim=AdamOptimizerFactory(lr=LEARNING_RATE), **options)
    buffer, envs = VectorReplayBuffer(REPLAY, work.envs), DummyVectorEnv([lambda: make(work.env)] * work.envs)
    collector = Collector(algorithm, envs, buffer, exploration_noise=True, raise_on_nan_in_buffer=False)
    collector.reset()
    with policy_within_training_step(policy):
        for step in range(work.period, work.steps + 1, work.period):
            policy.set_eps_training(max(EPSILON, 1 - (1 - EPSILON) * step / work.steps / EXPLORE_SHARE))
            collector.collect(n_step=work.period)
            for _ in range(work.updates if step > WARMUP else 0):
                algorithm.update(buffer, work.batch)
