"""The `hmodrl` command. Each subcommand is a file here with a `main(arguments)`, imported only when it is called."""

import argparse
import importlib
import io
import logging
import os
import shlex
import site
import sys
import sysconfig
import traceback
import warnings
from pathlib import Path

from hmodrl.errors import Interrupted, UserError

COMMANDS = {
    "train": "train, evaluate and save a run: hmodrl train [experiment=NAME] [key=value ...]",
    "eval": "run a saved hierarchy, changed by any overrides",
    "resume": "go on with an interrupted run",
    "report": "write one self-contained HTML page about runs",
    "export": "write a run's hierarchy as ONNX",
    "list": "list the experiments, environments and saved modules",
}


def parser_for(command: str) -> argparse.ArgumentParser:
    """A parser for a command that opens saved runs."""
    parser = argparse.ArgumentParser(f"hmodrl {command}", description=COMMANDS[command])
    parser.add_argument("--trust", action="store_true", help="import the code that the run names")
    return parser


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser("hmodrl", description="Hierarchical multi-objective reinforcement learning.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    command = parser.parse_args(arguments[:1]).command
    for stream in (sys.stdout, sys.stderr):  # a terminal that lacks λ or … must not stop a command
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    log = logging.getLogger("hmodrl")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
    log.propagate = False
    warnings.filterwarnings("ignore", ".*precision lowered by casting")  # from every copy of some environments
    try:
        importlib.import_module(f"hmodrl.cli.{command}").main(arguments[1:])
    except BrokenPipeError:  # as in `hmodrl list | head`
        return 141
    except (UserError, OSError, MemoryError) as error:
        print(f"hmodrl: {error}", file=sys.stderr)
        return 1
    except Interrupted as stop:
        print(f"Stopped and saved. Go on with: hmodrl resume {shlex.quote(str(stop.folder))}", file=sys.stderr)
        return 128 + stop.signal
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        frame = _users_frame(error)
        if frame is None or os.environ.get("HMODRL_TRACEBACK"):
            raise
        print(f"hmodrl: {error!r} in {frame.filename}, line {frame.lineno}:\n    {frame.line}", file=sys.stderr)
        print("Set HMODRL_TRACEBACK=1 to see the whole traceback.", file=sys.stderr)
        return 1
    return 0


def _users_frame(error: Exception) -> traceback.FrameSummary | None:
    """The innermost line of the user's own code on the way to `error`. Without one, the fault is ours."""
    libraries = (str(Path(__file__).parents[1]) + os.sep, sysconfig.get_path("stdlib"), *site.getsitepackages(), "<")
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame for frame in reversed(frames) if not frame.filename.startswith(libraries)), None)
