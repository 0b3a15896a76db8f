"""Every key of the config, in train and in eval: it changes what the run does, or it is refused."""

import shutil

import pytest
import slow
import torch
import toys
from toys import SMALL_MAZE

import hmodrl
from hmodrl import UserError, schema, settings
from hmodrl.cli.overrides import as_values
from hmodrl.run.plan import make_plan
from hmodrl.run.training import Training
from hmodrl.vector.batch import Envs

EXPERIMENT = """
env: {id: hmodrl/CheeseMazeCat-v0, map: %s, max_steps: 12, args: {random_start: true}}
log_points: 2
eval: {episodes: 6, checks: 4, check_episodes: 2}
network: {hidden: [4]}
trainer: {num_envs: 4, batch_size: 8, replay_ratio: 0.1, target_every: 2, learning_rate: 0.05, warmup: 8,
          turn_steps: 4, epsilon: 0.3, n_step: 2, unroll: 1}
layers:
  top:
    modules: {boss: {}}
    decide: {every: 3}
  low:
    above: top
    gate: {default: 0.2}
    connection: {decay: 0.1}
    modules:
      a: {objective: {kind: reach, state: {cell: 6}}, inputs: [cell, cat, ate]}
      b: {objective: {component: 1}, network: {recurrent: 2}}
stages: [{layer: top, steps: 80, trainer: {batch_size: 6}}, {layer: low, steps: 120}]
"""
A, B = "layers.low.modules.a", "layers.low.modules.b"
TYPED = {
    settings.Config: {
        "name": "other", "seed": 1, "device": "cuda:7", "threads": 2, "steps": 160, "gamma": 0.5, "log_points": 5,
        "env": "{max_steps:7}", "network": "{dueling:false}", "trainer": "{batch_size:7}", "eval": "{episodes:3}",
        "preference": "[1,5]", "at_least": "{0:1}", "data": "kept", "updates": 9, "keep_experience": "true",
        "layers": "{low:{connection:{decay:0.9}}}", "stages": "[{layer:low,steps:40}]",
        "events": "[ate]", "task": "ate",
    },
    settings.Env: {
        "id": "hmodrl/CheeseMaze-v0", "factory": "toys:Bit", "args": "{random_start:false}", "order": "[3,2,1]",
        "wrappers": "[{kind:'gymnasium.wrappers:TimeLimit',max_episode_steps:3}]", "max_steps": 5, "workers": 2,
        "map": ["#######", "#2.#.1#", "#..C#.#", "#3....#", "#######"], "timeout": 9, "reward_names": "[eat,flee]",
        "statistics": "[{mean:0,var:1}]", "one_hot": 256, "num_envs": 2,
    },
    settings.Network: {
        "hidden": "[5]", "conv": "[[2,3,1]]", "dueling": "false", "shortcut": 2, "normalize": "false", "fourier": 2,
        "history": 2, "remember_when": "ate", "recurrent": 3, "layer_norm": "true",
    },
    settings.Trainer: {
        "num_envs": 2, "batch_size": 7, "replay_ratio": 0.2, "replay_size": 64, "warmup": 20, "learning_rate": 0.01,
        "final_learning_rate": 1, "adam_epsilon": 0.1, "target_every": 9, "target_rate": 0.5, "double": "false",
        "gap": 0.5, "shared_control": 0.5, "n_step": 1, "unroll": 2, "huber": 0.001, "reward_size": 2,
        "updates_per_round": 3, "overlap": "false",
        "discount_per": "decision", "prioritized": 0.5, "epsilon_start": 0.1, "epsilon": 0.9, "explore_share": 0.9,
        "max_repeat": 1, "control": "hierarchy", "turn_steps": 2, "compile": "true", "checkpoint_every": 20,
        "keep_best": "false", "fatigue": "false", "bfloat16": "true", "conservative": 0, "trace_decay": 0.5,
    },
    settings.Evaluation: {"episodes": 3, "max_steps": 5, "checks": 2, "check_episodes": 1},
    settings.Layer: {
        "above": "null", "modules": "{a:{weight:9}}", "module_per": "reward", "each": "{threshold:closed}",
        "load": "other/modules/low", "outputs": "[a]", "gate": "{default:0.9}", "connection": "sum",
        "hold": 2, "decide": "{every:2}", "blends": 2,
        "checked": "{policies:[{modules:{a:{}}}],fingerprint:0}",
    },
    settings.Decide: {"every": 2, "on_reach": "true", "when": "cat"},
    settings.Module: {
        "kind": "toys:undecided", "args": "{width:3}", "objective": "{step_reward:2}", "gamma": 0.2, "inputs": "[cell]",
        "ends_with_episode": "false", "network": "{hidden:[5]}", "encoder": "torch.nn:Flatten", "frozen": "true",
        "load": "other/modules/low/a", "priority": -1, "threshold": "closed", "weight": 9,
    },
    settings.Stage: {
        "layer": "top", "kind": "search", "args": "{episodes:2}", "modules": "[a]", "steps": 40, "per": "ate",
        "at_least": 200, "updates": 9, "env": "{max_steps:4}", "own_task": "true", "trainer": "{batch_size:5}",
    },
}  # fmt: skip
PLACES = {
    settings.Config: "", settings.Env: "env.", settings.Network: "network.", settings.Trainer: "trainer.",
    settings.Evaluation: "eval.", settings.Layer: "layers.low.", settings.Decide: "layers.top.decide.",
    settings.Module: f"{A}.", settings.Stage: "stages.1.",
}  # fmt: skip
FOUND = {settings.Checked, settings.Policy, settings.Place}  # what a check writes under a layer's `checked`
# These keys need something of the task before there is anything for them to change.
NEEDS = {
    "env.timeout": ["env.workers=1"],
    "network.conv": [
        "env.args.pixels=1",
        "env.args.show_cheese=true",
        f"{A}.objective={{kind:reward}}",
        f"{A}.inputs=[image]",
    ],
    "network.layer_norm": ["network.hidden=[8]"],
    "network.normalize": ["env.id=CartPole-v1"],
    "network.fourier": ["env.id=CartPole-v1"],
    "eval.max_steps": ["env.factory=toys:Rivals", "env.max_steps=null", "eval.max_steps=9"],
    f"{A}.ends_with_episode": ["env.id=CartPole-v1", "env.max_steps=50"],
    "trainer.bfloat16": ["network.hidden=[256,256]", "trainer.bfloat16=false"],
    "trainer.overlap": ["trainer.compile=true"],
    "env.one_hot": ["env.factory=toys:Counted"],
    "trainer.fatigue": ["env.factory=toys:Wall", "env.max_steps=30", "stages.1.steps=600"],
    "trainer.keep_best": ["env.id=CartPole-v1", "env.max_steps=50", "eval.checks=12"],
    "layers.top.decide.on_reach": [
        f"{A}.objective.tolerance=8",
        "layers.top.outputs=[a]",
        "layers.low.gate.default=closed",
    ],
}
ELSEWHERE = [
    "env.map=null",
    "env.args=null",
    "env.args={}",
    f"{A}.objective=reward",
    f"{A}.inputs=null",
    f"{B}.objective.component=0",
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    (folder / "conf/experiment").mkdir(parents=True)
    (folder / "conf/experiment/keys.yaml").write_text(EXPERIMENT % SMALL_MAZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, seed in (("base", 0), ("other", 5)):
            hmodrl.train(hmodrl.experiment("keys", f"seed={seed}"), name, progress_bar=False)
        hmodrl.train(hmodrl.experiment("keys", "keep_experience=true"), "kept", progress_bar=False)
    return folder


@pytest.fixture
def conduct(home, monkeypatch, tmp_path):
    """All that a run does which can be seen from outside, or None if it is refused."""
    monkeypatch.chdir(home)
    seen = []

    def spy(owner, name, note):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: seen.append(note(*a)) or real(*a, **k))

    spy(Envs, "step", lambda envs, action: (action.tolist(), getattr(envs.source.envs, "timeout", None)))
    spy(Training, "_save", lambda *_: "saved")
    spy(hmodrl.run.scoring, "using_threads", lambda threads: threads)
    monkeypatch.setattr(
        "hmodrl.dqn.compiler.compiled", lambda update, t: seen.append("compiled") or (lambda: update(t))
    )
    monkeypatch.setattr("hmodrl.monitor.board.Board.episode", lambda *_: None)
    monkeypatch.setattr(torch, "set_num_threads", lambda _, real=torch.set_num_threads: real(1))
    monkeypatch.setattr("hmodrl.offline.estimate.ROUNDS", 4)

    def run(command, needs, *typed):
        seen.clear()
        shutil.rmtree(folder := tmp_path / "run", ignore_errors=True)
        try:
            if command == "train" or needs:
                config = hmodrl.experiment("keys", *needs, *typed * (command == "train"))
                summary = hmodrl.train(config, folder, progress_bar=False).summary
            if command == "eval":
                seen.clear()
                trace = hmodrl.trace(folder if needs else "base", as_values(list(typed)), trust=True)
                result = hmodrl.evaluate(folder if needs else "base", as_values(list(typed)), trust=True)
                return [*seen], result, {key: x.tobytes() for key, x in trace.arrays().items()}
        except UserError:
            assert typed, "the run that it is compared with must not be refused"
            return None
        told = {key: summary[key] for key in ("name", "eval", "kept_step")}
        trace = hmodrl.trace(folder, trust=True).arrays()
        return (
            [*seen],
            told | {"files": sorted(file.name for file in folder.iterdir())},
            toys.weights(folder),
            (folder / "curves.json").read_text(),
            {k: x.tobytes() for k, x in trace.items()},
        )

    return run


def test_no_key_is_left_out():
    models = {
        x for x in vars(settings).values() if isinstance(x, type) and issubclass(x, schema.Settings) and x.model_fields
    }
    assert {model for model in models if not issubclass(model, settings.Kind)} - FOUND == TYPED.keys()
    assert {model: set(model.model_fields) for model in TYPED} == {model: set(keys) for model, keys in TYPED.items()}


KEYS = [f"{PLACES[model]}{key}={x}" for model in TYPED for key, x in TYPED[model].items()]
USUAL = {}


@pytest.mark.parametrize("command", ["train", "eval"])
@pytest.mark.parametrize("typed", slow.after(len(TYPED[settings.Config]), KEYS))
def test_a_key_takes_effect_or_is_refused(conduct, command, typed):
    needs = NEEDS.get(typed.partition("=")[0], [])
    needs = [*ELSEWHERE, *needs] if any("env.id" in key or "env.factory" in key for key in needs) else needs
    if (command, *needs) not in USUAL:
        USUAL[command, *needs] = conduct(command, needs)
        assert conduct(command, needs) == USUAL[command, *needs]
    assert conduct(command, needs, typed) != USUAL[command, *needs]


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    config = hmodrl.experiment("cheese_maze", f"env.map={SMALL_MAZE}", "steps=8", "eval.episodes=1", "env.max_steps=5")
    return hmodrl.train(config, tmp_path_factory.mktemp("untrained"), progress_bar=False).folder


def test_a_whole_layer_is_swapped_or_changed_in_eval(maze_run, untrained):
    swap = {"layers.places.load": str(untrained / "modules/places")}
    assert hmodrl.evaluate(maze_run.folder, swap)["return_mean"] < 3
    back = {
        f"layers.places.modules.place{n}.load": str(maze_run.folder / f"modules/places/place{n}") for n in (1, 2, 3)
    }
    assert hmodrl.evaluate(maze_run.folder, swap | back)["return_mean"] == 25
    trace = hmodrl.trace(
        maze_run.folder, {"layers.places.each.threshold": 0, "layers.places.modules.centre.threshold": 1}
    )
    assert trace.traces["places"].thresholds[0].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(("changes", "right"), [({"gamma": 0.5}, 2), ({"objective": {"scale": -1000}}, -10_000)])
def test_a_loaded_module_that_learns_on_takes_up_a_new_gamma_or_objective_and_a_frozen_one_refuses_it(
    tmp_path, changes, right
):
    module = {
        "load": str(toys.train(tmp_path / "first", toys.OneState, steps=400).folder / "modules/main/dqn")
    } | changes
    run = toys.train(tmp_path / "on", toys.OneState, layers={"main": {"modules": {"dqn": module | {"frozen": False}}}})
    assert hmodrl.load(run.folder, trust=True).action_values(0)["dqn"] == pytest.approx([right] * 2, rel=0.02)
    with pytest.raises(UserError, match="frozen=false"):
        toys.train(tmp_path / "frozen", toys.OneState, steps=None, layers={"main": {"modules": {"dqn": module}}})


def test_a_typed_dict_holds_in_every_stage():
    config = hmodrl.experiment("cheese_maze", "trainer={batch_size:7}")
    assert config.trainer.batch_size == 7 and not any("batch_size" in stage.trainer for stage in config.stages)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("cheese_maze stages.0.modules=[place1,plaec2]", "Did you mean place2"),
        ("rooms trainer.num_envs=4", "no stage trains a network"),
        ("rooms network.hidden=[8]", "has no network"),
        ("rooms layers.walk.modules.rgoal.gamma=0.5", "of the kind rgoal"),
        ("cheese_maze layers.order.modules.order.frozen=true stages.1.steps=9", "nothing to train"),
        ("dqn layers.main.modules.dqn.kind=torch.nn:Identity steps=1000", "make it the `encoder`"),
        ("dqn layers.main.modules.dqn.objective={kind:event,key:prop} env.id=Taxi-v4 steps=40", "Did you mean prob"),
        ("dqn env.factory=toys:Scripted env.args.length=20000000", "past the limit"),
    ],
)
def test_what_would_come_to_nothing_is_refused_with_the_cause(tmp_path, typed, cause):
    with pytest.raises(UserError, match=cause):
        hmodrl.train(hmodrl.experiment(*typed.split()), tmp_path, progress_bar=False)


