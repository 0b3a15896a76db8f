# @package _global_
# A skill for each of the `events` in any environment, under a planner that does a new `task` with no more training.
env:
  id: hmodrl/Office-v0
gamma: 0.95
eval:
  episodes: 20
  max_steps: 1000
  checks: 0
trainer:
  num_envs: 16
  batch_size: 64
  replay_ratio: 0.2
  learning_rate: 0.003
  n_step: 1
  double: false
  gap: 0.5
  target_every: 50
  epsilon: 0.3
  max_repeat: 20
  turn_steps: 50

layers:
  plan:
    modules:
      planner: {kind: tasks, args: {events: run.events}}
  skills:
    above: plan
    module_per: event
    modules:
      route: {kind: route, inputs: [route], priority: 1}
    gate:
      rules: [{obs: {route_known: 1}, set: {route: 0}}]
    connection: priority

stages:
  - {layer: skills, kind: tasks, steps: 100000}
