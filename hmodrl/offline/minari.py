"""Minari datasets, in and out, through Minari's own library."""

import math
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium.spaces as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import DATASET_ID_RE
from minari.dataset.minari_storage import MinariStorage
from minari.storage.datasets_root_dir import get_dataset_path

from hmodrl.data.dataset import Dataset
from hmodrl.errors import UserError
from hmodrl.machine import require_memory
from hmodrl.spaces import MASK, Part, Spaces, describe
from hmodrl.vector.checks import checked


def open_minari(source: str) -> minari.MinariDataset:
    """By its folder or its id. Nothing is downloaded."""
    given = Path(source).expanduser()
    folders = [given, given / "data", *([get_dataset_path(source) / "data"] if DATASET_ID_RE.fullmatch(source) else [])]
    folder = next((folder for folder in folders if (folder / "metadata.json").is_file()), None)
    if folder is None:
        raise UserError(
            "it is no run's folder, and no Minari dataset on this machine. `minari download ID` fetches one"
        )
    if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(folder).keys():
        raise UserError("it does not state its spaces, and Minari would run its environment's code to find them")
    return minari.MinariDataset(folder)


def read_minari(source: minari.MinariDataset) -> Dataset:
    spaces, names = describe(source.observation_space, source.action_space), source.storage.metadata.get("reward_names")
    row = 64 + sum(part.size * np.dtype(part.dtype).itemsize for part in spaces.parts.values())
    require_memory(3 * row * source.total_steps, f"reading its {source.total_steps:,} steps", "Use fewer episodes")
    episodes = [_rows(episode, spaces) for episode in source.iterate_episodes() if len(episode.rewards)]
    if not episodes:
        raise UserError("it has no steps")
    obs, action, reward, terminated, infos = zip(*episodes, strict=True)
    lengths, components = np.array([len(x) - 1 for x in reward]), reward[0].shape[1]
    if names and len(names) != components:
        raise UserError(f"it has {components} reward components, and the names {names}")
    parts = spaces.parts | ({MASK: Part(kind="flags", shape=(spaces.actions,))} if MASK in obs[0] else {})
    own = {"parts": parts | spaces.parts, "rewards": components * (components > 1), "reward_names": tuple(names or ())}
    columns = {
        key: np.ma.concatenate([x.get(key, np.ma.masked_all(n + 1, bool)) for x, n in zip(infos, lengths, strict=True)])
        for key in {key: None for each in infos for key in each}
    }
    return Dataset(
        source.id, Spaces.model_validate(dict(spaces) | own), {k: np.concatenate([x[k] for x in obs]) for k in parts},
        np.concatenate(action), np.concatenate(reward), np.concatenate(terminated), columns, lengths,
        np.ones(len(lengths), bool),
    )  # fmt: skip


def _rows(episode: Any, spaces: Spaces) -> tuple:
    """An episode's `infos` may start with that of its reset, which belongs to no step."""
    steps, infos, dimensions = len(episode.rewards), {}, spaces.dimensions
    obs = {k: checked(k, x, x.read(episode.observations)) for k, x in spaces.parts.items() if k != MASK}
    for key, given in (episode.infos or {}).items():
        values = np.asarray(given)
        if key == MASK and len(values) == steps + 1:
            obs[MASK] = spaces.masks(values)
        elif values.shape in ((steps,), (steps + 1,)):
            values = values[-steps:] if values.dtype.kind in "biuf" else values[-steps:].astype(str).astype(object)
            infos[key] = np.ma.masked_array(_padded(values), np.arange(steps + 1) == steps)
    if MASK in spaces.parts:
        obs[MASK] = spaces.masks(spaces.parts[MASK].read(episode.observations))
    given = np.reshape(episode.actions, (steps, len(dimensions.sizes)) if dimensions else steps)
    if (given % 1).any() or {len(x) for x in obs.values()} != {steps + 1}:
        raise UserError(f"episode {episode.id} needs whole numbers as actions, and one more observation than actions")
    action = given.astype(np.int64) - (dimensions.starts if dimensions else spaces.first_action)
    reward = np.asarray(episode.rewards, float).reshape(steps, -1)
    return obs, _padded(action), _padded(reward), _padded(np.asarray(episode.terminations, bool)), infos


