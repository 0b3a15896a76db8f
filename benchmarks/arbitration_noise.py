"""Whether accumulation pays: the cheese maze when a share of the upper layer's choices is wrong.

    python benchmarks/arbitration_noise.py RUN... [--picture docs/img/accumulation.png]

Each RUN is a run of `cheese_maze`.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

from hmodrl import settings
from hmodrl.hierarchy.evaluate import evaluate
from hmodrl.hierarchy.layer import Bank
from hmodrl.run.api import reopen
from hmodrl.vector.task import optimum

DECAYS = (0, 0.5, 0.8, 0.9, 0.97)
WRONG, EPISODES = 0.2, 10


class Noisy:
    """Holds the order module's choice from one cheese to the next, and at each step may name another place."""

    def __init__(self, call, spread: float, seed: int) -> None:
        self.call, self.spread, self.rng = call, spread, np.random.default_rng(seed)

    def __call__(self, obs, state, first):
        values, inner = self.call(obs, state and state["inner"], first)
        choice, places = values[:, 0].argmax(1), values.shape[2]
        if state:
            choice = np.where(first | (obs["ate"] == 1), choice, state["choice"])
        slip = (self.rng.random(len(choice)) < WRONG) * self.rng.integers(1, places, len(choice))
        return self.spread * np.eye(places, dtype=np.float32)[(choice + slip) % places, None], {
            "inner": inner,
            "choice": choice,
        }


def measure(run: str, decay: float, reset: str) -> tuple[float, float]:
    """The percentage of the optimum, and the switches of the upper output in 1,000 steps."""
    changes = {
        "layers.order.decide": settings.Decide().model_dump(),
        "layers.order.connection": {"kind": "abam", "evidence": "per_output", "decay": decay, "reset": reset},
    }
    plan = reopen(run, changes)
    layer, outputs = plan.hierarchy["order"], []
    layer.banks = [Bank([0], Noisy(layer.banks[0].call, layer.members[0].spread, plan.config.seed))]
    scores = evaluate(
        plan.hierarchy, plan.task, EPISODES, [0], watch=lambda step: outputs.append(step.traces["order"].output)
    )
    return 100 * scores.mean / optimum(plan.task), 1000 * (np.diff(outputs, axis=0) != 0).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--picture")
    args = parser.parse_args()
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2)
    print("| Reset | λ | % of the optimum | Switches in 1,000 steps |\n|---|---|---|---|")
    for reset, label in (("reach", "reset on reaching a place"), ("episode", "no reset")):
        found = np.array([[measure(run, decay, reset) for run in args.runs] for decay in DECAYS])
        mean, spread = found.mean(1), found.std(1)
        for decay, (score, switches), (score_spread, _) in zip(DECAYS, mean, spread, strict=True):
            print(f"| {reset} | {decay} | {score:.1f} ± {score_spread:.1f} | {switches:.0f} |")
        for axes, values, errors in zip(panels, mean.T, spread.T, strict=True):
            axes.errorbar(DECAYS, values, errors, marker="o", capsize=3, label=label)
    for axes, label in zip(panels, ("Score, % of the optimum", "Switches in 1,000 steps"), strict=True):
        axes.set(xlabel="λ", ylabel=label, ylim=(0, None))
        axes.grid(alpha=0.3)
    panels[0].legend(loc="lower left")
    figure.suptitle(f"The cheese maze when {WRONG:.0%} of the upper layer's choices are wrong")
    if args.picture:
        figure.savefig(args.picture, dpi=110)


if __name__ == "__main__":
    main()
