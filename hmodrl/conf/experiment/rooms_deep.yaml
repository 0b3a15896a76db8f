# @package _global_
# An RGoal planner over landmarks steers one DQN module for each. They see positions, which may be noisy.
env:
  id: hmodrl/Rooms-v0
eval:
  episodes: 500
  checks: 0
gamma: 0.95
network: {fourier: 8}
trainer:
  num_envs: 16
  replay_ratio: 0.3
  n_step: 1
  double: false
  gap: 0.6
  epsilon: 0.3
  max_repeat: 4
  turn_steps: 50
  learning_rate: 0.003
  target_every: 20

layers:
  plan:
    modules:
      planner:
        kind: planner
        inputs: [goal, landmark, position]
        args: {landmarks: env.targets}
  walk:
    above: plan
    module_per: target
    each:
      objective: travel
      ends_with_episode: false
      inputs: [position]

stages:
  - {layer: walk, steps: 60, per: goal, at_least: 15000, env: {max_steps: 100}}
  - {layer: plan, kind: planner, steps: 6, per: goal, at_least: 1500}
