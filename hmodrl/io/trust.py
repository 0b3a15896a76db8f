"""What a stranger's run may name. Anything else could run their code, read a file or exhaust the machine."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from hmodrl import settings
from hmodrl.errors import UserError

TO_TRUST = "If you trust where it came from, pass --trust, or trust=True in Python."

# The harmless environments, by id, and their harmless arguments.
ENVIRONMENTS = {
    r"hmodrl/(CheeseMaze|CheeseMazeCat|CheeseOrder|Rooms)-v0": "show_cheese random_start pixels via_centre "
    "noise closed order",
    r"hmodrl/(Office|Craft|Scattered|Maze|TreasureMaze)-v0": "layout size slip closed",
    r"PointMaze_\w+-v\d": "continuing_task reset_target reward_type",
    r"(CartPole|Acrobot|Pendulum|MountainCar|MountainCarContinuous)(-v\d)?": "sutton_barto_reward goal_velocity g",
    r"(mo-lunar-lander(-continuous)?|LunarLander(Continuous)?|BipedalWalker|CarRacing)(-v\d)?": "continuous gravity "
    "enable_wind wind_power turbulence_power hardcore lap_complete_percent domain_randomize",
    r"(Blackjack|FrozenLake|FrozenLake8x8|CliffWalking|CliffWalkingSlippery|Taxi)(-v\d)?": "natural sab desc map_name "
    "is_slippery success_rate reward_schedule is_rainy fickle_passenger rainy_probability fickle_probability",
    r"(deep-sea-treasure(-concave|-mirrored)?|fruit-tree|resource-gathering|four-room|fishwood|breakable-bottles"
    r"|minecart(-rgb|-deterministic)?|water-reservoir|mo-mountaincar[\w-]*|mo-reacher|mo-highway(-fast)?)-v\d":
    "float_state dst_map depth maze fishproba woodproba size prob_drop time_penalty bottle_reward unbreakable_bottles "
    "image_observation frame_skip incremental_frame_skip add_speed_objective remove_move_penalty merge_move_penalty "
    "goal_velocity time_limit nO penalize normalized_action",
    r"(MiniGrid|BabyAI)-[\w-]+": "size width height max_steps agent_view_size see_through_walls agent_start_pos "
    "agent_start_dir agent_pos goal_pos num_crossings strip2_row n_obstacles numObjs num_rows room_size obj_type "
    "random_length minNumRooms maxNumRooms maxRoomSize key_in_box blocked highlight tile_size agent_pov",
    r"(ALE|MinAtar)/\w+-v\d": "obs_type frameskip repeat_action_probability full_action_space mode difficulty "
    "max_num_frames_per_episode sticky_action_prob difficulty_ramping use_minimal_action_set stack_num "
    "reward_clipping",
}  # fmt: skip
WRAPPER_ARGUMENTS = (
    "render_only render_key obs_key min_reward max_reward bins multidiscrete dtype filter_keys stack_size padding_type "
    "keep_dim skip epsilon gamma min_obs max_obs shape repeat_action_probability repeat_action_duration flatten "
    "normalize_time dict_time_key max_episode_steps noop_max frame_skip screen_size terminal_on_life_loss "
    "grayscale_obs grayscale_newaxis scale_obs delay type maxStrLen no_death_types death_cost tile_size prob "
    "random_action agent_view_size scale weight idx min_r max_r key_bonus door_bonus"
)
# These arguments set how much memory or time an environment takes, and are harmless up to a size.
SIZES = {
    7: "depth nO num_rows",
    16: "pixels tile_size stack_num stack_size room_size maxRoomSize minNumRooms maxNumRooms",
    64: "size width height agent_view_size num_crossings n_obstacles numObjs frame_skip frameskip skip noop_max delay",
    512: "shape screen_size bins maxStrLen",
}
LIMITS = {name: limit for limit, names in SIZES.items() for name in names.split()}
MAX_WRAPPERS, MAX_VALUES = 16, 2**16
LIBRARY_WRAPPERS = {
    "gymnasium.wrappers": "AddRenderObservation ClipReward DiscretizeAction DiscretizeObservation DtypeObservation "
    "FilterObservation FlattenObservation FrameStackObservation GrayscaleObservation MaxAndSkipObservation "
    "NormalizeObservation NormalizeReward RescaleObservation ReshapeObservation ResizeObservation StickyAction "
    "TimeAwareObservation TimeLimit AtariPreprocessing DelayObservation",
    "minigrid.wrappers": "ActionBonus DirectionObsWrapper FlatObsWrapper FullyObsWrapper ImgObsWrapper NoDeath "
    "OneHotPartialObsWrapper PositionBonus RGBImgObsWrapper RGBImgPartialObsWrapper StochasticActionWrapper "
    "SymbolicObsWrapper ViewSizeWrapper",
    "mo_gymnasium.wrappers": "LinearReward MOClipReward MOMaxAndSkipObservation MONormalizeReward",
    "hmodrl.envs.minigrid": "PartialView RememberedView",
}
SAFE = {f"{module}:{name}" for module, names in LIBRARY_WRAPPERS.items() for name in names.split()}
CODE_KEYS = ("kind", "id", "objective", "gate", "connection", "encoder")
FILE_ARGUMENTS = ("map", "config", "load", "xml_file")  # `config` is minecart's


def require_trust(data: Any, source: object, trust: bool) -> None:
    """Refuse saved settings that name code or files."""
    if not trust:
        _refuse(source, "code or files that are not part of hmodrl", set(_foreign(data)))


def require_harmless(env: settings.Env, source: object) -> None:
    """Refuse to make an environment that is not known to be harmless, with these arguments and wrappers."""
    allowed = next((names for ids, names in ENVIRONMENTS.items() if re.fullmatch(ids, env.id or "")), None)
    found = {env.id} if env.id and allowed is None else set()
    found |= set(_unlisted(env.args, allowed or "")) if env.id else set()
    for wrapper in env.wrappers:
        found |= set(_unlisted(wrapper.args, WRAPPER_ARGUMENTS)) if wrapper.kind in SAFE else {str(wrapper.kind)}
    if not found and math.prod(wrapper.args.get("stack_size", 1) for wrapper in env.wrappers) > LIMITS["stack_size"]:
        found.add("stacks of stacked frames")
    if len(env.wrappers) > MAX_WRAPPERS:
        found.add(f"{len(env.wrappers)} wrappers")
    if env.map is not None and not (env.id or "").startswith("hmodrl/"):
        found.add("map")
    _refuse(source, "an environment or arguments that are not on the list of harmless ones", found)


def _refuse(source: object, what: str, found: set[str]) -> None:
    if found:
        raise UserError(f"{source} names {what}: {', '.join(sorted(found))}. {TO_TRUST}")


def _unlisted(args: dict[str, Any], allowed: str) -> Iterator[str]:
    for name, value in args.items():
        values = list(_leaves(value))
        fine = name in allowed.split() and len(values) <= MAX_VALUES and all(_is_plain(x, name) for x in values)
        if not fine and (name, str(value)) != ("render_mode", "rgb_array"):
            yield f"{name}={value!r:.40}"


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | np.ndarray):
        for inner in value.ravel().tolist() if isinstance(value, np.ndarray) else value:
            yield from _leaves(inner)
    else:
        yield value


def _is_plain(value: Any, name: str) -> bool:
    """A number within its limit, or a word, which cannot be a path or the name of code."""
    if isinstance(value, str):
        return name not in LIMITS and bool(re.fullmatch(r"[\w ]{0,512}", value))
    return value is None or (isinstance(value, int | float) and abs(value) <= LIMITS.get(name, math.inf))


def _foreign(data: Any, key: str = "") -> Iterator[str]:
    if isinstance(data, dict):
        for inner, value in data.items():
            yield from _foreign(value, inner)
    elif isinstance(data, list | tuple):
        for value in data:
            yield from _foreign(value, "" if key == "map" else key)
    elif isinstance(data, str):  # a pickled object is not named here, and asks for trust when it is needed
        imports = key in ("factory", "wrappers") or (key in CODE_KEYS and ":" in data)
        if (imports and data not in SAFE) or key in FILE_ARGUMENTS:
            yield data
