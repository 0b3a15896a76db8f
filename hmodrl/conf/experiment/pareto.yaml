# @package _global_
# The modules of per_objective on any environment (env.id), then a sweep that traces their whole trade-off.
defaults:
  - per_objective
  - _self_

stages:
  - layer: main
    kind: blends
    steps: 90000
    args: {cut: true}
  - layer: main
    kind: front
    steps: 40000
    args:
      gamma: ${gamma}
      reference: null
      arbiters: [abam, abam, abam, sum]  # drawn at random
      scoring_episodes: ${eval.episodes}
      max_steps: ${eval.max_steps}
