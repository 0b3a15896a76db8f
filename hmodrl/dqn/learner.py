"""Learns one stack of modules from a replay buffer: its samples, optimiser, target network and statistics."""

import math
from typing import Any

import numpy as np
import torch

from hmodrl import settings
from hmodrl.data.batch import Sampler
from hmodrl.data.collector import COVERED, Collector
from hmodrl.data.draws import Draws, uniform
from hmodrl.data.priorities import Priorities
from hmodrl.data.replay import NEXT, NONE, REWARD
from hmodrl.dqn import compiler, losses
from hmodrl.dqn.device import DeviceReplay, has_bfloat16
from hmodrl.dqn.overlap import Overlap
from hmodrl.dqn.scales import Scales
from hmodrl.dqn.statistics import LOSS, SQUARED_SPREAD, VALUE, observe
from hmodrl.dqn.update import Update
from hmodrl.errors import UserError
from hmodrl.hierarchy.layer import Member
from hmodrl.jit import in_place
from hmodrl.networks.arithmetic import GENERAL
from hmodrl.networks.narrow import Narrow
from hmodrl.networks.network import UNMEASURED
from hmodrl.spaces import MASK
from hmodrl.storage import fill

LEARNED = ("parameters", "target", "momentum", "variance")
OBSERVE_EVERY = 32  # updates
IMITATION = 4  # the weight of the conservative term against all other actions, at full doubt
MIN_DENSITY = 1e-3  # of the steps that pay anything
WORTH_A_GPU = 2**22  # products in one step of acting. Fewer are quicker on the host


