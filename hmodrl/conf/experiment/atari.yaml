# @package _global_
# A flat DQN for any Atari game (env.id), in ALE's own vector environment, with the network of Mnih et al. (2015).
defaults:
  - dqn
  - _self_

env:
  id: ALE/Pong-v5
  num_envs: 16
  args: {stack_num: 1, reward_clipping: false}  # network.history stacks the frames, so that each is stored once
steps: 2000000
eval:
  episodes: 16
  max_steps: 27000
network:
  hidden: [512]
  history: 4
trainer:
  batch_size: 32
  replay_ratio: 0.125
  warmup: 20000
  learning_rate: 0.0001
  adam_epsilon: 1.5e-4
  target_every: 1000
  reward_size: 1
  epsilon: 0.01
  explore_share: 0.1
  checkpoint_every: 500000
