# @package _global_
# The ABAM paper's experiment: the order is learned beforehand, by way of the centre, and a rule acts every 20 steps.
defaults:
  - cheese_maze
  - _self_

layers:
  order:
    decide: {every: 20, on_reach: false, when: null}
  places:  # no place is closed: the last one keeps control until the named one has gathered enough evidence
    gate: {default: 1.0}
    connection: {fallback: incumbent}

stages:
  - layer: places
    steps: 200
    per: cell
    at_least: 6000
    env: {max_steps: 20, args: {random_start: true}}
    trainer: {num_envs: 16, replay_ratio: 0.2, batch_size: 128, target_every: 5, epsilon: 0.6, double: false}
  - layer: order
    own_task: true
    steps: 20000
    env: {id: hmodrl/CheeseOrder-v0}
    trainer: {num_envs: 40, replay_ratio: 0.1, batch_size: 128, reward_size: 1, learning_rate: 0.003}