def test_an_unknown_kind_in_eval_is_refused(maze_run):
    with pytest.raises(UserError, match=r"place1\.kind is nonsense"):
        hmodrl.evaluate(maze_run.folder, {"layers.places.modules.place1.kind": "nonsense"})


def test_modules_of_another_maze_with_the_same_spaces_are_refused(maze_run, tmp_path):
    exchanged = [row.translate({ord("1"): "3", ord("3"): "1"}) for row in SMALL_MAZE]
    typed = [f"env.map={exchanged}", f"layers.places.load={maze_run.folder}/modules/places"]
    cause = r"place1 is at \{'cell': 0\}, and in this environment it is at \{'cell': 8\}"
    for more in ([], ["layers.places.each.frozen=false"]):
        with pytest.raises(UserError, match=cause):
            hmodrl.train(hmodrl.experiment("cheese_maze", *typed, *more), tmp_path)
    with pytest.raises(UserError, match=cause):
        hmodrl.evaluate(maze_run.folder, {"env.map": exchanged})


class Corridor(toys.OneState):
    """As a user would write it: the goal is a landmark's number and no cell, and it takes no `noise`."""

    observation_space = toys.spaces.Dict(
        position=toys.spaces.Box(0, 9, (1,)), goal=toys.spaces.Discrete(3), landmark=toys.spaces.Discrete(4)
    )
    targets = {name: {"landmark": index} for index, name in enumerate("abc")}  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        return {"position": [0.0], "goal": 0, "landmark": 3}, {}

    def step(self, action):
        return self.reset()[0], -1.0, False, False, {}


def test_the_planners_experiment_gives_another_environment_no_arguments_and_a_real_budget():
    plan = make_plan(
        schema.changed(hmodrl.experiment("rooms_deep"), {"env": {"id": None, "factory": Corridor}}, ""), False
    )
    assert [stage.steps for stage in plan.config.stages] == [15_000, 1500]


def test_too_many_modules_or_actions_are_refused_at_once(tmp_path):
    with pytest.raises(UserError, match="5,000 modules, past the limit"):
        toys.train(tmp_path, lambda: toys.Scripted(lambda *_: [0.0] * 5000), layers={"main": {"module_per": "reward"}})
    (env := toys.Scripted()).action_space = toys.spaces.Discrete(10**6)
    with pytest.raises(UserError, match="1,000,000 actions"):
        hmodrl.Agent(env)
