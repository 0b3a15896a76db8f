# @package _global_
# A flat DQN for any of MinAtar's games (env.id), with the network of Young and Tian (2019).
# It learns as PQN does (Gallici et al., 2025): λ-returns on fresh steps, with layer normalisation and no lagging target.
defaults:
  - dqn
  - _self_

env:
  id: MinAtar/Breakout-v0
steps: 1000000
eval:
  checks: 0
  episodes: 50
network:
  hidden: [128]
  layer_norm: true
trainer:
  num_envs: 64
  batch_size: 64
  replay_ratio: 0.05
  replay_size: 2048
  warmup: 2000
  adam_epsilon: 1.0e-5
  target_every: 1
  double: false
  n_step: 8
  trace_decay: 0.7
  reward_size: 0.3
  epsilon: 0.02
  explore_share: 0.1
  max_repeat: 30
  checkpoint_every: 500000
