# @package _global_
# The cheese maze with no rule written: a network learns from reward which thresholds each upper output calls for.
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
    decide: {every: 1000, when: ate}
  places:
    above: order
    module_per: target
    each: {inputs: [cell]}
    gate: {kind: learned, inputs: [cell]}

stages:
  - layer: places
    steps: 200
    per: cell
    at_least: 6000
    env: {max_steps: 20, args: {random_start: true}}
    trainer: {num_envs: 16, replay_ratio: 0.2, batch_size: 128, target_every: 5, epsilon: 0.6}
  - layer: order
    own_task: true
    steps: 6000
    env: {id: hmodrl/CheeseOrder-v0, max_steps: 50, args: {via_centre: false}}
    trainer: {num_envs: 8, replay_ratio: 0.2, batch_size: 32, reward_size: 1, learning_rate: 0.003}
  - layer: places
    kind: gate
    steps: 1500
    per: cell
    trainer:
      num_envs: 64
      batch_size: 128
      replay_ratio: 0.06
      learning_rate: 0.005
      target_every: 25
      gap: 0.7
      reward_size: 1
      n_step: 3
      epsilon: 0.1
      explore_share: 0.3
      max_repeat: 100
