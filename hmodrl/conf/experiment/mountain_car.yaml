# @package _global_
# A flat DQN preset for MountainCar-v0.
defaults:
  - dqn
  - _self_

env:
  id: MountainCar-v0
steps: 120000
