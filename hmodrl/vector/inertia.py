"""How long to hold an action, from how long the effect of one lasts."""

import numpy as np

from hmodrl.spaces import MASK
from hmodrl.vector.batch import Envs
from hmodrl.vector.generators import own_randomness
from hmodrl.vector.task import Task

STEPS, LONGEST = 300, 5


def measured_hold(task: Task) -> int:
    """1 / (1 − ρ), up to LONGEST. Under random actions, ρ is the most that a number's change foretells its next."""
    spaces, rng, count = task.spaces, np.random.default_rng(0), task.copies or 1
    numbers = [name for name, part in spaces.parts.items() if part.kind == "numbers"]
    if not (numbers and task.exists):
        return 1
    changes, follows = [], []
    with own_randomness([0]), Envs(task, count, [0]) as envs:
        for _ in range(max(STEPS // count, 20)):
            step = envs.step(spaces.best((1 + rng.random((count, spaces.actions))) * envs.obs.get(MASK, 1)))
            changes.append(np.hstack([(step.next_obs[x] - step.obs[x]).reshape(count, -1) for x in numbers]))
            follows.append(~step.first & (True if step.idle is None else ~step.idle))
    pairs = np.array(follows)[1:]
    before, after = np.array(changes, float)[:-1][pairs], np.array(changes, float)[1:][pairs]
    if len(before) < 10:
        return 1
    varies = np.minimum(before.std(0), after.std(0)) > 1e-3 * np.abs(before).mean(0)  # a clock does not
    rho = max((np.corrcoef(x, y)[0, 1] for x, y in zip(before.T[varies], after.T[varies], strict=True)), default=0)
    return 1 if rho < 0.5 else round(1 / max(1 - rho, 1 / LONGEST))
