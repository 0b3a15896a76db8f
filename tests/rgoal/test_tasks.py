import json
from collections import deque
from itertools import product

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import hmodrl
from hmodrl import UserError
from hmodrl.rgoal import automaton, think
from hmodrl.rgoal.automaton import DONE, FAILED, Automaton

EVENTS = ["a", "b", "c", "x"]
QUICK = {"trainer": {"replay_ratio": 0.01, "num_envs": 4}, "eval": {"episodes": 2}, "log_points": 0}


class Yard(gymnasium.Env):
    """The near `a` is a trap for "a, then b". `c` lies behind `x`, `p` ends the episode, and `z` is walled in."""

    ROWS = ("a.S...a.b", ".####x##.", "p#z#.c.#.")
    observation_space, action_space = spaces.Discrete(27), spaces.Discrete(4)

    def move(self, cell, action):
        row, column = np.clip(np.add(divmod(cell, 9), [(-1, 0), (1, 0), (0, -1), (0, 1)][action]), 0, [2, 8])
        return cell if self.ROWS[row][column] == "#" else int(9 * row + column)

    def reset(self, *, seed=None, options=None):
        self.cell, self.steps = 2, 0
        return self.cell, {}

    def step(self, action):
        self.cell, self.steps = self.move(self.cell, action), self.steps + 1
        mark = "".join(self.ROWS)[self.cell]
        return self.cell, 0.0, mark == "p", self.steps >= 40, {name: float(mark == name) for name in "abcxpz"}


def verdict(task, steps):
    """The step at which the task is settled, counted from 1, and whether it is done. Straight from its definition."""
    if isinstance(task, str):
        return next(((n, True) for n, events in enumerate(steps, 1) if task in events), (np.inf, None))
    if "sequence" in task:
        end, done = 0, True
        for part in task["sequence"]:
            if done:
                more, done = verdict(part, steps[end:])
                end += more
    else:
        decisive, found = "any" in task, [verdict(part, steps) for part in task.get("any") or task["all"]]
        first = min((end for end, done in found if done is decisive), default=None)
        end, done = (first, decisive) if first else (max(end for end, _ in found), not decisive)
    breach = next((n for n, events in enumerate(steps, 1) if set(events) & set(task.get("never", ()))), None)
    return (breach, False) if breach and breach <= end else (end, done if end < np.inf else None)


names = st.sampled_from(EVENTS)
tasks = st.recursive(
    names,
    lambda inner: st.builds(
        lambda form, parts, never: {form: parts, "never": never},
        st.sampled_from(automaton.FORMS),
        st.lists(inner, min_size=1, max_size=3),
        st.lists(names, max_size=1),
    ),
    max_leaves=5,
)


@given(tasks, st.lists(st.lists(st.sets(names, max_size=2), max_size=10), min_size=5, max_size=5))
def test_the_automaton_agrees_with_the_definition_of_a_task(task, histories):
    machine = Automaton(automaton.parse(task, EVENTS), [0, 1, 2, 4, 8])
    for steps in histories:
        state, found = machine.start, (np.inf, None)
        for number, events in enumerate(steps, 1):
            state = machine.step(state, sum(1 << EVENTS.index(name) for name in events))
            if state in (DONE, FAILED):
                found = number, state == DONE
                break
        assert found == verdict(task, steps)


def test_thinking_weighs_a_risk_against_a_detour_as_by_hand():
    # Choice 0 finishes, fails or stays, 97 : 1 : 2. Choice 1 leads to place 1, which finishes every other time.
    outcomes = [[0, 0, 0, 0, 2], [0, 0, 0, 1, 97], [0, 0, 0, 2, 1], [0, 1, 1, 0, 1], [1, 0, 1, 0, 1], [1, 0, 1, 1, 1]]
    graph, after = think.graph_of(np.array(outcomes), 2, 2), np.array([2, DONE, FAILED])
    costs = np.array([[0.0] * 3, [think.GIVE_UP] * 3, [think.GIVE_UP] * 3])
    think.think(graph, costs, after, 2)
    assert think.option_costs(graph, costs, after, 2, 0, 2) == pytest.approx([101 / 0.98, 3])


@pytest.fixture(scope="module")
def agent():
    return hmodrl.Agent(Yard, experiment="tasks", events=list("abcxpz"), **QUICK).learn(1200)


def play(agent, task, env=None):
    env, steps, state = env or Yard(), [], None
    obs, info = env.reset(seed=0)
    while verdict(task, steps)[1] is None:
        action, state = agent.predict(obs, state, info=info)
        obs, _, terminated, truncated, info = env.step(action)
        steps.append([name for name, happened in info.items() if happened])
        if terminated or truncated:
            break
    return verdict(task, steps)


