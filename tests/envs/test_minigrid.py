import gymnasium
from minigrid.core.actions import Actions
from minigrid.core.world_object import Door, Key

from hmodrl import settings
from hmodrl.envs.minigrid import PartialView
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
