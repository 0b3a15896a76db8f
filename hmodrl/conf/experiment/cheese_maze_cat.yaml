# @package _global_
# The cheese hierarchy, frozen, and one more module that avoids a cat.
defaults:
  - cheese_maze
  - _self_

env:
  id: hmodrl/CheeseMazeCat-v0
eval:
  episodes: 50
  checks: 0

layers:
  order:
    modules:
      order:
        objective: {component: 0}
  places:
    connection: {kind: abam, evidence: regret, indifference: 0.05}
    modules:
      avoid:
        objective: {kind: reward, component: 1}
        inputs: [cat, cell]
        network: {hidden: [256], shortcut: 0}
        gamma: 0.9
        priority: -1
        threshold: 0.0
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
    steps: 150
    per: cell
    at_least: 10000
    trainer: {num_envs: 4, replay_ratio: 0.04, batch_size: 32, warmup: 100, discount_per: decision, reward_size: 1, learning_rate: 0.003}
  - layer: places
    modules: [avoid]
    steps: 12000
    per: cell
    env: {max_steps: 50, args: {random_start: true}}
    trainer:
      control: hierarchy
      shared_control: 0.6
      double: false
      num_envs: 128
      batch_size: 128
      replay_ratio: 0.04
      replay_size: 1000000
      learning_rate: 0.002
      final_learning_rate: 0.01
      target_every: 25
      reward_size: 1
      n_step: 1
      epsilon: 0.25
      explore_share: 0.3
      max_repeat: 1
  - layer: places  # what a dodge is worth in cheese depends on the map
    kind: search
    steps: 800000
    args: {episodes: 16, max_episodes: 256, max_steps: 250}
