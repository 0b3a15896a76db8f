"""Opens runs, plays them where it can, and writes the page about them."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hmodrl import schema
from hmodrl.errors import UserError
from hmodrl.monitor.report import SIGNATURE, page
from hmodrl.monitor.report.compare import grouped, representatives
from hmodrl.monitor.report.findings import of_result
from hmodrl.monitor.report.runs import Curves, Run, Summary
from hmodrl.monitor.report.tradeoffs import tradeoffs
from hmodrl.objectives.preference import component_names
from hmodrl.run.api import reopen
from hmodrl.run.folder import CURVES, RUN, SUMMARY, open_run, read_config
from hmodrl.run.playing import play, play_tradeoffs
from hmodrl.run.review import new_file
from hmodrl.storage import inside, read_json, replacing

REPORT = "report.html"
MAX_DETAILED = 8  # runs with a section of their own


def report(*runs: str | Path, output: str | Path | None = None, trust: bool = False, force: bool = False) -> Path:
    """Write one HTML page about `runs`, each a run's folder or a folder that holds runs.

    Without `trust`, a run that names the user's own code is compared and drawn, but not played.
    """
    given = [Path(run).expanduser() for run in runs]
    folders = list(dict.fromkeys(folder for place in given for folder in _run_folders(place)))
    if not folders:
        raise UserError("A report needs at least one run.")
    renews = output is None and len(given) == 1 and _is_a_report(given[0] / REPORT)
    path = new_file(output or (given[0] if len(given) == 1 else Path()) / REPORT, force or renews)
    root = Path(os.path.commonpath([folder.parent for folder in folders]))
    found = [_read(folder, root) for folder in folders]
    groups = grouped(found)
    detailed = representatives(groups, MAX_DETAILED)
    for folder, run in zip(folders, found, strict=True):
        plan, is_detailed = None, any(run is other for other in detailed)
        with _worth_a_page_anyway(run):
            plan = reopen(folder, trust=trust)
            if plan.task.exists:
                play(run, plan, is_detailed, alone=len(found) == 1)
        if is_detailed:
            run.needs_trust, run.tradeoffs = _needs_trust(folder), tradeoffs(run, plan.hierarchy if plan else None)
        if run.tradeoffs and run.episodes:
            with _worth_a_page_anyway(run):
                play_tradeoffs(run, run.tradeoffs, folder, trust, alone=len(found) == 1)
    text = page(found, groups, detailed)
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", "replace")
    return path


@contextmanager
def _worth_a_page_anyway(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = str(error) if isinstance(error, UserError) else repr(error)
        run.findings.append(f"It cannot be played. {reason}")
        logging.getLogger(__name__).warning("%s cannot be played. %s", run.label, reason)


def _run_folders(place: Path) -> list[Path]:
    """Shorter names come first, so that a sweep's job 10 follows job 9. No link is followed."""
    found = []
    for folder, children, files in os.walk(place):
        children.sort(key=lambda name: (len(name), name))
        if RUN in files:
            found.append(Path(folder).resolve())
            children.clear()
    if not found:
        raise UserError(f"{place} is not a run's folder and holds none: there is no {RUN} in it.")
    return found


def _is_a_report(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def _read(folder: Path, root: Path) -> Run:
    def checked(model: type[schema.Model], name: str) -> schema.Model | None:
        path = inside(folder, name)
        return schema.parse(model, read_json(path), str(path)) if path.is_file() else None

    config, spaces = read_config(folder, trust=False)  # reading a config imports nothing
    summary, curves = checked(Summary, SUMMARY), checked(Curves, CURVES) or Curves()
    typed = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder  # in the page's commands
    run = Run(folder.relative_to(root).as_posix(), config, summary, curves.curves, typed, component_names(spaces))
    run.findings += of_result(summary)
    return run


def _needs_trust(folder: Path) -> bool:
    try:
        open_run(folder).require_harmless(stages=False)
    except UserError:
        return True
    return False