def fewest_steps(task):
    yard, queue, seen = Yard(), deque([(2, ())]), set()
    while queue:
        cell, steps = queue.popleft()
        for there in (yard.move(cell, action) for action in range(4)):
            later = (*steps, "".join(Yard.ROWS)[there])
            if (done := verdict(task, later)[1]) is True:
                return len(later)
            key = there, *(mark for mark in later if mark in "abcx")
            if done is None and later[-1] != "p" and len(key) < 8 and key not in seen:
                seen.add(key)
                queue.append((there, later))


@pytest.mark.parametrize(
    "task",
    [
        "c",
        {"sequence": ["a", "b"]},
        {"sequence": ["b", "a", "a", "p"]},
        {"all": ["c", "b", "a"]},
        {"all": [{"sequence": ["b", "c"]}, {"sequence": ["c", "a"]}]},
        {"any": [{"all": ["c"], "never": ["x"]}, "b"]},
        {"sequence": [{"all": ["c"], "never": ["a"]}, {"all": ["a"], "never": ["b"]}]},
    ],
    ids=json.dumps,
)
def test_a_task_that_was_never_trained_on_is_done_in_the_fewest_steps(agent, task):
    agent.set_task(task)
    assert play(agent, task) == (fewest_steps(task), True)


def test_the_outline_names_the_place_that_is_best_for_the_whole_task(agent):
    agent.set_task({"sequence": ["a", "b"], "never": ["x"]})
    agent.predict(2)
    plan = json.loads(json.dumps(agent.why()["plan"].plan))
    places = {landmark["name"]: landmark["at"] for landmark in plan["landmarks"]}
    assert [(places[leg["to"]], leg["cost"]) for leg in plan["legs"]] == [([6], 4), ([8], 2)]
    assert (plan["cost"], plan["task"]["left"]) == (6, {"sequence": ["a", "b"], "never": ["x"]})
    assert agent.traces["skills"].thresholds[0, agent.hierarchy["skills"].names.index("a")] == 0


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("aa", "no event 'aa'. Did you mean a"),
        ({"sequence": ["a"], "never": ["y"]}, "no event 'y'"),
        ({"sequence": ["a", "z"]}, "z never happened in training"),
        ({"all": ["c"], "never": ["x"]}, "cannot be done by any way that was found"),
        ({"all": ["a"], "never": ["a"]}, "forbidden by `never`"),
        ({"sequence": ["p", "a"]}, "ends the episode"),
        ({"sequense": ["a"]}, "Did you mean sequence"),
        ({"all": ["a"], "any": ["b"]}, "exactly one"),
        ({"all": []}, "one or more"),
        (["a", "b"], "is not a task"),
        ({"sequence": ["a"] * 300}, "limit of 256 parts"),
        ({"all": [{"sequence": [name] * 9} for name in "abcx"]}, "more than 4,096 states"),
    ],
)
def test_a_bad_task_is_refused_with_the_cause_and_the_old_one_stays(agent, task, cause):
    agent.set_task("b")
    with pytest.raises(UserError, match=cause):
        agent.set_task(task)
    assert play(agent, "b") == (6, True) and agent.config.task == "b"


def test_acting_needs_a_task_and_the_info(agent):
    agent.set_task(None)
    with pytest.raises(UserError, match="no task"):
        agent.predict(2)
    agent.set_task("a")
    with pytest.raises(UserError, match="info=info"):
        agent.predict(2, agent.predict(2)[1])
    with pytest.raises(UserError, match="experiment=tasks"):
        hmodrl.Agent(Yard).set_task("a")
    with pytest.raises(UserError, match="Name each event once"):
        hmodrl.Agent(Yard, experiment="tasks")


def test_each_environment_of_a_batch_has_its_own_progress_and_a_new_task_starts_afresh(agent):
    agent.set_task({"sequence": ["a", "b"]})
    _, state = agent.predict([5, 5, 5])
    info = {"a": np.array([True, True, True]), "_a": np.array([True, False, True])}
    _, state = agent.predict([6, 4, 2], state, episode_start=[False, False, True], info=info)
    assert [agent.why(env)["plan"].plan["task"]["left"]["sequence"] for env in range(3)] == [["b"], *[["a", "b"]] * 2]
    agent.set_task({"sequence": ["c", "b"]})
    _, state = agent.predict([6, 4, 2], state, info=[{}] * 3)
    assert agent.why()["plan"].plan["task"]["left"] == {"sequence": ["c", "b"]}


