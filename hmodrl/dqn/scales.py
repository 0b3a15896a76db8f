"""Keeps a stack's inputs and TD targets at sizes that its networks can learn, however they change in training.

Scales are measured from the whole replay buffer: each time it has doubled or half turned over, and at once when a
value arrives that is far outside them. The parameters are then changed so that the values stay as they were, as in
PopArt (van Hasselt et al., 2016).
"""

from typing import Any

import numpy as np

from hmodrl.data.replay import REWARD, Replay
from hmodrl.jit import in_place
from hmodrl.networks.network import UNMEASURED, Network, Weights
from hmodrl.spaces import Part

FAR = 8  # a scaled input beyond this calls for a new scale. A fresh scale keeps it within 4
WIDEN, NARROW = 2, 16  # a scale is changed when it is this many times too narrow, or too wide
MAX_GROWTH = 4  # of parameters. What was learned on inputs far smaller than the new ones is not worth keeping
REWARD_RANGE = 100  # the largest reward is at most this many typical ones
SAMPLED = 4096  # rows, for a standard deviation


class Scales:
    def __init__(self, network: Network, replay: Replay, columns: slice, reward_size: float, open_rows: int) -> None:
        """The rewards of the latest `open_rows` may still grow."""
        self.network, self.replay, self.reward_size, self.open_rows = network, replay, reward_size, open_rows
        self.checked = self.due = 0  # in rows written
        self._rewards = replay.outcomes[:, REWARD, columns]
        self._inputs = {
            name: (part, replay.arrays[f"obs.{name}"].reshape(replay.size, -1))
            for name, part in network.inputs
            if network.normalizes(part)
        }
        self._bounds: list[tuple[np.ndarray, np.ndarray, np.ndarray, int]] = []

    def are_stale(self, weights: Weights) -> bool:
        start, self.checked = self.checked, self.replay.written
        if self.checked >= self.due:
            return True
        for values, low, high, back in self._bounds or self._bound(weights):
            if _any_outside(values, start - back, self.checked, low, high):
                return True
        return False

    def _bound(self, weights: Weights) -> list:
        unit = weights["unit"][:, 0, 0].astype(float)
        largest = np.where(unit == UNMEASURED, 0, WIDEN * REWARD_RANGE * self.reward_size * unit)
        self._bounds = [(self._rewards, -largest, largest, self.open_rows)]
        for name, (part, values) in self._inputs.items():
            mean, gain = (weights[f"{key}.{name}"][:, 0, : part.size].astype(float) for key in ("mean", "gain"))
            reach = FAR * part.full_scale / gain
            self._bounds.append((values, (mean - reach).max(0), (mean + reach).min(0), 0))
        return self._bounds

    def measure(self, online: Weights, target: Weights) -> np.ndarray:
        """Changes both networks, which share their buffers. Gives each module's old unit over its new one."""
        self.due, self._bounds = self.replay.written + min(self.replay.written, self.replay.size // 2), []
        for name, (part, values) in self._inputs.items():
            self._measure_input(name, part, values[: len(self.replay)], online, target)
        return self._measure_rewards(online, target)

    def _measure_input(self, name: str, part: Part, seen: np.ndarray, online: Weights, target: Weights) -> None:
        network, means, gains = self.network, online[f"mean.{name}"][:, 0], online[f"gain.{name}"][:, 0]
        low, high = (np.tile(x.astype(float), network.frames) for x in (seen.min(0), seen.max(0)))
        mean = np.tile(seen.mean(0, float), network.frames).clip(low, high)
        if network.convolutions(part):  # a kernel is the same everywhere, so each channel has one scale
            scale = np.maximum(high - mean, mean - low)
        else:  # a rare value must not become a huge one
            deviation = np.tile(seen[:: len(seen) // SAMPLED + 1].std(0, float), network.frames)
            scale = np.maximum(deviation, (high - low) / 4)
        groups = network.scale_groups(part)  # [groups, inputs in each]
        scale = scale[groups].max(1) / part.full_scale
        for module, (old_mean, old_gain) in enumerate(zip(means, gains, strict=True)):
            gain = old_gain[groups[:, 0]].astype(float)
            off = np.where(scale > 0, scale * gain, 1)  # how many times too narrow the scale is
            farthest = (np.maximum(high - old_mean, old_mean - low) * old_gain)[groups].max(1) / part.full_scale
            untrained = online["unit"][module, 0, 0] == UNMEASURED and not old_mean.any()
            change = untrained | (off > WIDEN) | (off < 1 / NARROW) | (farthest > FAR)
            inputs, shift = groups[change], np.zeros(len(mean))
            old_gain[inputs] = (gain / off)[change, None]
            shift[inputs] = ((mean - old_mean) * old_gain / part.full_scale)[inputs].clip(-MAX_GROWTH, MAX_GROWTH)
            old_mean[inputs] = mean[inputs]
            for weights in () if untrained else (online, target):
                network.rescale_input(weights, module, name, np.where(change, off, 1).clip(max=MAX_GROWTH), shift)

    def _measure_rewards(self, online: Weights, target: Weights) -> np.ndarray:
        """A typical reward, the geometric mean of those that are not 0, gets the size `reward_size`."""
        units, ratios = online["unit"][:, 0, 0], np.ones(self._rewards.shape[1])
        for module, rewards in enumerate(self._rewards[: len(self.replay)].T):
            if not len(sizes := np.abs(rewards[rewards != 0], dtype=float)):
                continue
            unit = np.exp(np.log(sizes.clip(sizes.max() / REWARD_RANGE)).mean()) / self.reward_size
            if units[module] == UNMEASURED:
                units[module] = unit
            elif not units[module] / MAX_GROWTH < unit < units[module] * WIDEN:
                ratios[module] = min(units[module] / unit, MAX_GROWTH)
                units[module] /= ratios[module]
                for weights in (online, target):
                    for name in self.network.output_parameters:
                        weights[name][module] *= ratios[module]
        return ratios

    def get_state(self) -> dict[str, Any]:
        return {"checked": self.checked, "due": self.due}

    def set_state(self, state: dict[str, Any]) -> None:
        self.checked, self.due, self._bounds = state["checked"], state["due"], []


@in_place
def _any_outside(values: np.ndarray, start: int, stop: int, low: np.ndarray, high: np.ndarray) -> bool:
    """`values` is a ring of rows, and `start` and `stop` count those written."""
    for written in range(max(start, stop - len(values), 0), stop):
        for column, value in enumerate(values[written % len(values)]):
            if value < low[column] or value > high[column]:
                return True
    return False
