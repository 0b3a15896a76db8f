"""From Hydra's composition to a checked config."""

import re
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from hmodrl import schema, settings
from hmodrl.cli import user_configs
from hmodrl.cli.overrides import as_values, quoted
from hmodrl.cli.presets import let_general_keys_win
from hmodrl.config.expand import named_modules
from hmodrl.errors import UserError, choices
from hmodrl.run.plan import open_task_and_data

CONFIG_ERRORS = (HydraException, OmegaConfBaseException)
FOR_ANY_ENVIRONMENT = ("dqn", "per_objective", "pareto", "search")


@dataclass(frozen=True)
class Request:
    """What the user typed. The schema catches a wrong key, so no key needs a + unless it adds a module or layer."""

    arguments: list[str]  # for Hydra
    keys: list[str]  # of the values that were set, with their +

    @classmethod
    def read(cls, typed: list[str]) -> "Request":
        groups = user_configs.register()
        sweep = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(typed))
        arguments, keys = [], []
        for argument in typed:
            argument = re.sub(r"^~([^=]+\.\d+)(=.*)?$", r"\1=null", argument)  # Hydra cannot delete from a list
            key, has_value, _ = argument.partition("=")
            bare = key.lstrip("+")
            if not has_value or argument[0] in "-~":
                arguments.append(argument)
            elif bare == "experiment":
                _require_experiments(argument.partition("=")[2], sweep)
                arguments.append(quoted(argument.lstrip("+"), sweep))
            elif bare in groups or bare.startswith(("hydra.", "hydra/")) or "@" in bare:
                arguments.append(quoted(argument, sweep))
            else:
                arguments.append("++" + quoted(argument.lstrip("+"), sweep))
                keys.append(key)
        return cls(arguments, keys)

    def settle(self, composed: DictConfig, overrides: list[str]) -> settings.Config:
        """`overrides` are those of one job, which gave `composed`."""
        data: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
        data.pop("hydra", None)
        typed = as_values([override for override in overrides if override.startswith("++")])
        keys = list(schema.dotted(typed))
        let_general_keys_win(data, keys)
        if isinstance(data.get("stages"), list):
            if None in data["stages"]:  # their numbers are about to change
                typed = {key: value for key, value in typed.items() if not key.lstrip("+").startswith("stages.")}
            data["stages"] = [stage for stage in data["stages"] if stage is not None]
        for named, other in (("id", "factory"), ("factory", "id")):
            if f"env.{named}" in keys and f"env.{other}" not in keys:
                data["env"][other] = None
        if (
            "data" in keys
            and data["data"]
            and not schema.under(keys, "env.id", "env.factory")
            and self._has_an_example_env(overrides)
        ):
            data["env"]["id"] = None
        if not any(key.startswith("layers.") for key in keys):
            return schema.parse(settings.Config, data).with_typed(typed)
        untouched = _compose([override for override in overrides if not override.startswith("++")])
        _start_new_kinds_afresh(data, untouched, keys)
        config = schema.parse(settings.Config, data)
        self._require_known_names(config, untouched.layers)
        return config.with_typed(typed)

    @staticmethod
    def _has_an_example_env(overrides: list[str]) -> bool:
        """Data must not be scored in an environment that only stands in for the user's."""
        return bool({f"experiment={name}" for name in FOR_ANY_ENVIRONMENT} & set(overrides))

    def _require_known_names(self, config: settings.Config, before: DictConfig) -> None:
        """A mistyped name must not add a module in silence."""
        added = {tuple(key.lstrip("+").split(".")[1:4]) for key in self.keys if key.startswith("+layers.")}
        for key in self.keys:
            path = key.split(".")
            if path[0] != "layers" or len(path) < 2 or tuple(path[1:4]) in added:
                continue
            name, known = path[1], [*before, *(new[0] for new in added)]
            if name in before and len(path) > 3 and path[2] == "modules":
                task, _ = open_task_and_data(config.env, config.data)
                bare = config.layers[name].model_copy(update={"modules": {}})
                generated = named_modules(bare, task.spaces, task.targets, f"layers.{name}")
                name, known = path[3], [*before[name].get("modules", ()), *generated]
            if name not in known:
                raise UserError(f"{key}: there is no {name!r}. {choices(name, known)} To add it, start with +.")


def _require_experiments(value: str, sweep: bool) -> None:
    files = user_configs.config_files(user_configs.BUILT_IN) | user_configs.config_files(user_configs.USER)
    known = sorted(name.removeprefix("experiment/") for name in files if name.startswith("experiment/"))
    for name in value.split(",") if sweep else [value]:
        if name not in known and "(" not in name:
            raise UserError(f"There is no experiment {name!r} here or in conf/experiment/. {choices(name, known)}")


def _start_new_kinds_afresh(data: dict[str, Any], before: DictConfig, keys: list[str]) -> None:
    """A gate, connection or objective of another kind has no use for the old one's arguments."""
    for key in keys:
        path = key.split(".")
        if path[-1] == "kind" and path[-2:-1] in (["gate"], ["connection"], ["objective"]):
            node, old = data, OmegaConf.select(before, ".".join(path[:-1]))
            for step in path[:-1]:
                node = node[step]
            if isinstance(old, DictConfig) and old.kind != node["kind"]:
                for name in old:
                    if not any(f"{typed}.".startswith(".".join([*path[:-1], f"{name!s}."])) for typed in keys):
                        del node[str(name)]


def _compose(overrides: list[str]) -> DictConfig:
    running = GlobalHydra.instance().is_initialized()
    with nullcontext() if running else hydra.initialize_config_module("hmodrl.conf", version_base="1.3"):
        return hydra.compose("config", overrides)


def experiment(name: str, *overrides: str) -> settings.Config:
    """The config that `hmodrl train experiment=NAME overrides…` would run."""
    request = Request.read([f"experiment={name}", *overrides])
    try:
        composed = _compose(request.arguments)
        if OmegaConf.is_interpolation(composed, "name"):
            composed.name = name
        return request.settle(composed, request.arguments)
    except CONFIG_ERRORS as error:
        raise UserError(str(error)) from None
