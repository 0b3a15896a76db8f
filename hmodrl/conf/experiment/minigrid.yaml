# @package _global_
# Any MiniGrid task (env.id) from its partial view. Bonuses for what is new in an episode lead to the far reward.
env:
  id: MiniGrid-UnlockPickup-v0
  wrappers: ["hmodrl.envs.minigrid:RememberedView"]
gamma: 0.95
eval:
  checks: 0
network:
  hidden: [128, 64]
trainer:
  num_envs: 32
  batch_size: 64
  replay_ratio: 0.1
  adam_epsilon: 5.0e-5
  prioritized: 0.5
  reward_size: 0.3
  gap: 0.5
  n_step: 5
  double: false
  epsilon: 0.15
  explore_share: 0.1
  max_repeat: 4

layers:
  main:
    modules:
      dqn:
        objective: {kind: bonus, scale: 2, bonuses: {new_door: 0.3, new_thing: 0.3, new_sight: 0.02, new_ground: 0.02}}
        inputs: [objects, marks]

stages:
  - {layer: main, steps: 250000, env: {max_steps: 200}}
