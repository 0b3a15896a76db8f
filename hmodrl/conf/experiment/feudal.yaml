# @package _global_
# For a task whose goal is not given: a manager learns from reward alone which goal to hand to the module of `goals`.
defaults: [goals, _self_]
env:
  id: hmodrl/TreasureMaze-v0

layers:
  manage:
    outputs: 32
    decide: {every: 25}
    modules:
      manager: {gamma: 0.9, network: {hidden: [64, 64]}}
  plan:
    above: manage
    gate: fixed
    modules:
      planner: {args: {goal: above}}
  move:
    modules:
      reach: {inputs: ["*", offset]}

stages:
  - {layer: move, kind: goals, steps: 100000}
  - layer: manage
    steps: 100000
    trainer: {replay_ratio: 0.03, batch_size: 64, discount_per: decision, epsilon: 0.1, explore_share: 0.6, n_step: 3, max_repeat: 16, prioritized: 0.6, reward_size: 1}
