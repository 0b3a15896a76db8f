# @package _global_
# One DQN module for each reward component of any environment (env.id), then a search for the best thresholds and λ.
env:
  id: resource-gathering-v0
eval:
  checks: 0
network:
  hidden: [64, 64]
trainer:
  num_envs: 32
  batch_size: 64
  replay_ratio: 0.2
  learning_rate: 0.003
  target_every: 100
  reward_size: 1
  n_step: 1
  gap: 0.5
  epsilon: 0.3
  explore_share: 0.3
  max_repeat: 20

layers:
  main:
    module_per: reward
    connection: {kind: abam, evidence: regret}

stages:
  - layer: main
    steps: 60000
  - layer: main
    kind: search
    steps: 30000
    args:
      episodes: 2
      max_steps: ${eval.max_steps}
