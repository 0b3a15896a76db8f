# @package _global_
# MiniGrid's DoorKey from its partial view: key, door and goal modules under a module that chooses among them.
env:
  id: MiniGrid-DoorKey-8x8-v0
  wrappers: ["hmodrl.envs.minigrid:PartialView"]
gamma: 0.9
eval:
  checks: 0
trainer:
  num_envs: 32
  batch_size: 64
  replay_ratio: 0.12
  learning_rate: 0.002
  adam_epsilon: 5.0e-5  # until a module's first rewards, full-sized steps towards 0 would kill its units
  prioritized: 0.5
  reward_size: 1
  gap: 0.5
  n_step: 5
  double: false
  target_every: 30
  epsilon: 0.15
  explore_share: 0.2
  max_repeat: 4
  turn_steps: 30
  compile: true

layers:
  plan:
    modules:
      plan:
        objective: {kind: event, key: won}
        gamma: 0.95
        inputs: [objects, direction]
  skills:
    above: plan
    each: {inputs: [objects, direction]}
    modules:
      key: {objective: {kind: event, key: took_key}}
      door: {objective: {kind: event, key: opened_door}}
      goal: {objective: {kind: event, key: won}}

stages:
  - {layer: skills, steps: 115000, env: {max_steps: 150}}
  - {layer: plan, steps: 20000, env: {max_steps: 100}, trainer: {max_repeat: 60}}
