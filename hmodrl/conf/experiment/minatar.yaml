# @package _global_
# A flat DQN for any of MinAtar's games (env.id), with the network of Young and Tian (2019).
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
trainer:
  num_envs: 64
  batch_size: 64
  replay_ratio: 0.05
  warmup: 10000
  learning_rate: 0.001
  adam_epsilon: 1.0e-5
  target_every: 200
  double: false
  gap: 0.7
  n_step: 5
  reward_size: 0.3
  epsilon: 0.02
  explore_share: 0.1
  max_repeat: 30
  checkpoint_every: 500000