def _padded(array: np.ndarray) -> np.ndarray:
    return np.concatenate([array, np.zeros_like(array[:1])])


def write_minari(data: Dataset, dataset_id: str) -> Path:
    """Among Minari's local datasets. Images are stored as they are, and not as JPEG."""
    if not ((found := DATASET_ID_RE.fullmatch(dataset_id)) and found["version"]):
        raise UserError(f"{dataset_id!r} is not a Minari id, such as garden/chores-v0.")
    if (folder := get_dataset_path(dataset_id)).exists():
        raise UserError(f"The Minari dataset {dataset_id} exists, in {folder}. Choose another id.")
    spaces, dimensions = data.spaces, data.spaces.dimensions
    actions: gym.Space = gym.Discrete(spaces.actions, start=spaces.first_action)
    if dimensions:
        sizes, starts = (np.reshape(x, dimensions.shape) for x in (dimensions.sizes, dimensions.starts))
        actions = gym.MultiDiscrete(sizes, start=starts)
    seen = _nested({part.path: _space(part) for part in _observed(spaces).values()}, gym.Dict, gym.Tuple)
    try:
        with warnings.catch_warnings(action="ignore"):  # that it has no author, and no environment
            written = minari.create_dataset_from_buffers(
                dataset_id, [], observation_space=seen, action_space=actions, jpeg_encoding=False
            )
        written.storage.update_episodes(_buffers(data))
        written.storage.update_metadata({"reward_names": list(spaces.reward_names)})
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder


def _observed(spaces: Spaces) -> dict[str, Part]:
    """A mask that came from `info` goes back there."""
    return {name: part for name, part in spaces.parts.items() if name != MASK or part.path}


def _space(part: Part) -> gym.Space:
    if part.classes and not part.shape:
        return gym.Discrete(part.classes, start=part.start)
    if part.classes:
        return gym.MultiDiscrete(np.full(part.shape, part.classes), start=np.full(part.shape, part.start))
    low, high = {"numbers": (-math.inf, math.inf), "image": (0, 255), "flags": (0, 1)}[part.kind]
    return gym.Box(low, high, part.shape, part.dtype)


def _nested(leaves: dict[tuple, Any], as_dict: Any = dict, as_tuple: Any = tuple) -> Any:
    """The tree whose leaves lie at these paths."""
    if () in leaves:
        return leaves[()]
    keys = dict.fromkeys(path[0] for path in leaves)
    below = {key: _nested({p[1:]: x for p, x in leaves.items() if p[0] == key}, as_dict, as_tuple) for key in keys}
    return as_tuple([below[key] for key in sorted(keys)]) if isinstance(next(iter(keys)), int) else as_dict(below)


def _buffers(data: Dataset) -> Iterator[EpisodeBuffer]:
    """Minari has no gaps in `infos`, so a missing value is 0, false or empty. The first is that of the reset."""
    spaces, parts = data.spaces, _observed(data.spaces)
    actions, infos = spaces.to_env(data.choices), {}
    for key, column in data.infos.items():
        infos[key.replace("/", "_")] = np.roll(column.filled("" if column.dtype == object else 0), 1)
    if MASK in spaces.parts and MASK not in parts and not spaces.dimensions:
        infos[MASK] = data.obs[MASK]
    for start, steps in zip(data.starts.tolist(), data.lengths.tolist(), strict=True):
        taken, seen = slice(start, start + steps), slice(start, start + steps + 1)
        yield EpisodeBuffer(
            observations=_nested({part.path: data.obs[name][seen] for name, part in parts.items()}),
            actions=actions[taken],
            rewards=data.reward[taken] if spaces.rewards else data.reward[taken, 0],
            terminations=data.terminated[taken],
            truncations=(np.arange(steps) == steps - 1) & ~data.terminated[taken],
            infos={key: column[seen] for key, column in infos.items()},
        )
