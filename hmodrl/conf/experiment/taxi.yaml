# @package _global_
# Taxi with its four stands as landmarks. One table of routes serves fetching and delivering.
env:
  id: Taxi-v4
eval:
  episodes: 3000

layers:
  drive:
    modules:
      taxi:
        kind: errands
        # A state is (5 × row + column) × 20 + 4 × passenger + destination.
        args: {landmarks: [0, 4, 20, 23], tasks: 20, moves: 4}

stages:
  - {layer: drive, kind: errands, steps: 2000}
