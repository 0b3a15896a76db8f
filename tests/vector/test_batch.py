import multiprocessing

import numpy as np
import pytest
import toys

from hmodrl import UserError, settings
from hmodrl.vector.batch import Envs
from hmodrl.vector.task import inspect_task


def task(factory, **changes):
    return inspect_task(settings.Env(factory=factory, **changes))


@pytest.mark.parametrize("workers", [0, 2])
def test_an_episodes_last_transition_holds_its_true_final_observation(workers):
    with Envs(task(toys.Counter, args={"length": 2}, workers=workers), 3, [0]) as envs:
        steps = [envs.step(np.zeros(3, int)) for _ in range(3)]
    assert [(s.obs["obs"][0, 1], s.next_obs["obs"][0, 1], s.terminated[0]) for s in steps] == [
        (0, 1, False),
        (1, 2, True),
        (0, 1, False),
    ]
    assert all((s.obs["obs"][:, 0] == s.next_obs["obs"][:, 0]).all() for s in steps)


def test_subprocesses_change_no_weight(tmp_path):
    runs = [toys.train(tmp_path / str(n), "CartPole-v1", env={"workers": n}, steps=400) for n in (0, 2)]
    assert toys.weights(runs[0].folder) == toys.weights(runs[1].folder)


@pytest.mark.parametrize(
    ("fault", "cause"), [("raise", "the simulator broke"), ("exit", "process died"), ("hang", "hung in step")]
)
def test_a_subprocess_that_fails_is_named_and_none_is_left(tmp_path, fault, cause):
    env = {"args": {"fault": fault, "at": 5}, "workers": 2, "timeout": 2}
    with pytest.raises(UserError, match=cause):
        toys.train(tmp_path, toys.Faulty, env=env)
    assert not [child for child in multiprocessing.active_children() if child.name.startswith("Process")]


def test_continuous_actions_are_refused():
    with pytest.raises(UserError, match="needs a Discrete action space"):
        inspect_task(settings.Env(id="Pendulum-v1"))


def test_the_wrapper_that_the_refusal_suggests_works():
    wrapper = {"kind": "gymnasium.wrappers:DiscretizeAction", "bins": 5}
    assert inspect_task(settings.Env(id="Pendulum-v1", wrappers=[wrapper])).spaces.actions == 5
