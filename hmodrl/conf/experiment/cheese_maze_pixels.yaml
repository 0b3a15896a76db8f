# @package _global_
# The cheese maze from a picture of it, in which the cheese is still hidden.
env:
  id: hmodrl/CheeseMaze-v0
  args: {pixels: 1}
eval:
  episodes: 10
gamma: 0.9
network:
  conv: [[8, 3, 1]]
  hidden: [64]
trainer:
  n_step: 1
  max_repeat: 1
  batch_size: 64
  target_every: 25
  reward_size: 1

layers:
  order:
    modules:
      order:
        objective: {kind: reward, until_reward: true}
        gamma: 0.5
        inputs: [image]
        network: {history: 2, remember_when: ate}
    connection: {kind: abam}
    decide: {every: 40, when: ate}
  places:
    above: order
    module_per: target
    each:
      inputs: [image]
      objective: {kind: event, key: place}

stages:
  - layer: places
    steps: 20000
    env: {max_steps: 20, args: {random_start: true}}
    trainer: {num_envs: 16, replay_ratio: 0.3, epsilon: 0.6, double: false}
  - layer: order
    steps: 20000
    trainer: {num_envs: 8, replay_ratio: 0.05, warmup: 400, discount_per: decision, epsilon: 0.2}
