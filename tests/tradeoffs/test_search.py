"""The search and the sweep, on a shaft where only an accumulator's timer can stop part of the way down."""

import signal

import numpy as np
import pytest
import rivals
from pytest import approx

import hmodrl
import hmodrl.tradeoffs.pareto
from hmodrl.errors import Interrupted
from hmodrl.tradeoffs.search import SearchTrainer

FRONT = [[1, -1], [2, -2], [3, -3], [9, -4], [9.5, -5]]


def train(folder, kind, steps=2500, env=rivals.Shaft, **args):
    stage = {"kind": kind, "steps": steps, "args": {"episodes": 1, "max_episodes": 2} | args}
    return hmodrl.train(rivals.config(env, stage), folder, progress_bar=False)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    return train(tmp_path_factory.mktemp("sweep"), "pareto", gamma=1, reference=[0, -6], scoring_episodes=2)


def test_the_search_finds_the_best_stop_and_the_saved_run_keeps_it(tmp_path):
    result = train(tmp_path, "search")
    assert result.summary["eval"]["vector_return_mean"] == [9, -4]
    assert hmodrl.evaluate(result.folder, trust=True) == result.summary["eval"]


def test_the_search_is_not_taken_in_by_one_lucky_episode(tmp_path):
    """Going out averages 0 and can pay 10. Staying in pays 5."""
    summary = train(tmp_path, "search", 4000, rivals.Weather, max_episodes=32).summary
    assert summary["eval"]["vector_return_mean"] == [0, 5]


@pytest.mark.parametrize("steps", [1, 3, 200])
def test_every_step_of_a_sweep_is_counted_and_within_the_budget(tmp_path, monkeypatch, steps):
    taken, step = [], rivals.Shaft.step
    monkeypatch.setattr(rivals.Shaft, "step", lambda env, action: taken.append(1) or step(env, action))
    search_step, counted = SearchTrainer.step, []

    def counting(trainer):
        before = len(taken)
        search_step(trainer)
        counted.append(len(taken) - before)

    monkeypatch.setattr(SearchTrainer, "step", counting)
    summary = train(tmp_path, "pareto", steps).summary
    assert steps - 2 < summary["env_steps"] == sum(counted) <= steps
    assert summary["front"]


def test_the_sweep_finds_every_point_of_a_concave_front(sweep):
    assert sweep.summary["front"] == FRONT
    assert sweep.summary["hypervolume"] == approx(5 + 4 + 3 + 6 * 2 + 0.5)
    assert (sweep.folder / "front.png").read_bytes().startswith(b"\x89PNG")


def test_each_point_is_an_agent_that_earns_it_and_can_be_saved(sweep, tmp_path):
    for point, returns in enumerate(FRONT):
        assert hmodrl.evaluate(sweep.folder, trust=True, point=point)["vector_return_mean"] == returns
    saved = hmodrl.save(sweep.folder, tmp_path, trust=True, point=1)
    agent = hmodrl.load(saved.folder, trust=True)
    action, state = agent.predict(0)
    assert (action, agent.predict(1, state)[0]) == (0, 1)


def test_the_front_is_discounted_and_scored_on_fresh_episodes(tmp_path, monkeypatch):
    seeds, reset, finish = [], rivals.Shaft.reset, hmodrl.tradeoffs.pareto.ParetoTrainer.finish
    monkeypatch.setattr(rivals.Shaft, "reset", lambda env, seed, options=None: seeds.append(seed) or reset(env))
    monkeypatch.setattr("hmodrl.tradeoffs.pareto.ParetoTrainer.finish", lambda t: seeds.append(None) or finish(t))
    front = train(tmp_path, "pareto", 1500, gamma=0.5).summary["front"]
    assert np.array(front) == approx(np.array([[1, -1], [9 / 8, -15 / 8]]))
    choosing, scoring = seeds[: seeds.index(None)], seeds[seeds.index(None) + 1 :]
    assert set(choosing) & set(scoring) <= {0}  # the seed with which an environment is inspected


@pytest.mark.slow
def test_an_interrupted_sweep_goes_on_to_the_same_points(sweep, tmp_path, monkeypatch):
    step = SearchTrainer.step

    def interrupting(trainer):
        step(trainer)
        if trainer.steps > 500:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(SearchTrainer, "step", interrupting)
        train(tmp_path, "pareto", gamma=1, reference=[0, -6], scoring_episodes=2)
    assert hmodrl.resume(tmp_path, trust=True, progress_bar=False).summary["points"] == sweep.summary["points"]


def test_a_reference_point_of_the_wrong_length_is_refused(tmp_path):
    with pytest.raises(hmodrl.UserError, match="2 components, and the reference point has 3"):
        train(tmp_path, "pareto", reference=[0, 0, 0])


def test_a_front_of_a_scalar_reward_is_refused(tmp_path):
    config = rivals.config(None, {"kind": "pareto"}) | {"env": {"id": "CartPole-v1"}}
    with pytest.raises(hmodrl.UserError, match="vector reward"):
        hmodrl.train(config, tmp_path, progress_bar=False)


def test_more_episodes_than_run_at_once_stay_within_the_budget(tmp_path):
    """64 episodes of one step take two rounds of 50 environments, and those with none left wait."""
    assert train(tmp_path, "search", 170, rivals.Weather, episodes=64, max_episodes=64).summary["env_steps"] == 64
