"""The agent as an object."""

import json
import signal
import subprocess
import sys
import threading

import gymnasium
import numpy as np
import pytest
import toys
from toys import SMALL_MAZE, Scripted

import hmodrl
from hmodrl import ABAM, DQN, Agent, Layer, UserError


def test_objects_and_yaml_give_the_same_parameters(cli, tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/two.yaml").write_text(f"""
        env: {{id: hmodrl/CheeseMaze-v0, map: {SMALL_MAZE}, max_steps: 20}}
        trainer: {{replay_ratio: 0.1}}
        layers:
          order: {{modules: {{order: {{gamma: 0.5}}}}, decide: {{every: 4}}}}
          places:
            above: order
            connection: {{decay: 0.5}}
            gate: {{default: 0.9}}
            modules:
              left: {{objective: {{kind: reach, state: {{cell: 0}}}}, inputs: [cell]}}
              right: {{objective: {{kind: reach, state: {{cell: 4}}}}, network: {{hidden: [8]}}}}
    """)
    assert cli("train", "experiment=two", "seed=3", "steps=1200", "hydra.run.dir=run")[0] == 0
    left = DQN({"kind": "reach", "state": {"cell": 0}}, inputs=["cell"])
    right = DQN({"kind": "reach", "state": {"cell": 4}}, network=hmodrl.Network(hidden=[8]))
    layers = {
        "order": Layer({"order": DQN(gamma=0.5)}, decide={"every": 4}),
        "places": Layer({"left": left, "right": right}, connection=ABAM(decay=0.5), gate=hmodrl.RuleGate(default=0.9)),
    }
    env = {"id": "hmodrl/CheeseMaze-v0", "map": SMALL_MAZE, "max_steps": 20}
    agent = Agent(env, layers, seed=3, trainer=hmodrl.Trainer(replay_ratio=0.1)).learn(1200)
    assert toys.weights(agent.save("objects")) == toys.weights(tmp_path / "run")


def test_with_no_layer_a_scalar_reward_gets_the_dqn_experiment(tmp_path):
    run = hmodrl.train(hmodrl.experiment("dqn", "steps=400"), tmp_path, progress_bar=False)
    assert toys.parameters(Agent("CartPole-v1").learn(400)) == toys.parameters(hmodrl.load(run.folder))


def test_learning_again_goes_on_with_the_replay_and_the_optimiser_and_so_it_does_after_load(tmp_path):
    taken = []
    agent = toys.agent(lambda: Scripted(lambda step, action, rng: taken.append(1) or rng.random() + action, 70))
    agent.learn(400).save(tmp_path)
    taken.clear()
    assert agent.learn(200) is agent and (agent.steps, len(taken)) == (600, 200)
    trainer = agent._progress.trainers["0"]
    assert trainer["collector"]["replay"]["arrays"]["obs.obs"].max() == 70  # its episodes went on too
    assert trainer["learners"][0]["updates"] == (600 - 100) // 4
    loaded = hmodrl.load(tmp_path, trust=True)
    assert loaded.steps == 400 and toys.parameters(loaded.learn(200)) == toys.parameters(agent)


def test_a_run_from_the_command_line_learns_on_from_its_parameters(maze_run):
    agent, before = hmodrl.load(maze_run.folder), toys.snapshot(maze_run.folder)
    assert agent.learn(800).steps == pytest.approx(maze_run.summary["env_steps"] + 800, abs=20)
    assert agent.evaluate()["return_mean"] == 25 and toys.snapshot(maze_run.folder) == before


def test_a_few_steps_at_a_time_add_up():
    agent = toys.agent(toys.OneState)
    assert [agent.learn(steps).steps for steps in (1, 2, 40, 8)] == [1, 3, 43, 51]


def test_one_live_environment_is_trained_and_evaluated_in_turn_and_never_closed():
    env = Scripted(lambda step, action, rng: float(action == step % 2), 7)
    env.close = lambda: pytest.fail("closed")
    agent = toys.agent(env, eval={"checks": None}, trainer={"keep_best": True}).learn(800)
    env.reset(), env.step(0)
    replay = agent.learn(400)._progress.trainers["0"]["collector"]["replay"]["arrays"]
    steps = replay["links"][:, 0] >= 0
    assert (replay["obs.obs"][replay["links"][steps, 0]] == replay["obs.obs"][steps] + 1).all()
    assert agent._progress.choosing_steps and agent.evaluate(10)["return_mean"] == 7


def test_a_callback_sees_the_metrics_and_can_stop_the_learning():
    seen = []

    def watch(progress):
        seen.append((progress.steps, progress.metrics))
        return progress.steps < 1500

    agent = toys.agent("CartPole-v1", eval={"checks": 200, "check_episodes": 1}, trainer={"compile": False})
    agent.learn(100_000, callback=watch)
    assert agent.steps == seen[-1][0] == 1536 and np.diff([0] + [steps for steps, _ in seen]).max() <= 1000
    assert {"train/main/return", "modules/main/dqn/loss", "eval/return"} <= seen[-1][1].keys()
    assert agent.learn(100, callback=lambda progress: None).steps == 1636


def interrupt(progress):
    signal.raise_signal(signal.SIGINT)


def prune(progress):
    raise RuntimeError


@pytest.mark.parametrize(("callback", "error"), [(interrupt, KeyboardInterrupt), (prune, RuntimeError)])
def test_ctrl_c_or_an_exception_leaves_an_agent_that_acts_saves_and_learns_on(tmp_path, callback, error):
    agent = toys.agent(toys.Bit)
    with pytest.raises(error):
        agent.learn(10_000, callback=callback)
    assert hmodrl.load(agent.save(tmp_path)).steps == agent.steps == 256
    assert agent.learn(600).evaluate()["return_mean"] == 1
    assert agent._progress.trainers["0"]["counts"][0] == 856


def test_a_saved_agent_acts_without_its_script_and_is_scored_without_running_it_again(tmp_path):
    (tmp_path / "script.py").write_text(
        "import hmodrl, toys\n"
        "open('ran', 'a').write('x')\n"
        "class Mine(toys.Bit): ...\n"
        "def wrong(t): return 1 - t.reward[:, 0], t.ended\n"
        "toys.agent(Mine(), hmodrl.Layer({'m': hmodrl.DQN(wrong)})).learn(400).save('objects')\n"
        "toys.train('config', Mine, steps=400)\n"
    )
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=toys.ENVIRONMENT, check=True)
    assert hmodrl.load(tmp_path / "objects").predict(np.array([0, 1]))[0].tolist() == [1, 0]
    for opener in (hmodrl.evaluate, hmodrl.load_env, lambda run: hmodrl.load(run).learn(8)):
        with pytest.raises(UserError, match="trust"):
            opener(tmp_path / "objects")
    assert [hmodrl.evaluate(tmp_path / run, trust=True)["return_mean"] for run in ("objects", "config")] == [0, 1]
    assert hmodrl.load(tmp_path / "objects", trust=True).learn(8).steps == 408 and (tmp_path / "ran").read_text() == "x"


def test_a_made_environment_is_saved_by_its_id_and_opens_without_trust(tmp_path, cli):
    agent = toys.agent(gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=7)).learn(40)
    run = agent.save(tmp_path / "run")
    assert hmodrl.evaluate(run) == agent.evaluate() == json.loads((run / "summary.json").read_text())["eval"]
    assert [cli(command, run)[0] for command in ("eval", "report", "export", "resume")] == [0] * 4


def test_a_made_environment_that_has_been_changed_is_saved_as_it_is(tmp_path):
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.gravity = 50.0
    assert hmodrl.load_env(toys.agent(env).save(tmp_path), trust=True).unwrapped.gravity == 50


def test_what_cannot_be_pickled_is_given_again(tmp_path):
    env = toys.Bit()
    env.lock = threading.Lock()
    toys.agent(env).learn(400).save(tmp_path)
    with pytest.raises(UserError, match="could not be pickled"):
        hmodrl.load(tmp_path, trust=True).learn(8)
    assert hmodrl.load(tmp_path, env=env).learn(8).evaluate()["return_mean"] == 1
    with pytest.raises(UserError, match="does not fit"):
        hmodrl.load(tmp_path, env="CartPole-v1").learn(8)


def test_saving_keeps_a_changed_priority_and_replaces_only_the_agents_own_run(tmp_path):
    agent = toys.agent(toys.Rivals, Layer(module_per="reward")).learn(400)
    agent.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    agent.close("reward0")
    assert hmodrl.evaluate(agent.save(tmp_path), trust=True)["vector_return_mean"] == [0, 20]
    other = toys.agent(toys.OneState)
    with pytest.raises(UserError, match="overwrite=True"):
        other.save(tmp_path)
    other.save(tmp_path, overwrite=True)
    assert [x.name for x in tmp_path.glob("modules/main/*")] == ["dqn"] and (tmp_path / "notes.txt").exists()


def test_a_planner_and_a_learned_gate_are_trained_with_no_stages_written():
    walk = Layer(module_per="target", each=DQN("travel", inputs=["position"], ends_with_episode=False))
    env = {"id": "hmodrl/Rooms-v0", "map": ["a..b..c"], "max_steps": 20}
    agent = toys.agent(env, {"plan": Layer({"planner": hmodrl.Planner(patience=4)}), "walk": walk}).learn(2400)
    score = agent.evaluate(200)
    assert [stage.kind for stage in agent.config.stages] == ["dqn", "planner"]
    assert score["return_mean"] == pytest.approx(score["optimum"], abs=0.3)
    modules = {name: {"kind": toys.constant, "args": {"values": np.eye(2)[i]}} for i, name in enumerate("ab")}
    gated = toys.agent(toys.Bit, Layer(modules, gate=hmodrl.LearnedGate(hidden=[16])))
    assert gated.learn(800).evaluate()["return_mean"] == 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ABAM(decay=1), "decay=1"),
        (lambda: DQN(gamma=2), "gamma=2"),
        (lambda: Layer({"m": DQN()}, decide={"evry": 2}), "Did you mean every"),
        (lambda: Agent(7), "env must be"),
        (lambda: Agent("CartPole-v1", learning_rate=1), "unknown key 'learning_rate'"),
        (lambda: Agent("CartPole-v1", DQN()), "layers must be a Layer"),
        (lambda: Agent("CartPole-v1").learn(0), "steps=0"),
        (lambda: Agent("CartPole-v1", Layer({"m": lambda *_: None})).learn(10), "nothing to train"),
        (lambda: Agent("CartPole-v1").predict(np.zeros(4), action_masks=[1, 1, 1]), "needs 2 flags"),
        (lambda: Agent("CartPole-v1").predict(np.zeros((3, 4)), action_masks=[[1, 1]] * 2), "2 action masks, for 3"),
        (lambda: Agent("CartPole-v1").predict(np.zeros(4), "state"), "`state` must be"),
        (lambda: (a := Agent("CartPole-v1")).predict(np.zeros(4), a.predict(np.zeros((2, 4)))[1]), "of 2 environments"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(make, cause):
    with pytest.raises(UserError, match=cause):
        make()


def test_predict_takes_the_mask_from_info():
    agent = toys.agent(toys.Masked).learn(400)
    assert [agent.predict(0, info={"action_mask": mask})[0] for mask in ([1, 1], [1, 0])] == [1, 0]
    assert agent.predict([0, 0], info=[{"action_mask": [1, 0]}, {}])[0].tolist() == [0, 1]


@pytest.mark.parametrize("way", ["dict", "attribute", "key"])
def test_named_objectives_go_by_their_names_in_every_output(tmp_path, cli, way):
    def make():
        env = Scripted(lambda step, action, rng: {"cost": -1.0, "wear": -2.0} if way == "dict" else [-1.0, -2.0])
        env.reward_names = ["cost", "wear"] if way == "attribute" else None
        return env

    env = {"reward_names": ["cost", "wear"]} if way == "key" else {}
    layers = {"main": {"module_per": "reward", "modules": {"both": {"objective": {"weights": {"wear": 3}}}}}}
    run = toys.train(tmp_path / "run", make, env=env, layers=layers, steps=600).folder
    values = hmodrl.load(run, trust=True).action_values(0)
    assert {name: x[0] for name, x in values.items()} == pytest.approx({"both": -6, "cost": -1, "wear": -2}, abs=0.05)
    assert "cost -1, wear -2" in cli("eval", run, "--trust")[1]
    assert hmodrl.trace(run, trust=True).columns()["reward.wear"][0] == -2
    assert b"result/return/wear" in b"".join(file.read_bytes() for file in run.glob("tensorboard/*"))
    assert "wear" in hmodrl.report(run).read_text().split("<body")[1]


def test_it_learns_on_in_another_number_of_environments_with_its_replay_buffer(tmp_path):
    toys.agent(gymnasium.make("CartPole-v1")).learn(200).save(tmp_path / "one")
    hmodrl.load(tmp_path / "one").learn(200).save(tmp_path / "eight")
    agent = hmodrl.load(tmp_path / "eight", env=gymnasium.make("CartPole-v1")).learn(200)
    assert agent.steps == 600 and agent._progress.trainers["0"]["collector"]["replay"]["written"] > 600
