# @package _global_
# One DQN module on the summed reward of any environment (env.id).
env:
  id: CartPole-v1
network:
  layer_norm: numbers
layers:
  main:
    modules:
      dqn: {}
