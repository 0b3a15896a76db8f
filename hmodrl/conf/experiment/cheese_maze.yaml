# @package _global_
# One module for each place, under a module that learns the order of the hidden cheese.
env:
  id: hmodrl/CheeseMaze-v0
eval:
  episodes: 10
network:
  hidden: [64, 64]
  shortcut: 200
trainer:
  learning_rate: 0.0001
  n_step: 1
  target_every: 20
  epsilon: 0.2
  max_repeat: 1

layers:
  order:
    modules:
      order:
        objective: {kind: reward, until_reward: true}
        gamma: 0.5
        inputs: [cell]
        network: {history: 6, remember_when: ate, shortcut: 0}
    connection: {kind: abam}
    decide: {every: 200, on_reach: true, when: ate}
  places:
    above: order
    module_per: target
    each: {inputs: [cell]}
    gate: {kind: rule, chosen: 0.4}  # the named place fires after about four steps of evidence
    connection: {kind: abam, decay: 0.8, reset: gate}

stages:
  - layer: places
    steps: 200
    per: cell
    at_least: 6000
    env: {max_steps: 20, args: {random_start: true}}
    trainer: {num_envs: 16, replay_ratio: 0.2, batch_size: 128, target_every: 5, epsilon: 0.6, double: false}
  - layer: order
    steps: 150
    per: cell
    at_least: 10000
    trainer: {num_envs: 4, replay_ratio: 0.04, batch_size: 32, warmup: 100, discount_per: decision, reward_size: 1, learning_rate: 0.003}
