"""hmodrl eval"""

import argparse
import json
import sys
from contextlib import redirect_stdout
from typing import Any

from hmodrl.cli.printing import print_score
from hmodrl.cli.saved import hierarchy_parser, parse
from hmodrl.errors import UserError
from hmodrl.hierarchy.record import Recorder
from hmodrl.monitor import live, video
from hmodrl.monitor.traces import require_trace_format, save_trace
from hmodrl.run.api import reopen, save
from hmodrl.run.process import using_threads
from hmodrl.run.review import first_episode, new_file, save_gif
from hmodrl.run.scoring import score

MAX_FRAMES = 5000  # a GIF is held in memory


def main(arguments: list[str]) -> None:
    parser = hierarchy_parser("eval")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON, and nothing else")
    parser.add_argument("--trace", metavar="FILE", help="save every step of every episode, as .npz or .csv")
    parser.add_argument("--why", type=int, metavar="STEP", help="explain this step of the first episode")
    parser.add_argument("--gif", metavar="FILE", help="save the first episode, with its accumulators")
    parser.add_argument("--live", action="store_true", help="show the first episode in a window or the terminal")
    parser.add_argument("--frames", type=int, default=300, help="the most steps to show (default: 300)")
    parser.add_argument("--fps", type=float, default=video.FRAMES_PER_SECOND, help="steps a second (default: 10)")
    parser.add_argument("--save", metavar="FOLDER", help="save the hierarchy, as changed, as a run of its own")
    args = parse(parser, arguments)
    if not 1 <= args.frames <= MAX_FRAMES:
        raise UserError(f"--frames is {args.frames}, and must be from 1 to {MAX_FRAMES}.")
    if "name" in args.overrides and not args.save:
        raise UserError("name only matters to a run that is saved. Add --save FOLDER.")
    if not args.fps >= 0.1:
        raise UserError(f"--fps is {args.fps}, and must be at least 0.1.")
    args.trace, args.gif = (path and new_file(path, args.force) for path in (args.trace, args.gif))
    if args.trace:
        require_trace_format(args.trace)
    if args.gif and args.gif.suffix.lower() != ".gif":
        raise UserError(f"--gif needs a file that ends in .gif, and {args.gif} does not.")
    with redirect_stdout(sys.stderr):  # an environment may print
        scores, why = _evaluate(args)
    if why:
        print(why, file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps(scores))
    else:
        print_score(scores)


def _evaluate(args: argparse.Namespace) -> tuple[dict[str, Any], object]:
    plan, why = reopen(args.run, args.overrides, args.trust, args.point), None
    recorder = Recorder(plan.hierarchy, plan.task) if args.trace or args.why is not None else None
    with using_threads(plan.config.threads):
        if args.live:
            live.show(first_episode(plan, args.frames), sys.stderr, args.fps)
        scores = score(plan, recorder, progress_bar=True)
        if recorder:
            recording = recorder.recording(plan.config.eval.episodes)
            why = None if args.why is None else recording.why(args.why)
        if args.trace:
            save_trace(recording, args.trace)
            print(f"Trace: {args.trace}")
        if args.gif:
            save_gif(first_episode(plan, args.frames), args.gif, args.fps)
            print(f"GIF: {args.gif}")
    if args.save:
        print(f"Run: {save(args.run, args.save, args.overrides, args.trust, args.point).folder}")
    return scores, why
