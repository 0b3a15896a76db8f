"""What a layer's replay must hold for the stacks that learn from it."""

import numpy as np

from hmodrl import settings
from hmodrl.arrays import Observation, State
from hmodrl.data.replay import Layout, Replay, row_bytes
from hmodrl.errors import UserError
from hmodrl.hierarchy.layer import Bank
from hmodrl.hierarchy.trainer import Job
from hmodrl.networks.stack import DqnModule
from hmodrl.spaces import MASK

USUAL_ROWS, USUAL_BYTES = 100_000, 4 * 10**9  # by default, the replay is the smaller of the two


class Experience:
    """Making one is cheap, since the replay takes memory only as it fills."""

    def __init__(self, job: Job, config: settings.Trainer, envs: int) -> None:
        self.layer = layer = job.layer
        self.holds = layer.decide.every > 1 and not job.own_task
        least = 4 * envs * (layer.decide.every if self.holds else 1)
        if (config.replay_size or least) < least:
            raise UserError(f"With {envs} environments, trainer.replay_size must be at least {least}.")
        names = {member.name for member in job.members if isinstance(member.module, DqnModule)}
        if not names:
            raise UserError(f"The layer {layer.name} has no DQN module to train.")
        layer.restack(apart=names)
        self.banks = {i: bank for i, bank in enumerate(layer.banks) if layer.names[bank.indices[0]] in names}
        columns = [index for bank in self.banks.values() for index in bank.indices]
        members = [layer.members[index] for index in columns]
        for member in members:
            try:
                getattr(member.objective, "check", lambda: None)()
            except UserError as error:
                raise UserError(f"layers.{layer.name}.modules.{member.name}.objective: {error}") from None

        parts = layer.spaces.parts | job.task.spaces.parts
        self._masks = [MASK] if MASK in parts and not layer.spaces.outputs else []
        read = sorted({name for member in members for name in member.spaces.parts} | set(self._masks))
        self._parts = {f"obs.{name}": name for name in read}
        self._memories = {index: self._memory(bank) for index, bank in self.banks.items()}
        layout: Layout = {key: (parts[name].shape, parts[name].dtype) for key, name in self._parts.items()}
        for index, memory in self._memories.items():
            layout |= {f"state{index}.{key}": shape for key, shape in memory.items()}
        size = config.replay_size or max(min(USUAL_ROWS, USUAL_BYTES // row_bytes(layout)), least)
        self.replay = Replay(size, envs, layout, members, columns, config.discount_per == "decision")

    def _memory(self, bank: Bank) -> Layout:
        """The state that the replay must keep for a stack, because earlier rows cannot give it back."""
        network = bank.call.network
        if network.settings.recurrent:
            if self.holds:
                raise UserError(
                    f"The layer {self.layer.name} holds its output, so a recurrent network cannot learn in place. "
                    "Use decide.every=1, or network.history with network.remember_when."
                )
            return {"hidden": ((len(bank.indices), network.settings.recurrent), np.float32)}
        if network.frames > 1 and (self.holds or network.settings.remember_when):
            return {f"past.{name}": ((network.frames - 1, *part.shape), part.dtype) for name, part in network.inputs}
        return {}

    def frame(self, obs: Observation, state: State) -> dict[str, np.ndarray]:
        """What to store of an observation and the hierarchy's state before it."""
        frame = {key: obs[name] for key, name in self._parts.items()}
        for index, memory in self._memories.items():
            for key in memory if state else ():
                frame[f"state{index}.{key}"] = state[self.layer.name]["banks"][index][key]
        return frame

    def read_by(self, bank: int) -> dict[str, str]:
        """The replay's arrays that one stack's update reads, by the update's names for them."""
        parts = [*self.layer.members[self.banks[bank].indices[0]].spaces.parts, *self._masks]
        names = {name: name for name in ("links", "outcomes", *(f"obs.{name}" for name in parts))}
        return names | {f"state.{key}": f"state{bank}.{key}" for key in self._memories[bank]}
