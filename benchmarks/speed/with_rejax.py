"""rejax's DQN on the CartPole works, in steps a second. It compiles its own environment into the loop.

python benchmarks/speed/with_rejax.py      in an environment of its own: pip install rejax gymnax==0.0.9
"""

import time

import jax
import numpy as np
from rejax import DQN
from works import EPSILON, EXPLORE_SHARE, GAMMA, LEARNING_RATE, REPLAY, TARGET_EVERY, WARMUP, WINDOWS, WORKS

for name in ("every_step", "16_envs"):
    work = WORKS[name]
    network = {"activation": "relu"}  # its layers are always 64 × 64
    algorithm = DQN.create(
        env=work.env, agent="QNetwork", agent_kwargs=network, ddqn=False, eval_freq=work.steps,
        num_envs=work.envs, num_epochs=work.updates, batch_size=work.batch, buffer_size=REPLAY, fill_buffer=WARMUP,
        learning_rate=LEARNING_RATE, gamma=GAMMA, target_update_freq=TARGET_EVERY * work.period // work.updates,
        eps_end=EPSILON, exploration_fraction=EXPLORE_SHARE, total_timesteps=work.steps,
    ).replace(eval_callback=lambda *_: 0.0)  # fmt: skip
    train, rates = jax.jit(algorithm.train), []
    for seed in range(WINDOWS + 1):  # the first compiles
        started = time.time()
        jax.block_until_ready(train(jax.random.PRNGKey(seed)))
        rates.append(work.steps / (time.time() - started))
    print(f"| {name} | rejax | {np.median(rates[1:]):,.0f} ({min(rates[1:]):,.0f}–{max(rates[1:]):,.0f}) |")
