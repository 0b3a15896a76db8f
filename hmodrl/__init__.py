"""Hierarchical multi-objective reinforcement learning: one small module per objective, composed in layers."""

import pkgutil
from typing import TYPE_CHECKING, Any

from hmodrl import envs  # noqa: F401  registers the environments
from hmodrl.errors import UserError as UserError

if TYPE_CHECKING:
    from hmodrl.abam.arbiters.abam import AbamArbiter
    from hmodrl.abam.gates.decision_values import DecisionValuesGate as DecisionValuesGate
    from hmodrl.abam.gates.fixed import FixedGate as FixedGate
    from hmodrl.abam.gates.learned import LearnedGate as LearnedGate
    from hmodrl.abam.gates.rule import RuleGate as RuleGate
    from hmodrl.agent import Agent as Agent
    from hmodrl.agent import load as load
    from hmodrl.cli.compose import experiment as experiment
    from hmodrl.parts import DQN as DQN
    from hmodrl.parts import Layer as Layer
    from hmodrl.rgoal.planner import PlannerModule
    from hmodrl.run.api import evaluate as evaluate
    from hmodrl.run.api import load_env as load_env
    from hmodrl.run.api import resume as resume
    from hmodrl.run.api import save as save
    from hmodrl.run.api import train as train
    from hmodrl.run.report import report as report
    from hmodrl.run.review import export as export
    from hmodrl.run.review import to_minari as to_minari
    from hmodrl.run.review import trace as trace
    from hmodrl.settings import Network as Network
    from hmodrl.settings import Trainer as Trainer

    ABAM, Planner = AbamArbiter, PlannerModule

_HOMES = {
    "ABAM": "abam.arbiters.abam:AbamArbiter",
    "Agent": "agent:Agent",
    "DQN": "parts:DQN",
    "DecisionValuesGate": "abam.gates.decision_values:DecisionValuesGate",
    "FixedGate": "abam.gates.fixed:FixedGate",
    "Layer": "parts:Layer",
    "LearnedGate": "abam.gates.learned:LearnedGate",
    "Network": "settings:Network",
    "Planner": "rgoal.planner:PlannerModule",
    "RuleGate": "abam.gates.rule:RuleGate",
    "Trainer": "settings:Trainer",
    "evaluate": "run.api:evaluate",
    "experiment": "cli.compose:experiment",
    "export": "run.review:export",
    "load": "agent:load",
    "load_env": "run.api:load_env",
    "report": "run.report:report",
    "resume": "run.api:resume",
    "save": "run.api:save",
    "to_minari": "run.review:to_minari",
    "trace": "run.review:trace",
    "train": "run.api:train",
}
__all__ = ["UserError", *_HOMES]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command line answers quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'hmodrl' has no attribute {name!r}")
    return pkgutil.resolve_name(f"hmodrl.{_HOMES[name]}")


def __dir__() -> list[str]:
    return __all__
