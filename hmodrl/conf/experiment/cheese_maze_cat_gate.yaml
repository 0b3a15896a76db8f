# @package _global_
# The maze with the cat and no rule written: a network learns from reward when to go for the cheese and when to flee.
defaults:
  - cheese_maze_gate
  - _self_

env:
  id: hmodrl/CheeseMazeCat-v0
eval:
  episodes: 50
  checks: 0

layers:
  order:
    outputs: [centre, place1, place2, place3, place4]
    modules:
      order:
        objective: {component: 0}
  places:
    connection: {kind: abam, evidence: regret, indifference: 0.05}
    gate: {kind: learned, inputs: [cat, cell]}
    modules:
      avoid:
        objective: {kind: reward, component: 1}
        inputs: [cat, cell]
        network: {hidden: [256], shortcut: 0}
        gamma: 0.9
        priority: -1
        weight: 0.65

stages:
  - layer: places
    modules: [centre, "place*"]
    steps: 200
    per: cell
    at_least: 15000
    env: {max_steps: 20, args: {random_start: true}}
    trainer: {num_envs: 16, replay_ratio: 0.2, batch_size: 128, target_every: 5, epsilon: 0.6}
  - layer: order
    own_task: true
    steps: 6000
    at_least: 6000
    env: {id: hmodrl/CheeseOrder-v0, max_steps: 50, args: {via_centre: false}}
    trainer: {num_envs: 8, replay_ratio: 0.2, batch_size: 32, reward_size: 1, learning_rate: 0.003}
  - layer: places
    modules: [avoid]
    steps: 1500
    per: cell
    env: {max_steps: 100, args: {random_start: true}}
    trainer: &wide
      num_envs: 128
      batch_size: 128
      replay_ratio: 0.06
      replay_size: 500000
      learning_rate: 0.005
      final_learning_rate: 0.01
      target_every: 25
      gap: 0.7
      reward_size: 1
      n_step: 3
      epsilon: 0.1
      explore_share: 0.3
      max_repeat: 100
  - layer: places
    kind: gate
    steps: 8000
    per: cell
    trainer: *wide
