"""The experience that a run keeps: numbered safetensors files, each with the steps taken since the one before."""

from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hmodrl.data.dataset import Dataset
from hmodrl.errors import UserError
from hmodrl.machine import require_memory
from hmodrl.objectives import Transition
from hmodrl.spaces import Spaces
from hmodrl.storage import FORMAT, inside, read_tree, write_tree
from hmodrl.vector.checks import checked

EXPERIENCE = "experience"
FILE_BYTES, STEP_BYTES = 2**26, 2000  # a file is written once this much waits; what one batched step costs in Python
MAX_KEYS, MAX_TEXT = 256, 64  # of `info`
PLAIN = (bool, int, float, np.bool_, np.number)


class Keeper:
    """Is shown every step. `counts` holds the files and episodes so far, and belongs to the run's checkpoint."""

    def __init__(self, run: Path, spaces: Spaces, counts: dict[str, int]) -> None:
        self.folder, self.spaces, self.counts = inside(run, EXPERIENCE), spaces, counts
        counts |= {"files": 0, "episodes": 0} | counts
        for file in self.folder.glob("*.safetensors"):
            if file.name >= _name(counts["files"]):  # after the checkpoint, so those steps are about to be taken again
                file.unlink()
        self._episodes: WeakKeyDictionary[Any, np.ndarray] = WeakKeyDictionary()  # under way in each batch of envs
        self._start_a_file()

    def _start_a_file(self) -> None:
        self._steps: list[tuple[np.ndarray, Transition]] = []
        self._infos: dict[str, tuple[list[int], list[Any]]] = {}
        self._rows = self._bytes = 0

    def __call__(self, envs: Any, transition: Transition) -> None:
        episodes = self._episodes.get(envs, np.full(len(transition.ended), -1))
        if (new := (transition.first | (episodes < 0))).any():
            episodes = np.where(new, self.counts["episodes"] + new.cumsum() - 1, episodes)
            self.counts["episodes"] += int(new.sum())
        self._episodes[envs] = episodes
        for row, info in enumerate(transition.infos, self._rows):
            for key, value in info.items():
                plain = isinstance(value, PLAIN) or (isinstance(value, str) and len(value) <= MAX_TEXT)
                if plain and isinstance(key, str) and (key in self._infos or len(self._infos) < MAX_KEYS):
                    rows, values = self._infos.setdefault(key, ([], []))
                    rows.append(row)
                    values.append(value)
        taken = episodes if transition.idle is None else np.where(transition.idle, -1, episodes)
        self._steps.append((taken, transition._replace(infos=(), action=transition.action.copy())))
        self._rows += len(episodes)
        self._bytes += STEP_BYTES + sum(part.nbytes for part in transition.obs.values())
        if self._bytes > FILE_BYTES:
            self.write()

    def write(self) -> None:
        if not self._steps:
            return
        episode, steps = np.concatenate([x for x, _ in self._steps]), [x for _, x in self._steps]
        taken = np.flatnonzero(episode >= 0)
        last = taken[_last_of_each(episode[taken])]
        tree: dict[str, Any] = {"format": FORMAT, "spaces": self.spaces.model_dump(mode="json"), "infos": {}}
        for name in ("action", "reward", "terminated", "first"):
            tree[name] = np.concatenate([getattr(step, name) for step in steps])[taken]
        for name, rows in (("obs", taken), ("next_obs", last)):
            tree[name] = {
                k: np.concatenate([getattr(step, name)[k] for step in steps])[rows] for k in self.spaces.parts
            }
        for key, (where, given) in self._infos.items():
            kept, values = episode[where] >= 0, np.array(given)
            tree["infos"][key] = {"rows": np.searchsorted(taken, np.array(where)[kept])}
            if values.dtype.kind == "U":
                labels, values = np.unique(values, return_inverse=True)
                tree["infos"][key]["labels"] = labels.tolist()
            tree["infos"][key]["values"] = (values if values.dtype.kind in "biuf" else values.astype(float))[kept]
        write_tree(self.folder / _name(self.counts["files"]), tree | {"episode": episode[taken]})
        self.counts["files"] += 1
        self._start_a_file()


def _name(number: int) -> str:
    return f"{number:06}.safetensors"


def _last_of_each(episode: np.ndarray) -> np.ndarray:
    """In the order of the episodes' numbers."""
    return len(episode) - 1 - np.unique(episode[::-1], return_index=True)[1]


def read_kept(run: Path) -> Dataset:
    files = [inside(run, EXPERIENCE, _name(number)) for number, _ in enumerate(run.glob(f"{EXPERIENCE}/*.safetensors"))]
    if not files:
        raise UserError("the run kept no experience. Train it with keep_experience=true")
    require_memory(3 * sum(file.stat().st_size for file in files), "reading it", "Use a smaller one")
    trees = [read_tree(file) for file in files]
    if max(tree["format"] for tree in trees) > FORMAT:
        raise UserError("its format is newer than this hmodrl. Upgrade hmodrl")
    spaces, episode = Spaces.model_validate(trees[0]["spaces"]), np.concatenate([tree["episode"] for tree in trees])
    _, firsts, number, lengths = np.unique(episode, return_index=True, return_inverse=True, return_counts=True)
    rows = np.empty_like(number)
    rows[np.argsort(number, kind="stable")] = np.arange(len(number))
    rows += number  # each earlier episode has a row for its final observation
    finals = _last_of_each(np.concatenate([np.unique(tree["episode"]) for tree in trees]))

    def in_rows(arrays: list[np.ndarray]) -> np.ndarray:
        found = np.zeros((len(rows) + len(lengths), *arrays[0].shape[1:]), arrays[0].dtype)
        found[rows] = np.concatenate(arrays)
        return found

    obs = {name: in_rows([tree["obs"][name] for tree in trees]) for name in spaces.parts}
    for name, part in spaces.parts.items():
        obs[name][np.cumsum(lengths + 1) - 1] = np.concatenate([tree["next_obs"][name] for tree in trees])[finals]
        obs[name] = checked(name, part, obs[name])
    action, reward, terminated = (in_rows([tree[key] for tree in trees]) for key in ("action", "reward", "terminated"))
    begun = np.concatenate([tree["first"] for tree in trees])[firsts]
    return Dataset(str(run), spaces, obs, action, reward, terminated, _infos(trees, rows, len(reward)), lengths, begun)


def _infos(trees: list[dict[str, Any]], rows: np.ndarray, count: int) -> dict[str, np.ma.MaskedArray]:
    pieces: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    for tree, offset in zip(trees, np.cumsum([0, *(len(tree["episode"]) for tree in trees)]), strict=False):
        for key, column in tree["infos"].items():
            values = np.array(column["labels"], object)[column["values"]] if "labels" in column else column["values"]
            pieces.setdefault(key, []).append((rows[offset + column["rows"]], values))
    require_memory(9 * count * len(pieces), "reading its `info`", "Use a smaller one")
    found = {}
    for key, each in pieces.items():
        where, values = map(np.concatenate, zip(*each, strict=True))
        found[key] = np.ma.masked_all(count, values.dtype)
        found[key][where] = values
    return found
