# @package _global_
# A flat DQN preset for LunarLander-v3, which needs Box2D.
defaults:
  - dqn
  - _self_

env:
  id: LunarLander-v3
network:
  layer_norm: false  # with these settings it gains nothing
trainer:
  learning_rate: 0.0005
  reward_size: 0.3
  max_repeat: 1
