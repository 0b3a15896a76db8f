from math import exp, inf

import numpy as np
import pytest
import torch

from hmodrl import UserError
from hmodrl.abam.gates import GateFunction
from hmodrl.abam.gates.decision_values import DecisionValuesGate
from hmodrl.abam.gates.fixed import FixedGate
from hmodrl.abam.gates.learned import LearnedGate
from hmodrl.abam.gates.rule import Rule, RuleGate
from hmodrl.spaces import Part, Spaces

NAMES, OUTPUTS = ["a", "b", "c"], ["b", "a"]
SPACES = Spaces(parts={"wet": Part(kind="classes", shape=(), classes=2)}, actions=2)
ABOVE, OBS = np.array([0, 0, 1, 1]), {"wet": np.array([0, 1, 0, 1])}


def with_network(maker, names=NAMES, **keys):
    gate = maker(**keys)
    gate.attach(names, OUTPUTS, SPACES, np.random.default_rng(0))
    gate.weights["unit"][:] = 1
    return gate


def attached(gate):
    gate.attach(NAMES, OUTPUTS, *[SPACES] * isinstance(gate, RuleGate))
    return gate


def test_a_fixed_gate_ignores_the_layer_above():
    assert attached(FixedGate(0.25))(ABOVE, OBS).tolist() == [[0.25] * 3] * 4


def test_a_rule_gate_opens_the_module_that_is_named_above():
    assert attached(RuleGate())(ABOVE, OBS).tolist() == [[inf, 0, inf]] * 2 + [[0, inf, inf]] * 2


def test_rules_apply_in_order_where_output_and_observation_match():
    rules = [Rule(obs={"wet": 1}, set={"c": 0.5}), Rule(output="a", obs={"wet": 1}, set={"a": "closed", "c": 0.75})]
    gate = attached(RuleGate(rules, default=1, chosen=0.25))
    assert gate(ABOVE, OBS).tolist() == [[1, 0.25, 1], [1, 0.25, 0.5], [0.25, 1, 1], [inf, 1, 0.75]]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Rule(set={"d": 0}), "no module 'd'"),
        (Rule(output="c", set={"a": 0}), "no output 'c'"),
        (Rule(obs={"wet": 2}, set={"a": 0}), "cannot be 2"),
    ],
)
def test_a_rule_about_something_unknown_is_refused(rule, message):
    with pytest.raises(UserError, match=message):
        attached(RuleGate([rule]))


def test_a_function_gate_is_told_the_name_of_the_output_and_closes_what_it_leaves_out():
    gate = GateFunction(lambda above, obs: {above: obs["wet"] / 2}, NAMES, OUTPUTS)
    assert gate(ABOVE, OBS).tolist() == [[inf, 0, inf], [inf, 0.5, inf], [0, inf, inf], [0.5, inf, inf]]


@pytest.mark.parametrize(("answer", "message"), [({"a": 2}, "share from 0 to 1"), (None, "dict"), ({"d": 0}, "'d'")])
def test_a_function_gate_with_a_bad_answer_is_refused(answer, message):
    with pytest.raises(UserError, match=message):
        GateFunction(lambda above, obs: answer, NAMES, OUTPUTS)(ABOVE, OBS)


def test_a_learned_gate_chooses_among_single_modules_and_groups():
    table = with_network(LearnedGate, ["a", "b"], together=2, levels=[0.5]).table
    assert table.tolist() == [[0, inf], [inf, 0], [0, 0], [0.5, 0], [0, 0.5]]


def test_a_learned_gate_with_too_many_rows_is_refused():
    with pytest.raises(UserError, match="together"):
        with_network(LearnedGate, [str(n) for n in range(50)], together=2)


def test_a_decision_value_is_the_logistic_of_the_standardised_stakes():
    gate = with_network(DecisionValuesGate)
    gate.weights["unit"][:], gate.mean[:], gate.deviation[:] = 0, [0, -2, 1], [1, 2, 1]
    assert gate(ABOVE, OBS)[1:3] == pytest.approx(
        np.array([[inf, 1 / (1 + exp(1)), 1 / (1 + exp(-1))], [0.5, inf, 1 / (1 + exp(-1))]])
    )


@pytest.mark.parametrize("maker", [LearnedGate, DecisionValuesGate])
def test_a_network_gate_means_the_same_on_tensors_and_under_other_priorities(maker):
    expected = with_network(maker)(ABOVE, OBS)
    on_tensors = with_network(maker)(torch.from_numpy(ABOVE), {"wet": torch.from_numpy(OBS["wet"])})
    assert on_tensors.numpy() == pytest.approx(expected, abs=1e-6)
    assert with_network(maker, NAMES[::-1])(ABOVE, OBS)[:, ::-1].tolist() == expected.tolist()
