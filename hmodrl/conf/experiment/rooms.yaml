# @package _global_
# Frugal RGoal: every step teaches every landmark. On a map that marks none, it finds them.
env:
  id: hmodrl/Rooms-v0
eval:
  episodes: 1000

layers:
  walk:
    modules:
      rgoal:
        kind: rgoal
        inputs: [cell, goal]
        args: {landmarks: env.targets, subgoals: false}

stages:
  - {layer: walk, kind: frugal, steps: 16, per: cell}
