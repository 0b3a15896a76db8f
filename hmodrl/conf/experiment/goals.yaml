# @package _global_
# Any goal-conditioned environment: one module reaches near goals, and a planner routes it over landmarks that it finds.
env:
  id: hmodrl/Maze-v0
gamma: 0.9
eval:
  max_steps: 1000
  checks: 0
network:
  hidden: [128, 128]
trainer:
  num_envs: 16
  replay_ratio: 0.1
  learning_rate: 0.002
  n_step: 1
  double: false
  gap: 0.5
  target_every: 50
  epsilon: 0.2
  explore_share: 0.2
  max_repeat: 8

layers:
  plan:
    modules:
      planner: {kind: goals}
  move:
    above: plan
    hold: auto
    modules:
      reach:
        objective: {kind: event, key: reached, reward: 0, step_reward: -1}
        inputs: ["observation*", achieved_goal, offset]

stages:
  - {layer: move, kind: goals, steps: 200000}
