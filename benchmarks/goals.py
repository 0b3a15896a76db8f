"""experiment=goals on PointMaze, and experiment=feudal on a maze with no goal given, each beside its peers.

python benchmarks/goals.py {Medium,Large} [--peer] [--steps N] [--seeds N…]
python benchmarks/goals.py treasure [--steps N] [--seeds N…]
"""

import argparse
import tempfile
import time

import gymnasium
import numpy as np

import hmodrl

FORCES = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)], np.float32)
EPISODES = 100


def point_maze(size, blocked=None):
    """Nine forces. The cell `blocked` becomes a wall."""
    import gymnasium_robotics

    gymnasium.register_envs(gymnasium_robotics)
    name = f"PointMaze_{size}-v3"
    rows = [list(row) for row in gymnasium.spec(name).kwargs["maze_map"]]
    if blocked:
        rows[blocked[0]][blocked[1]] = 1
    env = gymnasium.make(name, continuing_task=False, maze_map=rows)
    return gymnasium.wrappers.TransformAction(env, FORCES.__getitem__, gymnasium.spaces.Discrete(9))


def solved(agent, env, episodes=EPISODES):
    """The share of episodes that reach the goal, in the user's own loop, and the mean length of those."""
    lengths = []
    for episode in range(episodes):
        (obs, _), state, steps, terminated, truncated = env.reset(seed=10**6 + episode), None, 0, False, False
        while not (terminated or truncated):
            action, state = agent.predict(obs, state, deterministic=True)
            (obs, _, terminated, truncated, _), steps = env.step(int(action)), steps + 1
        lengths += [steps] * bool(terminated)
    return f"{len(lengths) / episodes:.0%}" + (f" in {np.mean(lengths):.0f} steps" if lengths else "")


def changed(agent, overrides):
    with tempfile.TemporaryDirectory() as folder:
        return hmodrl.load(agent.save(folder), trust=True, overrides=overrides)


def planner(size, steps, seed):
    agent = hmodrl.Agent(lambda: point_maze(size), experiment="goals", seed=seed, eval={"episodes": 1}).learn(steps)
    alone = changed(agent, {"layers.plan.modules.planner.args.plans": False})
    blocked = point_maze(size, {"Medium": (3, 3), "Large": (3, 2)}[size])
    return (
        f"{agent.steps:,} steps, planner {solved(agent, point_maze(size))}, no planner "
        f"{solved(alone, point_maze(size), 30)}, a passage blocked {solved(agent, blocked, 50)}"
    )


class Held(gymnasium.Wrapper):
    def step(self, action):
        for _ in range(5):
            result = self.env.step(action)
            if result[2] or result[3]:
                break
        return result


def peer(size, steps, seed):
    """With our hold, network, batch, learning rate and number of updates. Its goals are far, so its γ is higher."""
    from stable_baselines3 import DQN, HerReplayBuffer

    model = DQN(
        "MultiInputPolicy", Held(point_maze(size)), replay_buffer_class=HerReplayBuffer, learning_rate=1e-3,
        buffer_size=steps // 5, batch_size=128, gamma=0.98, train_freq=2, target_update_interval=500, seed=seed,
        learning_starts=1000, exploration_fraction=0.2, exploration_final_eps=0.2,
        policy_kwargs={"net_arch": [128] * 2},
    )  # fmt: skip
    return f"{steps:,} steps, DQN with hindsight {solved(model.learn(steps // 5), Held(point_maze(size)))} of five"


def treasure(steps, seed):
    env, found = {"id": "hmodrl/TreasureMaze-v0", "args": {"layout": seed}}, []
    for name, config in {
        "manager": hmodrl.experiment("feudal"),
        "flat DQN": hmodrl.experiment(
            "dqn", "trainer.replay_ratio=0.1", "trainer.epsilon=0.2", "trainer.prioritized=0.5"
        ),
    }.items():
        changes = {"env": env, "seed": seed, "steps": steps or 200_000, "log_points": 0, "eval": {"episodes": 50}}
        with tempfile.TemporaryDirectory() as folder:
            config = config.model_dump(exclude_unset=True) | changes
            score = hmodrl.train(config, folder, progress_bar=False).summary["eval"]
        found.append(f"{name} {score['return_mean']:.0%} in {score['length_mean']:.0f} steps")
    planned = hmodrl.Agent(env | {"id": "hmodrl/Maze-v0"}, experiment="goals", seed=seed)
    told = gymnasium.make("hmodrl/Maze-v0", layout=seed)
    told.unwrapped._ends = gymnasium.make(env["id"], layout=seed).unwrapped._ends
    return ", ".join([*found, f"the planner, told the goal, {solved(planned.learn(100_000), told, 20)}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["Medium", "Large", "treasure"])
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 205))
    args = parser.parse_args()
    for seed in args.seeds:
        started = time.process_time()
        if args.name == "treasure":
            result = treasure(args.steps, seed)
        else:
            result = (peer if args.peer else planner)(args.name, args.steps, seed)
        print(f"{args.name} {seed}: {result}; {time.process_time() - started:.0f} CPU s in all", flush=True)
