"""hmodrl list"""

import argparse
from pathlib import Path

import gymnasium

from hmodrl.cli.main import COMMANDS
from hmodrl.cli.user_configs import BUILT_IN, USER, config_files, read_text
from hmodrl.errors import UserError
from hmodrl.io.modules import DESCRIPTION, read_description


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("hmodrl list", description=COMMANDS["list"])
    parser.add_argument("folders", nargs="*", default=["modules"], help="where to look for saved modules")
    folders = parser.parse_args(arguments).folders

    print("Experiments")
    for name, path in sorted((config_files(BUILT_IN) | config_files(USER)).items()):
        if name.startswith("experiment/"):
            comments = [line[1:].strip() for line in read_text(path).splitlines() if line.startswith("#")]
            print(f"  {name.removeprefix('experiment/'):24}{next((c for c in comments if c[:1] != '@'), '')}")
    print("\nEnvironments, besides any Gymnasium, MO-Gymnasium or MiniGrid id with discrete actions")
    for env_id in gymnasium.registry:
        if env_id.startswith("hmodrl/"):
            print(f"  {env_id}")
    print(f"\nSaved modules under {', '.join(folders)}")
    for file in sorted(file for folder in folders for file in Path(folder).rglob(DESCRIPTION)):
        try:
            module = read_description(file.parent, trust=True)  # describing a module imports nothing
            print(f"  {file.parent}  {module.kind}, {module.objective.kind} objective, {module.spaces}")
        except UserError as error:
            print(f"  {file.parent}  {str(error).splitlines()[0]}")
