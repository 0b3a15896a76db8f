"""From format 1 to format 2. Files are changed as they are read, and never on disk."""

from typing import Any

import numpy as np


def config(data: dict[str, Any]) -> dict[str, Any]:
    """A stage could name modules that its layer lacks, and normalising wrappers were left running."""
    data["env"]["statistics"] = []
    for stage in data["stages"] or ():
        if stage["modules"] and stage["layer"] in data["layers"]:
            stage["modules"] = [name for name in stage["modules"] if name in data["layers"][stage["layer"]]["modules"]]
    return data


def weights(saved: dict[str, np.ndarray], wanted: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Images had no gain, and numbers with three axes or more had neither a mean nor a gain."""
    neutral = {"mean": np.zeros_like, "gain": np.ones_like}
    return {k: neutral[k[:4]](x) for k, x in wanted.items() if k[:5] in ("mean.", "gain.")} | saved


def checkpoint(tree: dict[str, Any], hierarchy: dict[str, Any], components: int) -> dict[str, Any]:
    """`hierarchy` is the state of the one that it is for."""
    progress = tree["progress"]
    best, score = progress.pop("best"), progress.pop("best_score")
    for state in filter(None, [tree["hierarchy"], best]):
        for name, layer in state.items():
            layer["gate"] = weights(layer["gate"], hierarchy[name]["gate"])
            for key, module in layer["modules"].items():
                module["weights"] = weights(module["weights"], hierarchy[name]["modules"][key]["weights"])
                module["loop_value"] = None
    curve = progress["curves"].get("eval/return", [])
    step = max((step for step, value in curve if value == score), default=tree["step"])
    progress["stage"] = len(progress["stages"])
    progress["selection"] = {"candidates": [{"score": score, "step": step, "state": best}] if best else []}
    trainer = tree.pop("trainer")
    if trainer:
        progress["stages"].append({"env_steps": tree["step"] - sum(stage["env_steps"] for stage in progress["stages"])})
    if trainer and "learners" in trainer:
        trainer = _q_learning(trainer, components)
    progress["trainers"] = {str(progress["stage"]): trainer} if trainer else {}
    return tree


def _q_learning(state: dict[str, Any], components: int) -> dict[str, Any]:
    """The replay kept no raw rewards or events, which stay 0 in its old rows."""
    arrays = state["replay"]["arrays"]
    links = arrays["links"]  # the action, NEXT, PREVIOUS and WINNER
    arrays["actions"], arrays["links"] = links[:, :1], np.pad(links[:, 1:], ((0, 0), (0, 1)))
    arrays["rewards"] = np.zeros((len(links), components), np.float32)
    for learner in state["learners"]:
        del learner["arrays"]["buffers"]
        learner["scales"] = {"checked": 0, "due": 0}
    return {key: state[key] for key in ("returns", "rng", "learners")} | {
        "counts": [state["steps"], state["updates"], None],
        "behaviour": {"rollout": state["rollout"], "held": state["held"]},
        "collector": {"replay": state["replay"], "info_keys": None, "events": {"terminated": 0}},
    }
