"""What the commands say about a result."""

import json
import shlex
from itertools import zip_longest
from typing import Any

from hmodrl.run.api import Result


def print_score(score: dict[str, Any]) -> None:
    if score.get("estimated"):
        print(f"Estimated return: {score['return_mean']:.4g} ± {score['return_error']:.2g}, from data alone.", end=" ")
        print(f"The data covers {score['coverage']:.0%} of the policy's steps.", end="")
        print("" if score["reliable"] else " The data is too thin for this policy: do not rely on the estimate.")
    else:
        best = "" if score["optimum"] is None else f" (the optimum is {score['optimum']:.4g})"
        print(f"Return: {score['return_mean']:.4g} ± {score['return_std']:.2g} over {score['episodes']} episodes{best}")
    if "vector_return_mean" in score:
        values = zip_longest(score.get("reward_names", ()), score["vector_return_mean"], fillvalue="")
        print("By component:", ", ".join(f"{name} {value:.4g}".lstrip() for name, value in values))
    if "task_done" in score:
        steps = f", in {score['task_steps_mean']:.4g} steps on average" if score["task_done"] else ""
        print(f"The task was done in {score['task_done']:.0%} of the episodes{steps}.")
    if "utility_mean" in score:
        print(f"Weighted by the preference: {score['utility_mean']:.4g}")
    if (expected := score.get("expected")) and None not in expected["low"] and expected["low"] != expected["high"]:
        intervals = ", ".join(f"{a:.4g} to {b:.4g}" for a, b in zip(expected["low"], expected["high"], strict=True))
        print(f"Expected of {' or '.join(expected['policies'])}: {intervals}")
    if score.get("capped_episodes"):
        print(f"{score['capped_episodes']} episodes never ended, and were stopped at eval.max_steps.")


def print_result(result: Result) -> None:
    summary = result.summary
    print(f"Trained for {summary['env_steps']:,} steps and {summary['updates']:,} updates", end=" ")
    print(f"in {summary['train_seconds']:.1f} s.")
    if summary["choosing_steps"]:
        kept = f", and the parameters of step {summary['kept_step']:,} were kept" if "kept_step" in summary else ""
        print(f"Periodic evaluation took {summary['choosing_steps']:,} more steps{kept}.")
    for key, value in summary.get("chosen", {}).items():
        if key.endswith(".checked"):
            how = "estimated from the data" if value["estimated"] else "checked on {episodes} episodes"
            print(f"A preference can choose among {len(value['policies'])} policies, each", end=" ")
            print(f"{how.format(**value['policies'][0])}.")
        elif not key.endswith(".objective"):
            print(f"The search set {key}: {json.dumps(value, ensure_ascii=False)}")
    print_score(summary["eval"])
    if "hypervolume" in summary:
        front = f"{len(summary['front'])} points, hypervolume {summary['hypervolume']:.6g}"
        print(f"Front: {front} from {[round(x, 4) for x in summary['reference']]}, drawn in front.png")
    print(f"Run: {result.folder}")
    print(f"Watch: tensorboard --logdir {shlex.quote(str(result.folder))}", flush=True)