class Learner:
    def __init__(
        self, collector: Collector, index: int, replay: DeviceReplay, config: settings.Trainer, compile: bool,
        overlap: bool,
    ) -> None:  # fmt: skip
        """It learns the collector's stack number `index`, where `replay` lives.

        With `overlap`, it learns on a copy of the parameters, and the modules act on those of the round before.
        """
        stack, members, _ = collector.stacks[index]
        self.stack, self.members, self.replay, self.config = stack, members, collector.replay, config
        start = sum(len(learners.members) for learners in collector.stacks[:index])
        columns = start, start + len(members)
        sampler = Sampler(stack.network, columns, config.n_step, config.unroll)
        is_halved = has_bfloat16(replay.tensors["links"].device) if config.bfloat16 is None else config.bfloat16
        halved = stack.network.wide_parameters if is_halved else ()
        self.equations = Update(sampler, config.double, config.huber, config.gap or 0.0, config.shared_control, halved)
        self.scales = Scales(stack.network, self.replay, slice(*columns), config.reward_size, collector.open_rows)
        for member in members:
            member.gap = self.equations.alpha
        overlap &= not stack.network.encoder  # whose dropout draws from the generator of the whole process
        batch = config.batch_size
        drawn = np.ones(2 * batch + 1, np.int64)  # all that differs between the updates of a round
        self.rows, horizons, self.adam = drawn[:batch], drawn[batch:-1], drawn[-1:].view(np.float32)
        self.importance = np.ones(batch, np.float32)
        self.host = {
            "parameters": stack.parameters.copy() if overlap else stack.parameters,
            "target": stack.parameters.copy(),
            "momentum": np.zeros_like(stack.parameters),
            "variance": np.zeros_like(stack.parameters),
            "buffers": stack.buffers,
            "rows": self.rows,
            "importance": self.importance,
            "adam": self.adam,
            "errors": np.zeros((len(members), batch), np.float32),
            "values": np.zeros((len(members), batch, stack.network.actions), np.float32),
        }
        if config.trace_decay:
            self.host["horizons"] = horizons
        if f"obs.{COVERED}" in replay.tensors:
            self.host["caution"] = np.ones((3, len(members)), np.float32)
        shared = {name: replay.tensors[stored] for name, stored in collector.read_by(index).items()}
        device = shared["links"].device
        self.remote = device.type != "cpu"  # on the CPU, the tensors are the host's arrays themselves
        self.tensors = {name: torch.from_numpy(array).to(device) for name, array in self.host.items()} | shared
        stack.arithmetic = Narrow()
        products = stack.parameters.size * len(self.replay.current)
        if self.remote and (stack.network.needs_torch or stack.network.encoder or products > WORTH_A_GPU):
            stack.on_device = stack.network.views(self.tensors["parameters"], self.tensors["buffers"])
        fast = compiler.captured if self.remote else compiler.compiled
        self._call = (fast if compile else compiler.uncompiled)(self.equations, self.tensors)
        self._overlap = Overlap(self._call, drawn, OBSERVE_EVERY) if overlap else None
        self._generator = torch.cuda.default_generators[device.index] if self.remote else torch.default_generator
        self.priorities = Priorities(self.replay.size, config.prioritized) if config.prioritized else None
        self.updates, self.admitted, self._unsettled = 0, 0, False
        self._online, self._target = (stack.network.views(self.host[side], stack.buffers) for side in LEARNED[:2])
        self.statistics = np.zeros((3, len(members)))
        self._units = stack.weights["unit"][:, 0, 0]

    def catch_up(self) -> None:
        """Call it when the replay has new rows, before any update can draw them."""
        if self.scales.are_stale(self.stack.weights):
            self.publish()
            ratios = self.scales.measure(self._online, self._target)
            self.statistics *= [ratios**2, ratios, ratios**2]
            self._send("parameters", "target", "buffers")

    def update(self, draws: Draws, progress: float) -> None:
        """One gradient step. `progress` runs from 0 to 1 over the schedules."""
        if self._unsettled:
            self.settle()
        config, self.updates = self.config, self.updates + 1
        if self.priorities:
            self.priorities.admit(self.admitted, self.replay.written)
            self.admitted = self.replay.written
            self.priorities.sample(draws.rng.random(len(self.rows)), 0.4 + 0.6 * progress, self.rows, self.importance)
            self._send("importance")
        else:
            _draw_rows(draws.source, self.replay.written, self.replay.size, self.rows)
        if config.trace_decay:
            self.host["horizons"][:] = draws.rng.geometric(1 - config.trace_decay, len(self.rows))
            self._send("horizons")
        rate = config.learning_rate * (1 - progress * (1 - config.final_learning_rate))
        self.adam[0], self.adam[1] = losses.adam_constants(rate, config.adam_epsilon, self.updates)
        if self.remote:
            self._send("rows", "adam")
        if self.stack.network.encoder:  # for its dropout
            self._generator.manual_seed(int(draws.rng.integers(2**62)))
        (self._overlap.put if self._overlap else self._call)()
        self._unsettled = bool(self.priorities) or self.updates % config.target_every == 0
        if self.updates % OBSERVE_EVERY == 1:
            self.settle()
            self._observe()
        elif self._unsettled and not self._overlap:
            self.settle()

    def settle(self) -> None:
        """Finish the updates so far, and what follows from the last. When that happens changes no number."""
        if self._overlap:
            self._overlap.finish()
        if self._unsettled:
            self._unsettled = False
            if self.priorities:
                self._fetch("errors")
                self.priorities.revise(self.rows, self.host["errors"])
            if self.updates % self.config.target_every == 0:
                self.tensors["target"].lerp_(self.tensors["parameters"], self.config.target_rate)

    def set_caution(self, doubts: np.ndarray) -> None:
        """`doubts` is `[modules]`, each from 0 to 1. The terms' weights and temperature are in mean rewards a step."""
        acted = self.replay.links[: len(self.replay), NEXT] != NONE
        density = (self.replay.outcomes[: len(acted), REWARD, slice(*self.equations.sample.columns)][acted] != 0).mean(
            0
        )
        size = self.config.reward_size * np.where(density > 0, density.clip(MIN_DENSITY), 1)
        weights = self.config.conservative, self.config.conservative * IMITATION * doubts, 1
        self.host["caution"][:] = size * np.array(np.broadcast_arrays(*weights))
        self._send("caution")

    def start_from(self, member: Member, donor: Member) -> None:
        """Give a module, and its target network, all that another of its shape has learned."""
        self.publish()
        index = [one.name for one in self.members].index(member.name)
        for name, weight in donor.weights.items():
            self.stack.weights[name][index] = self._online[name][index] = self._target[name][index] = weight
        self.scales.due = 0  # its rewards may have another size
        self._send("parameters", "target", "buffers")

    def _observe(self) -> None:
        self._fetch("errors", "values")
        errors, values = self.host["errors"], self.host["values"]
        masks = self.replay.arrays[f"obs.{MASK}"][self.rows] if f"obs.{MASK}" in self.tensors else None
        observe(self.statistics, errors, values, masks, max(0.1, 1 / (1 + self.updates // OBSERVE_EVERY)))
        means = self.statistics.tolist()
        self._require_finite(map(math.isfinite, means[LOSS]), "loss")
        for member, unit, squared in zip(self.members, self._units.tolist(), means[SQUARED_SPREAD], strict=True):
            member.spread = 0.0 if unit == UNMEASURED else unit * squared**0.5

    def _require_finite(self, finite: Any, what: str) -> None:
        if names := [member.name for member, ok in zip(self.members, finite, strict=True) if not ok]:
            raise UserError(
                f"NaN or infinity in the {what} of {', '.join(names)}, by update {self.updates}. "
                "Lower trainer.learning_rate. The last checkpoint is kept."
            )

    def metrics(self) -> dict[str, np.ndarray]:
        """The loss in the network's units, and the mean best value in the objective's."""
        return {"loss": self.statistics[LOSS], "value": self.statistics[VALUE] * self._units}

    def _send(self, *names: str) -> None:
        for name in names if self.remote else ():
            self.tensors[name].copy_(torch.from_numpy(self.host[name]), non_blocking=True)

    def _fetch(self, *names: str) -> None:
        for name in names if self.remote else ():
            torch.from_numpy(self.host[name]).copy_(self.tensors[name])

    def hand_over(self) -> None:
        """Call it after a round of updates, so that the modules act on what they have learned."""
        if self._overlap:
            self.stack.parameters[:] = self.host["parameters"]
            self._overlap.start()
        elif self.remote and not self.stack.on_device:
            self._fetch("parameters")

    def publish(self) -> None:
        self.settle()
        self._fetch(*LEARNED)
        finite = [np.isfinite(weight).reshape(len(weight), -1).all(1) for weight in self._online.values()]
        self._require_finite(np.all(finite, 0), "weights")

    def close(self) -> None:
        if self._overlap:
            self._overlap.close()
        self.stack.on_device, self.stack.arithmetic = None, GENERAL

    def _saved(self) -> dict[str, np.ndarray]:
        arrays = {name: self.host[name] for name in LEARNED} | {"statistics": self.statistics}
        return arrays | ({"priorities": self.priorities.tree} if self.priorities else {})

    def get_state(self) -> dict[str, Any]:
        self.publish()
        counts = {"updates": self.updates, "admitted": self.admitted}
        arrays = self._saved() | {"parameters": self.host["parameters"].copy()}
        acting = {"acting": self.stack.parameters.copy()} if self._overlap else {}
        return counts | {"scales": self.scales.get_state(), "arrays": arrays} | acting

    def set_state(self, state: dict[str, Any]) -> None:
        """If the hierarchy's parameters are no longer those that it had, learning and the target go on from them."""
        self.updates, self.admitted, arrays = state["updates"], state["admitted"], state["arrays"]
        self.scales.set_state(state["scales"])
        acting = state.get("acting", arrays["parameters"])
        if acting.shape == self.stack.parameters.shape and (acting != self.stack.parameters).any():
            arrays, self.scales.due = arrays | dict.fromkeys(("parameters", "target"), self.stack.parameters), 0
        fill(self._saved(), arrays, "The saved optimiser")
        self._send(*LEARNED, "buffers")


@in_place
def _draw_rows(source: tuple[int, int], written: int, size: int, rows: np.ndarray) -> None:
    for index in range(len(rows)):
        rows[index] = uniform(source) * min(written, size)
