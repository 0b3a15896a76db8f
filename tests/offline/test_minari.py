import json

import minari
import numpy as np
import pytest
import toys
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

import hmodrl
from hmodrl import UserError
from hmodrl.offline.sources import read_dataset

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    monkeypatch.setattr("hmodrl.offline.estimate.ROUNDS", 40)
    return tmp_path / "datasets"


def walks(name, chance_of_1, episodes=300):
    """Six steps, cut by a time limit. The action is the next state, and a step from state 1 pays about [1, −0.5]."""
    rng, buffers = np.random.default_rng(0), []
    for _ in range(episodes):
        actions = (rng.random(6) < chance_of_1).astype(int)
        states = np.append(0, actions)
        rewards = states[:-1, None] * [1, -0.5] + rng.normal(0, 0.05, (6, 2))
        ends = {"terminations": np.zeros(6, bool), "truncations": np.arange(6) == 5}
        buffers.append(EpisodeBuffer(observations=states, actions=actions, rewards=rewards, **ends))
    return minari.create_dataset_from_buffers(
        name, buffers, observation_space=spaces.Discrete(2), action_space=spaces.Discrete(2)
    )


def always(action, data):
    return hmodrl.Agent(
        None, hmodrl.Layer({"m": {"kind": toys.constant, "args": {"values": [1 - action, action]}}}), data=data
    )


@pytest.mark.slow
def test_an_agent_learns_from_a_dataset_alone_and_its_estimate_is_the_true_return(tmp_path):
    walks("toy/random-v0", 0.5)
    agent = hmodrl.Agent(None, hmodrl.Layer({"m": hmodrl.DQN()}), data="toy/random-v0", gamma=0.5).learn(updates=500)
    found = json.loads((agent.save(tmp_path / "run") / "summary.json").read_text())["eval"]
    assert agent.predict(np.array([0, 1]))[0].tolist() == [1, 1]
    assert found["vector_return_mean"] == pytest.approx([5, -2.5], rel=0.03)
    assert found["estimated"] and found["reliable"] and found["coverage"] == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_the_estimate_says_so_where_the_data_never_did_what_the_policy_does():
    found = always(1, walks("toy/idle-v0", 0)).evaluate()
    assert not found["reliable"] and found["coverage"] < 0.5


@pytest.mark.parametrize("name", sorted(toys.SPACES))
def test_kept_experience_comes_back_from_minari_as_it_was(cli, tmp_path, name):
    space, show = toys.SPACES[name]
    env = toys.Bit(space, lambda bit, *_: show(bit), 3)
    run = toys.agent(env, keep_experience=True, eval={"episodes": 1}).learn(12).save(tmp_path / "run")
    assert cli("export", run, "--minari", "toy/kept-v0")[0] == 0
    ours, theirs = read_dataset(run), read_dataset(minari.load_dataset("toy/kept-v0"))
    assert ours.spaces.fits(theirs.spaces) and all((ours.obs[key] == theirs.obs[key]).all() for key in ours.obs)
    assert all(
        (getattr(ours, key) == getattr(theirs, key)).all() for key in ("action", "reward", "terminated", "lengths")
    )
    assert "exists" in cli("export", run, "--minari", "toy/kept-v0")[2]


def test_names_masks_and_events_travel_too(tmp_path):
    def tell(step):
        return {"door": step == 2, "room": f"room {step}", "action_mask": np.array([1, step % 2], np.int8)}

    env = toys.Scripted(lambda step, *_: {"cost": -step, "wear": 0.5}, 3, tell)
    run = toys.agent(env, keep_experience=True).learn(6).save(tmp_path / "run")
    data = read_dataset(hmodrl.to_minari(run, "toy/told-v0"))
    assert data.spaces.reward_names == ("cost", "wear") and data.reward[:3].tolist() == [[0, 0.5], [-1, 0.5], [-2, 0.5]]
    assert data.infos["door"][:3].tolist() == [False, True, False] and data.infos["room"][0] == "room 1"
    assert data.obs["action_mask"][:3, 1].tolist() == [False, True, False]


def test_a_strangers_dataset_runs_no_code(home, tmp_path, monkeypatch):
    walks("toy/theirs-v0", 0.5, 3)
    (tmp_path / "marker.py").write_text("raise SystemExit('it ran')")
    monkeypatch.syspath_prepend(tmp_path)
    file = home / "toy/theirs-v0/data/metadata.json"
    spec = {"id": "Theirs-v0", "entry_point": "marker:Env", "additional_wrappers": []}
    file.write_text(json.dumps(metadata := json.loads(file.read_text()) | {"env_spec": json.dumps(spec)}))
    assert len(read_dataset("toy/theirs-v0").lengths) == 3
    file.write_text(json.dumps({key: x for key, x in metadata.items() if key != "action_space"}))
    with pytest.raises(UserError, match="would run its environment's code"):
        read_dataset("toy/theirs-v0")


def test_a_damaged_or_huge_dataset_is_refused(home):
    walks("toy/big-v0", 0.5, 3)
    (file := home / "toy/big-v0/data/main_data.hdf5").write_bytes(file.read_bytes()[:999])
    with pytest.raises(UserError, match="damaged"):
        read_dataset("toy/big-v0")
    file = file.with_name("metadata.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"total_steps": 10**12}))
    with pytest.raises(UserError, match="GB is free"):
        read_dataset("toy/big-v0")
