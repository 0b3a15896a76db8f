import gymnasium
import numpy as np
from minigrid.core.actions import Actions
from minigrid.core.world_object import Door, Key

import hmodrl
from hmodrl import settings
from hmodrl.envs.minigrid import PartialView, RememberedView
from hmodrl.objectives import Transition
from hmodrl.vector.task import inspect_task


def test_a_bare_minigrid_view_is_read_as_codes_and_a_rendered_one_as_an_image():
    for wrappers, kind in (([], "classes"), (["minigrid.wrappers:RGBImgPartialObsWrapper"], "image")):
        parts = inspect_task(settings.Env(id="MiniGrid-DoorKey-5x5-v0", wrappers=wrappers)).spaces.parts
        assert {name: part.kind for name, part in parts.items()} == {"direction": "classes", "image": kind}


def test_each_event_is_seen_and_its_bonus_is_paid_once():
    env = PartialView(gymnasium.make("MiniGrid-Empty-8x8-v0"), key_bonus=0.25, door_bonus=0.5)
    env.reset(seed=0)
    grid = env.unwrapped.grid
    grid.set(2, 1, Key("yellow"))
    grid.set(3, 1, Door("yellow", is_locked=True))
    moves = (Actions.done, Actions.pickup, Actions.forward, Actions.toggle, Actions.toggle, Actions.toggle)
    steps = [env.step(move) for move in moves]
    assert [step[1] for step in steps] == [0, 0.25, 0, 0.5, 0, 0]
    assert [step[4]["opened_door"] for step in steps] == [False, False, False, True, False, True]
    assert all(step[0] in env.observation_space for step in steps)


def test_the_remembered_view_tells_only_what_is_new_and_marks_what_it_has_met():
    env = RememberedView(gymnasium.make("MiniGrid-Empty-8x8-v0"))
    env.unwrapped._gen_grid = lambda *size, real=env.unwrapped._gen_grid: (real(*size), furnish(env.unwrapped.grid))
    env.reset(seed=0)
    names = "pickup drop pickup forward toggle toggle toggle forward left left forward"
    steps = [env.step(Actions[name]) for name in names.split()]

    def when(event):
        return [index for index, step in enumerate(steps) if step[4][event]]

    def marks_ahead(index):
        return steps[index][0]["marks"].reshape(3, 7, 7)[:2, 3, 5].tolist()

    assert (when("new_thing"), when("new_door"), when("new_ground")) == ([0], [4], [3])
    assert [marks_ahead(index) for index in (1, 3, 4, 9)] == [[1, 0], [0, 1], [1, 1], [1, 0]]
    assert all(step[0] in env.observation_space and step[1] == 0 for step in steps)


def furnish(grid):
    grid.set(2, 1, Key("yellow"))
    grid.set(3, 1, Door("yellow", is_locked=True))


def test_bonuses_pay_the_module_and_never_count_in_the_score():
    agent = hmodrl.Agent("MiniGrid-Empty-5x5-v0", experiment="minigrid", trainer={"num_envs": 8}).learn(5000)
    assert 0.9 < agent.evaluate(2)["return_mean"] < 1
    step = Transition({}, None, {}, np.array([[0.5], [0]]), None, None, ({"new_door": True}, {"new_door": False}))
    assert agent.hierarchy["main"].members[0].objective(step)[0].tolist() == [1.3, 0]
