# @package _global_
# The cheese hierarchy with a cat: each place's module picks its route by where the cat is, and one more avoids it.
defaults:
  - cheese_maze
  - _self_

env:
  id: hmodrl/CheeseMazeCat-v0
eval:
  episodes: 50
  checks: 0
network:
  shortcut: 0

layers:
  order:
    modules:
      order:
        objective: {component: 0}
  places:
    each:
      inputs: [cat, cell]
      network: {hidden: [256]}
      objective: {step_reward: -0.07, weights: [0, 1]}  # a catch costs as much as 14 steps
    gate: {chosen: 0.0}
    connection: {evidence: regret, decay: 0.0, reset: episode}
    modules:
      avoid:
        objective: {kind: reward, component: 1}
        gamma: 0.9
        priority: -1
        threshold: 0.0
        weight: 0.05

stages:
  - layer: places
    steps: 820000
    env: {max_steps: 100, args: {random_start: true}}
    trainer:
      num_envs: 128
      batch_size: 128
      replay_ratio: 0.05
      replay_size: 1000000
      learning_rate: 0.005
      final_learning_rate: 0.01
      target_every: 25
      gap: 0.5
      double: false
      explore_share: 0.1
      turn_steps: 50
  - layer: order  # over the modules as they will act, so that it trusts no cheese that lies on one route only
    steps: 60000
    trainer: {num_envs: 4, replay_ratio: 0.04, batch_size: 32, warmup: 100, discount_per: decision, reward_size: 1, learning_rate: 0.003}
  - layer: places  # what a dodge is worth in cheese depends on the map
    kind: search
    steps: 120000
    args: {episodes: 16, max_episodes: 64, max_steps: 250}