def test_a_saved_agent_keeps_its_task_takes_another_and_learns_on(agent, tmp_path):
    agent.set_task({"all": ["a", "b"]})
    folder = agent.save(tmp_path / "run")
    assert play(hmodrl.load(folder, trust=True), {"all": ["a", "b"]}) == (6, True)
    other = {"sequence": ["c", "a"]}
    loaded = hmodrl.load(folder, overrides={"task": other}, trust=True)
    assert play(loaded, other) == (fewest_steps(other), True)
    assert play(loaded.learn(100), other) == (fewest_steps(other), True)
    assert loaded.action_values(2).keys() == {*"abcxpz", "route"}


def test_the_command_line_trains_once_and_takes_tasks_as_keys(cli):
    events = "events=[coffee,mail,office,plant]"
    quick = ("steps=3000", "trainer.replay_ratio=0.01", "eval.episodes=1", "env.max_steps=60", "hydra.run.dir=run")
    assert cli("train", "experiment=tasks", events, "task={any:[mail]}", *quick)[0] == 0
    task = "task={sequence:[coffee,office],never:[plant]}"
    assert cli("eval", "run", task, "--trace", "steps.npz")[0] == 0
    assert np.load("steps.npz")["obs.obs"][[12, 15]].tolist() == [[2, 3], [4, 4]]  # the paper's 15 steps
    assert "Did you mean coffee" in cli("eval", "run", "task=cofee")[2]
    assert "planner was made for" in cli("eval", "run", "events=[mail]")[2]
    assert cli("report", "run")[0] == 0


class Floor(gymnasium.Env):
    """A continuous floor, in millimetres. A spill lies between the two ends. `noise` numbers say nothing."""

    action_space = spaces.Discrete(4)

    def __init__(self, noise=0):
        self.noise, self.observation_space = noise, spaces.Box(0, 1000, (2 + noise,))

    def _seen(self):
        return np.r_[self.at, self.np_random.uniform(0, 1000, self.noise)].astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.steps = self.np_random.uniform([0, 400], [300, 600]), 0
        return self._seen(), {}

    def step(self, action):
        move = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)][action]) * 120 + self.np_random.normal(0, 8, 2)
        self.at, self.steps = (self.at + move).clip(0, 1000), self.steps + 1
        x, y = self.at
        events = {"west": x < 150, "east": x > 850, "spill": abs(x - 500) < 130 and abs(y - 500) < 200}
        return self._seen(), 0.0, False, self.steps >= 60, events


@pytest.mark.parametrize(("noise", "steps", "ratio"), [(0, 5000, 0.01), (8, 12_000, 0.2)])
@pytest.mark.slow
def test_tiles_serve_a_continuous_floor_and_skills_one_that_no_table_can_hold(noise, steps, ratio):
    keys = QUICK | {"trainer": {"replay_ratio": ratio}, "events": ["west", "east", "spill"]}
    agent = hmodrl.Agent(lambda: Floor(noise), experiment="tasks", **keys).learn(steps)
    agent.set_task(task := {"sequence": ["east", "west"], "never": ["spill"]})
    length, done = play(agent, task, Floor(noise))
    assert done and length < 30
    agent.predict(Floor(noise).reset(seed=1)[0])
    assert agent.hierarchy["skills"].names[agent.traces["skills"].winner[0]] == ("east" if noise else "route")
    assert [leg["to"].split()[0] for leg in agent.why()["plan"].plan["legs"]] == ["east", "west"]


def test_the_office_has_the_papers_doors():
    env = gymnasium.make("hmodrl/Office-v0").unwrapped
    rooms = [(cell // 36, cell % 12 // 3) for cell in range(108)]
    doors = sum(rooms[cell] != rooms[env.successors[cell, action]] for cell, action in product(range(108), range(4)))
    assert doors == 2 * 12 and list(env.things.values()).count("plant") == 6


def test_a_new_event_is_learned_from_a_kept_run_with_no_step(tmp_path):
    kept = hmodrl.Agent(Yard, experiment="tasks", events=["a"], keep_experience=True, **QUICK).learn(1200)
    agent = hmodrl.Agent(Yard, experiment="tasks", events=["a", "c", "x"])
    agent.learn(updates=20, data=kept.save(tmp_path / "kept"))
    agent.set_task(task := {"sequence": ["c", "a"]})
    assert agent.steps == 0 and play(agent, task) == (fewest_steps(task), True)
