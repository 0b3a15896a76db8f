"""MiniGrid's partial view as classes, and the events that objectives can name."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from minigrid.core.constants import COLOR_TO_IDX, DIR_TO_VEC, OBJECT_TO_IDX

DOOR, KEY = OBJECT_TO_IDX["door"], OBJECT_TO_IDX["key"]
THINGS = [OBJECT_TO_IDX[name] for name in ("key", "ball", "box")]
WALKABLE = [OBJECT_TO_IDX[name] for name in ("empty", "floor", "goal", "lava")]
OPEN = 0
SIDE = 128  # of the remembered plane, which wraps around
KINDS = len(OBJECT_TO_IDX)


class PartialView(gymnasium.Wrapper):
    """The same view, with nothing added: `objects` and `colours` of each visible cell, and the `direction`.

    An open door and a closed one count as objects of their own, beside the locked one. `info` gains the event `won`,
    and two that are read from the view: `took_key` and `opened_door`. The bonuses pay for those once an episode.
    """

    def __init__(self, env: gymnasium.Env, key_bonus: float = 0.0, door_bonus: float = 0.0) -> None:
        super().__init__(env)
        given: Any = env.observation_space
        shape = given["image"].shape[:2]
        self.observation_space = spaces.Dict(
            objects=spaces.MultiDiscrete(np.full(shape[0] * shape[1], KINDS + 2)),
            colours=spaces.MultiDiscrete(np.full(shape[0] * shape[1], len(COLOR_TO_IDX))),
            direction=given["direction"],
        )
        self.hands, self.ahead = (shape[0] // 2, shape[1] - 1), (shape[0] // 2, shape[1] - 2)
        self.bonuses = {"took_key": key_bonus, "opened_door": door_bonus}

    def reset(self, **options: Any) -> tuple[Any, dict]:
        obs, info = self.env.reset(**options)
        self.image, self.unpaid = obs["image"], dict(self.bonuses)
        return self._parts(obs), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        before, now = self.image, obs["image"]
        at_door = before[self.ahead][0] == DOOR and action == self.env.get_wrapper_attr("actions").toggle
        events = {
            "took_key": bool(before[self.hands][0] != KEY and now[self.hands][0] == KEY),
            "opened_door": bool(at_door and now[self.ahead][2] == OPEN),
        }
        self.image = now
        bonus = sum(self.unpaid.pop(event, 0.0) for event, happened in events.items() if happened)
        return (
            self._parts(obs),
            float(reward) + bonus,
            terminated,
            truncated,
            info | events | {"won": float(reward) > 0},
        )

    def _parts(self, obs: dict[str, Any]) -> dict[str, Any]:
        objects, colours, states = obs["image"].reshape(-1, 3).T
        objects = np.where((objects == DOOR) & (states < 2), KINDS + states, objects)
        return {"objects": objects.astype(np.int64), "colours": colours.astype(np.int64), "direction": obs["direction"]}


class RememberedView(PartialView):
    """The view, marked with what the episode's earlier views and actions have shown. It never reads the map.

    It keeps its place by dead reckoning. `marks` has three flags for each visible cell: it has been walked on or its
    thing has been handled, it is a door that the carried key fits, and the mission names it. `info` gains
    events that are true only the first time: `new_door` opened, `new_thing` taken or opened, `new_sight` of a cell, and
    `new_ground` walked on.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        given: Any = self.observation_space
        width, depth = self.hands[0] * 2 + 1, self.hands[1] + 1
        self.observation_space = spaces.Dict(given.spaces | {"marks": spaces.MultiBinary(3 * width * depth)})
        right, forward = (np.indices((width, depth)).reshape(2, -1).T - self.hands).T * [[1], [-1]]
        self._offsets = [np.outer(forward, (x, y)) + np.outer(right, (-y, x)) for x, y in DIR_TO_VEC]
        self._moves = self.env.get_wrapper_attr("actions")

    def reset(self, **options: Any) -> tuple[Any, dict]:
        obs, info = self.env.reset(**options)
        self.image, self._at, self._facing = obs["image"], np.zeros(2, int), obs["direction"]
        self._seen, self._used = np.zeros((2, SIDE, SIDE), bool)
        self._handled = np.zeros((KINDS, len(COLOR_TO_IDX)), bool)
        mission = obs["mission"]
        self._named = np.array([[f"{c} {kind}" in mission for c in COLOR_TO_IDX] for kind in OBJECT_TO_IDX])
        return self._marked(obs)[0], info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        (kind, colour, state), now = self.image[self.ahead].tolist(), obs["image"]
        ahead, new_door, new_thing = tuple((self._at + DIR_TO_VEC[self._facing]) % SIDE), False, False
        walks = action == self._moves.forward and (kind in WALKABLE or (kind, state) == (DOOR, OPEN))
        new_ground = bool(walks and not self._used[ahead])
        if walks:
            self._used[tuple(self._at)], self._at = True, np.array(ahead)
        elif action == self._moves.toggle and kind == DOOR and now[self.ahead][2] == OPEN:
            new_door, self._used[ahead] = not self._used[ahead], True
        elif action in (self._moves.pickup, self._moves.toggle) and kind in THINGS and now[self.ahead][0] != kind:
            found = now[self.ahead][0] in THINGS  # a box that is opened is gone, so it counts only if it held something
            if found or action == self._moves.pickup:
                new_thing, self._handled[kind, colour] = found or not self._handled[kind, colour], True
        self.image, self._facing = now, obs["direction"]
        parts, new_sight = self._marked(obs)
        events = {"new_door": new_door, "new_thing": new_thing, "new_sight": new_sight, "new_ground": new_ground}
        return parts, reward, terminated, truncated, info | events | {"won": float(reward) > 0}

    def _marked(self, obs: dict[str, Any]) -> tuple[dict[str, Any], bool]:
        """The observation, and whether it shows a cell for the first time."""
        kinds, colours, _ = obs["image"].reshape(-1, 3).T
        (xs, ys), visible = ((self._at + self._offsets[self._facing]) % SIDE).T, kinds > 0
        is_new = bool((visible & ~self._seen[xs, ys]).any())
        self._seen[xs, ys] |= visible
        carried, colour, _ = obs["image"][self.hands].tolist()
        fits = (kinds == DOOR) & (colours == colour) & (carried == KEY)
        marks = [(self._used[xs, ys] & visible) | self._handled[kinds, colours], fits, self._named[kinds, colours]]
        return self._parts(obs) | {"marks": np.concatenate(marks).astype(np.int8)}, is_new
