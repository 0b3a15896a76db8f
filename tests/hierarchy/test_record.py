import numpy as np
import pytest
import toys
from scripted import module, scripted

import hmodrl


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return hmodrl.trace(scripted(tmp_path_factory.mktemp("scripted")), trust=True)


def test_a_trace_holds_the_accumulators_worked_out_by_hand(recording):
    trace = recording.traces["main"]
    assert recording.names["main"].modules == ["eager", "patient", "shut"]
    assert recording.episode.tolist() == [0] * 6 + [1] * 6 + [2] * 6
    assert recording.step.tolist() == [0, 1, 2, 3, 4, 5] * 3
    assert trace.accumulators[:, 1] == pytest.approx([0.5, 0.75, 0.875] * 6)
    assert trace.thresholds[0] == pytest.approx([1, 0.8, np.inf])
    assert trace.winner.tolist() == recording.action.tolist() == [0, 0, 1] * 6
    assert trace.values[0].tolist() == [[9, 0], [0, 7], [5, 0]]


def test_the_start_of_an_episode_is_no_switch(recording):
    assert recording.share("main") == pytest.approx([2 / 3, 1 / 3, 0])
    assert recording.switches("main") == pytest.approx([1000 / 6, 2000 / 6, 0])


def test_a_trace_holds_the_very_episodes_that_were_scored_whatever_their_lengths(tmp_path):
    layers = {"main": {"modules": {"only": module([1, 0])}}}
    result = toys.train(tmp_path, toys.Counter, layers=layers, eval={"episodes": 120})
    recording = hmodrl.trace(tmp_path, trust=True)
    returns = np.bincount(recording.episode, recording.reward[:, 0])
    assert len(returns) == 120
    assert (returns.mean(), returns.std()) == pytest.approx(
        (result.summary["eval"]["return_mean"], result.summary["eval"]["return_std"])
    )
    assert (recording.obs["obs"][:, 1] == recording.step).all()


def test_why_names_the_module_that_fired_and_its_numbers(recording):
    reason = recording.why(2, episode=1)["main"]
    assert (reason.winner, reason.output, reason.fired) == ("patient", "1", ["patient"])
    assert reason.text == (
        "Only eager and patient are open. patient fires, with its accumulator at 0.88 over a threshold of 0.8. "
        "patient chooses 1, which it values most (7)."
    )
    assert "None fires, so it falls to eager, the first by priority. eager chooses 0" in str(recording.why(0))


def test_why_says_when_a_near_tie_went_to_another_module(tmp_path):
    modules = {"first": module([1, 0.99], priority=1), "second": module([0, 1], threshold=1.0)}
    layer = {"modules": modules, "connection": {"indifference": 0.05}}
    toys.train(tmp_path, toys.OneState, layers={"main": layer}, log_points=0)
    text = hmodrl.trace(tmp_path, trust=True).why(0)["main"].text
    assert text.endswith("0 most (1), but 1 (0.99) is within the connection's indifference, and is best for second.")


@pytest.mark.parametrize(("step", "episode", "message"), [(6, 0, "steps 0 to 5"), (0, 3, "episodes 0 to 2")])
def test_why_refuses_a_step_that_was_not_played(recording, step, episode, message):
    with pytest.raises(hmodrl.UserError, match=message):
        recording.why(step, episode)


def test_why_goes_layer_by_layer_and_back_to_the_decision_that_is_held(maze_run):
    recording = hmodrl.trace(maze_run.folder, {"eval.episodes": 1})
    why, chosen = recording.why(1), recording.why(0)["order"].output
    assert list(why) == ["order", "places"]
    assert why["order"].text.startswith(f"It holds {chosen} until it is time to decide again. At step 0: order chose")
    assert why["places"].text.startswith(f"With {chosen} from above, only {chosen} is open.")


def test_an_agent_explains_its_latest_action(tmp_path):
    agent, state = hmodrl.load(scripted(tmp_path), trust=True), None
    with pytest.raises(hmodrl.UserError, match="not acted yet"):
        agent.why()
    for _ in range(3):
        _, state = agent.predict(0, state)
    assert agent.why()["main"].accumulators["patient"] == 0.875
    assert agent.why()["main"].winner == "patient"
