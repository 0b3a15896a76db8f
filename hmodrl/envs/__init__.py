"""Our environments, registered on import."""

from gymnasium import register

register("hmodrl/CheeseMaze-v0", "hmodrl.envs.cheese:CheeseMaze", max_episode_steps=1000)
register(
    "hmodrl/CheeseMazeCat-v0",
    "hmodrl.envs.cat:CheeseMazeCat",
    max_episode_steps=1000,
    disable_env_checker=True,  # it warns about any vector reward
)
register("hmodrl/CheeseOrder-v0", "hmodrl.envs.order:CheeseOrder", max_episode_steps=10_000)
register("hmodrl/Office-v0", "hmodrl.envs.things:office", max_episode_steps=1000)
register("hmodrl/Craft-v0", "hmodrl.envs.things:craft", max_episode_steps=1000)
register("hmodrl/Scattered-v0", "hmodrl.envs.things:scattered", max_episode_steps=300)
register("hmodrl/Maze-v0", "hmodrl.envs.maze:Maze", max_episode_steps=300)
register("hmodrl/TreasureMaze-v0", "hmodrl.envs.maze:TreasureMaze", max_episode_steps=300)
register("hmodrl/Rooms-v0", "hmodrl.envs.rooms:Rooms", max_episode_steps=1000)
