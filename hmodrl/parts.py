"""Layers and modules, as Python writes them. They are the very settings that a config's keys fill in."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from hmodrl import schema, settings
from hmodrl.live import Live

if TYPE_CHECKING:
    import torch

    from hmodrl.abam.arbiters import Arbiter
    from hmodrl.abam.gates import Gate
    from hmodrl.networks.module import Module

Keys = Mapping[str, Any]


def _fill(part: schema.Settings, **given: Any) -> None:
    """What is None is left to its default. The user's own objects are held as they are, and saved with the agent."""
    given = {key: _held(value) for key, value in given.items() if value is not None}
    try:
        schema.Settings.__init__(part, **given)
    except ValidationError as error:
        raise schema.explained(error, type(part).__name__) from None


def _held(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _held(inner) for key, inner in value.items()}
    if isinstance(value, schema.Settings) and not isinstance(value, settings.Module):
        return value.model_dump(exclude_unset=True)
    if callable(value) and not isinstance(value, schema.Configured):
        return Live(value)
    return str(value) if isinstance(value, Path) else value


class DQN(settings.Module):
    """A module that learns one objective's action values.

    Args:
        objective: What it is paid for: the environment's summed reward by default. A function of a batch of
            transitions gives `(rewards, reached)`. Keys name a built-in one, as in `{"component": "wear"}`.
        encoder: A network from a batch of observations to `[batch, features]`. It is trained in place.
        gamma: Its discount, if that is not the agent's.
        inputs: The parts of a Dict or Tuple observation that it reads. All, by default.
        network: The keys of `Network` that differ from the agent's, such as `{"hidden": [256, 256]}`.
        ends_with_episode: False if the environment's termination does not end its objective.
        load: A saved module's folder.
        frozen: True if it must not learn, which is the default for a loaded one.
        priority: The higher wins a tie.
        threshold: Holds its threshold at a share from 0 to 1, or "closed", whatever the gate says.
        weight: Multiplies its say in arbitration.
    """

    def __init__(
        self,
        objective: Callable | Keys | str | None = None,
        *,
        encoder: "torch.nn.Module | None" = None,
        gamma: float | None = None,
        inputs: Sequence[str] | None = None,
        network: settings.Network | Keys | None = None,
        ends_with_episode: bool | None = None,
        load: str | Path | None = None,
        frozen: bool | None = None,
        priority: float | None = None,
        threshold: float | Literal["closed"] | None = None,
        weight: float | None = None,
    ) -> None:
        _fill(
            self, objective=objective, encoder=encoder, gamma=gamma, inputs=inputs, network=network,
            ends_with_episode=ends_with_episode, load=load, frozen=frozen, priority=priority, threshold=threshold,
            weight=weight,
        )  # fmt: skip


class Layer(settings.Layer):
    """Modules side by side, a gate that sets their thresholds, and a connection that picks the output.

    Args:
        modules: By name: each a `DQN`, a `Planner`, or a function `(obs, state, first) -> (values, state)`.
        connection: The arbiter, such as `ABAM(decay=0.5)`.
        gate: Sets the thresholds from the output of the layer above. By default it opens the module named there.
        decide: When an upper layer may change its output, such as `{"every": 20, "on_reach": True}`.
        outputs: The names of an upper layer's actions: the modules below, by default.
        module_per: Makes a module for each component of the "reward", or for each of the environment's "target"s.
        each: What every module of the layer starts from.
        load: A folder of saved modules, such as RUN/modules/main.
        hold: The lowest layer holds each action for this many steps. "auto" measures the environment's inertia.
        above: The name of the layer that steers it: the one listed before it, by default.
    """

    def __init__(
        self,
        modules: "Mapping[str, DQN | Module | Keys] | None" = None,
        *,
        connection: "Arbiter | Keys | str | None" = None,
        gate: "Gate | Callable | Keys | str | None" = None,
        decide: settings.Decide | Keys | None = None,
        outputs: Sequence[str] | None = None,
        module_per: Literal["target", "reward", "event"] | None = None,
        each: DQN | Keys | None = None,
        load: str | Path | None = None,
        hold: int | Literal["auto"] | None = None,
        above: str | None = None,
    ) -> None:
        _fill(
            self, modules=modules, connection=connection, gate=gate, decide=decide, outputs=outputs,
            module_per=module_per, each=each, load=load, hold=hold, above=above,
        )  # fmt: skip
