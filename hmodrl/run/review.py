"""What can be made of a saved run besides its score: traces, videos and an ONNX file. None of it changes the run."""

from pathlib import Path

from hmodrl.errors import UserError
from hmodrl.hierarchy.record import Player, Recorder, Recording
from hmodrl.monitor import video
from hmodrl.offline.sources import read_dataset, with_minari
from hmodrl.run import SCORING
from hmodrl.run.api import FOR_TRAINING_ONLY, Overrides, rebuilt, refuse, reopen
from hmodrl.run.folder import open_run
from hmodrl.run.plan import Plan
from hmodrl.run.scoring import score
from hmodrl.storage import replacing

AGENT = "agent.onnx"


def new_file(path: str | Path, force: bool) -> Path:
    """`path`, if writing there loses nothing."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    if path.exists() and not force:
        raise UserError(f"{path} exists. Name another file, or replace it with --force (force=True in Python).")
    return path


def trace(run: str | Path, overrides: Overrides = None, trust: bool = False, point: int | None = None) -> Recording:
    """Every step of the episodes that `evaluate` scores with the same arguments."""
    plan = reopen(run, overrides, trust, point)
    score(plan, recorder := Recorder(plan.hierarchy, plan.task))
    return recorder.recording(plan.config.eval.episodes)


def first_episode(plan: Plan, steps: int) -> Player:
    """At most `steps` of the first episode that is scored."""
    limit = plan.task.time_limit or plan.config.eval.max_steps
    return Player(plan.hierarchy, plan.task, (plan.config.seed, SCORING), min(steps, limit))


def save_gif(player: Player, path: Path, fps: float) -> None:
    encoded = video.gif(list(video.pictures(player, player)), fps)
    with replacing(path) as scratch:
        scratch.write_bytes(encoded)


def export(
    run: str | Path,
    output: str | Path | None = None,
    overrides: Overrides = None,
    trust: bool = False,
    point: int | None = None,
    force: bool = False,
) -> Path:
    """Write the run's whole hierarchy as ONNX, by default to RUN/agent.onnx. No environment is made."""
    refuse(overrides, f"{FOR_TRAINING_ONLY}|data|env|eval|seed|gamma|threads|name", "changes nothing that is exported.")
    saved = open_run(run, trust, overrides, point)
    _, hierarchy = rebuilt(saved.config, saved.spaces, {}, trust)
    path = new_file(output or Path(run, AGENT), force)
    try:
        from hmodrl.io.export import to_onnx  # only now: it imports torch
    except ModuleNotFoundError as error:
        raise UserError(f"Export needs {error.name}. Install hmodrl's extra export: pip install '.[export]'") from None
    model = to_onnx(hierarchy, saved.spaces)
    with replacing(path) as scratch:
        scratch.write_bytes(model)
    return path


def to_minari(run: str | Path, dataset_id: str) -> Path:
    """Write the experience that a run kept as a local Minari dataset, such as `garden/chores-v0`. Gives its folder."""
    return with_minari().write_minari(read_dataset(run), dataset_id)
