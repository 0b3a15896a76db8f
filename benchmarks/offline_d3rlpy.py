"""d3rlpy's discrete CQL for benchmarks/offline.py: prints its return and its CPU seconds.

It has the network, batch, learning rate and target period that hmodrl has, and standardised observations.
"""

import sys
import time

import d3rlpy
import gymnasium
import numpy as np
import torch

file, env_id, updates, seed = sys.argv[1:]
torch.set_num_threads(1)
d3rlpy.seed(int(seed))
env, started = gymnasium.make(env_id), time.process_time()
cql = d3rlpy.algos.DiscreteCQLConfig(
    encoder_factory=d3rlpy.models.VectorEncoderFactory([64, 64]),
    observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
    batch_size=128,
    learning_rate=1e-3,
    target_update_interval=100,
).create()
quiet = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
cql.fit(d3rlpy.dataset.MDPDataset(**np.load(file)), int(updates), int(updates), **quiet)
seconds, total = time.process_time() - started, 0.0
for episode in range(50):
    obs, ended = env.reset(seed=episode)[0], False
    while not ended:
        obs, reward, terminated, truncated, _ = env.step(int(cql.predict(obs[None])[0]))
        total, ended = total + reward, terminated or truncated
print(f"{total / 50:.4g} {seconds:.0f}")
