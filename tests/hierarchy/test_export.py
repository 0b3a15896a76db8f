import numpy as np
import onnxruntime
import pytest
import toys
from scripted import module

import hmodrl


def same_actions(run, file, episodes, overrides=None):
    """Plays episodes by the model's actions alone, holds each to `predict`, and gives them."""
    session = onnxruntime.InferenceSession(file)
    agent, env = hmodrl.load(run, trust=True, overrides=overrides), hmodrl.load_env(run, trust=True)
    names, actions, state = [output.name for output in session.get_outputs()], [], None
    types = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(bool)": bool, "tensor(uint8)": np.uint8}
    inputs = {x.name: np.zeros([1, *x.shape[1:]], types[x.type]) for x in session.get_inputs()}
    for episode in range(episodes):
        (obs, _), first, done = env.reset(seed=episode), True, False
        while not done:
            inputs["first"][0] = first
            for name, part in agent.spaces.parts.items():
                inputs[f"obs.{name}"][0] = part.read(obs)
            outputs = dict(zip(names, session.run(None, inputs), strict=True))
            inputs |= {name.removeprefix("next_"): x for name, x in outputs.items() if name.startswith("next_")}
            expected, state = agent.predict(obs, state, first)
            assert outputs["action"][0] == expected
            actions.append(expected)
            obs, _, terminated, truncated, _ = env.step(expected)
            first, done = False, terminated or truncated
    return actions


@pytest.mark.slow
def test_the_exported_cheese_hierarchy_acts_as_predict_does(maze_run, cli, tmp_path):
    assert cli("export", maze_run.folder, "-o", "agent.onnx")[:2] == (0, "ONNX: agent.onnx\n")
    assert set(same_actions(maze_run.folder, tmp_path / "agent.onnx", 2)) == {0, 1, 2, 3}
    assert b"hierarchy.py" not in (tmp_path / "agent.onnx").read_bytes()
    assert "agent.onnx exists" in cli("export", maze_run.folder, "-o", "agent.onnx")[2]


def test_the_exported_cat_hierarchy_carries_its_accumulators_as_predict_does(tmp_path):
    small = [f"env.map={toys.SMALL_MAZE}", "env.max_steps=100", "steps=9000", "eval.episodes=1"]
    hmodrl.train(hmodrl.experiment("cheese_maze_cat", *small), tmp_path, progress_bar=False)
    overrides = {"layers.places.connection.decay": 0.8}
    assert len(set(same_actions(tmp_path, hmodrl.export(tmp_path, overrides=overrides), 3, overrides))) > 1


@pytest.mark.parametrize(("space", "history"), [("image", 1), ("multi_binary", 2)])
@pytest.mark.slow
def test_an_exported_network_takes_images_or_flags_and_gives_the_environments_own_actions(tmp_path, space, history):
    toys.train(
        tmp_path,
        toys.Echo,
        env={"args": {"space": space}},
        network={"history": history},
        trainer={"learning_rate": 0.003},
    )
    assert set(same_actions(tmp_path, hmodrl.export(tmp_path, trust=True), 20)) == {-1, 0, 1}


def branching(obs, state, first):
    values = obs["obs"] * 1.0
    return values if values.sum() > 0 else -values, None


def noisy(obs, state, first):
    return obs["obs"] * np.random.random(), None


def by_hand(above, obs):
    return {"mine": 0.0 if obs["obs"][0] > 0 else "closed"}


def plain(obs, state, first):
    return obs["obs"], None


@pytest.mark.parametrize(
    ("layer", "part"),
    [
        ({"modules": {"mine": module([1, 0])}}, r"the module mine \(toys:constant\) of the layer main"),
        ({"modules": {"fine": {"kind": plain}, "mine": {"kind": branching}}}, "the module mine"),
        ({"modules": {"mine": {"kind": noisy}}}, "the module mine of the layer main: it gives other values"),
        ({"modules": {"mine": {"kind": plain}}, "gate": by_hand}, "the gate of the layer main"),
    ],
)
def test_a_part_that_cannot_be_exported_is_named(tmp_path, layer, part):
    toys.train(tmp_path, toys.Counter, layers={"main": layer}, log_points=0)
    with pytest.raises(hmodrl.UserError, match=f"Cannot export {part}"):
        hmodrl.export(tmp_path, trust=True)
    assert not (tmp_path / "agent.onnx").exists()
