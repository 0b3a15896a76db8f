# @package _global_
# One run on any environment (env.id) that answers any preference: a DQN module for each reward component, and blends.
env:
  id: deep-sea-treasure-v0
  one_hot: 256
eval:
  checks: 0
trainer:
  num_envs: 32
  batch_size: 64
  replay_ratio: 0.2
  replay_size: 200000
  learning_rate: 0.002
  target_every: 60
  n_step: 5
  reward_size: 0.1
  gap: 0.5
  prioritized: 0.6
  epsilon: 0.15
  max_repeat: 10
  turn_steps: 25

layers:
  main:
    module_per: reward
    blends: 12
    connection: {kind: abam}

stages:
  - layer: main
    kind: blends
    steps: 160000
  - layer: main
    kind: check
    steps: 40000
    args:
      gamma: ${gamma}
      arbiters: [abam, abam, abam, sum]  # drawn at random
      max_steps: ${eval.max_steps}
