import numpy as np
import onnxruntime
import pytest
import toys
from toys import Wall

import hmodrl

EXPLORING = {"epsilon": 0.5, "max_repeat": 4}


def trained(env, steps=1200, **trainer):
    return toys.agent({"factory": env, "max_steps": 30}, trainer=EXPLORING | trainer).learn(steps)


def stuck(agent):
    """Its values become 1 for staying and 0.7 for moving on, everywhere."""
    weights = agent.hierarchy["main"].members[0].weights
    weights["weight1"][:], weights["bias1"][:], weights["unit"][:] = 0, [0.85, 0.15, -0.15], 1
    return agent


def actions(agent, cells, starts=()):
    state, found = None, []
    for step, cell in enumerate(cells):
        action, state = agent.predict(cell, state, episode_start=step in starts)
        found.append(int(action))
    return found


@pytest.fixture(scope="module")
def looping(tmp_path_factory):
    """So that it has loops of its own to learn from, it prefers to stay and all but never learns."""
    agent = toys.agent({"factory": Wall, "max_steps": 30}, trainer=EXPLORING | {"learning_rate": 1e-9})
    return stuck(stuck(agent).learn(600)).save(tmp_path_factory.mktemp("looping") / "run")


def test_a_repeated_choice_loses_a_factor_of_gamma_each_time_after_its_first_repeat(looping):
    """0.9³ = 0.729 is still above 0.7, and 0.9⁴ = 0.656 is not."""
    assert actions(hmodrl.load(looping, trust=True), [0] * 6) == [0, 0, 0, 0, 0, 1]


def test_another_observation_or_a_new_episode_is_fresh(looping):
    agent = hmodrl.load(looping, trust=True)
    assert actions(agent, [0] * 5 + [1, 0])[-2:] == [0, 1]
    assert actions(agent, [0] * 6, starts=[5]) == [0] * 6


def test_the_reported_score_is_that_of_the_cured_policy(looping):
    assert hmodrl.evaluate(looping, trust=True)["return_mean"] == 1


def test_an_exported_agent_tires_alike(looping, tmp_path):
    session = onnxruntime.InferenceSession(hmodrl.export(looping, tmp_path / "agent.onnx", trust=True))
    types = {"tensor(double)": float, "tensor(int64)": np.int64, "tensor(bool)": bool}
    inputs, found = {x.name: np.zeros([1, *x.shape[1:]], types[x.type]) for x in session.get_inputs()}, []
    for step in range(6):
        inputs["first"][0] = step == 0
        outputs = dict(zip([x.name for x in session.get_outputs()], session.run(None, inputs), strict=True))
        inputs |= {name.removeprefix("next_"): x for name, x in outputs.items() if name.startswith("next_")}
        found.append(outputs["action"][0])
    assert found == [0, 0, 0, 0, 0, 1]


def test_an_agent_that_is_paid_to_stay_stays():
    assert actions(trained(lambda: Wall(stay=0.5)), [0] * 40) == [0] * 40


def test_an_agent_on_ice_keeps_trying():
    agent = trained(lambda: Wall(grip=0.25), 2400, final_learning_rate=0, learning_rate=0.005)
    assert agent.hierarchy["main"].members[0].loop_value is None and actions(agent, [4] * 40) == [1] * 40


def flips(obs, state, first):
    turn = first * 0 if state is None else 1 - state["turn"]
    return np.eye(2)[turn], {"turn": turn}


@pytest.mark.parametrize(("loop_value", "escapes"), [(0.0, True), (None, False)])
def test_a_layer_above_that_goes_back_and_forth_to_no_end_does_not_hide_a_loop(looping, loop_value, escapes):
    below = hmodrl.Layer({name: hmodrl.DQN(load=looping / "modules/main/dqn") for name in "ab"})
    agent = hmodrl.Agent(Wall, {"top": hmodrl.Layer({"flips": flips}), "main": below})
    agent.hierarchy["top"].members[0].loop_value = loop_value
    agent.hierarchy["top"].refresh()
    assert any(actions(agent, [0] * 10)) == escapes
