import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hmodrl.envs.rooms import Rooms
from hmodrl.envs.rooms_maps import generate_rooms
from hmodrl.rgoal.discovery import betweenness, find_landmarks
from hmodrl.rgoal.model import Memory
from hmodrl.rgoal.table import NO_ROUTE, new_table


def explored(env, steps, seed=0):
    memory, rng = Memory(*env.successors.shape), np.random.default_rng(seed)
    s = env.reset(seed=seed)[0]["cell"]
    for _ in range(steps):
        a = memory.explore(s, rng)
        obs, reward, done, *_ = env.step(a)
        memory.add(s, a, reward, obs["cell"], done)
        s = env.reset()[0]["cell"] if done else obs["cell"]
    return memory


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(3, 4), st.integers(2, 4), st.integers(0, 1000))
def test_twelve_steps_a_cell_teach_dijkstras_distances(rows, columns, size, seed):
    env = Rooms(generate_rooms(rows, columns, size, seed))
    marks, states = list(env.landmarks.values()), len(env.successors)
    table = new_table(states, marks, 8, subgoals=False)
    explored(env, 12 * states, seed).teach(table)
    assert pytest.approx(env.distances(marks)) == -table.M.max(2).T


def test_a_move_with_several_outcomes_gets_their_expected_value():
    memory = Memory(3, 1)
    for s, reward, s2 in [(0, -1, 1), (0, -2, 0), (0, -3, 2), (0, -2, 0), (1, -10, 2)]:
        memory.add(s, 0, reward, s2, s2 == 2)
    table = new_table(3, [2], 1, subgoals=False)
    memory.teach(table)
    # V = ½(−2 + V) + ¼(−1 − 10) + ¼(−3)
    assert table.M[:, 0, 0] == pytest.approx([-9, -10, 0])


def test_a_landmark_never_reached_keeps_no_route():
    memory = Memory(3, 1)
    memory.add(0, 0, -1, 1, False)
    memory.add(1, 0, -1, 0, False)
    table = new_table(3, [1, 2], 1, subgoals=False)
    memory.teach(table)
    assert table.M[0, 0, 0] == -1
    assert table.M[0, 1, 0] <= NO_ROUTE


def test_betweenness_shares_tied_paths():
    square_with_a_tail = [[1, 2], [0, 3], [0, 3], [1, 2, 4], [3]]
    starts = np.cumsum([0] + [len(near) for near in square_with_a_tail])
    assert betweenness(starts, np.concatenate(square_with_a_tail), np.array([0])).tolist() == [0, 1, 1, 1, 0]


def test_discovery_finds_the_twelve_doors_of_the_unmarked_map():
    marked = Rooms()
    doors = {*marked.landmarks.values(), marked.grid.cells[3, 6], marked.grid.cells[12, 21]}
    env = Rooms([re.sub("[a-z]", ".", row) for row in marked.grid.rows])
    assert sorted(find_landmarks(explored(env, 3500).neighbours())) == sorted(doors)


def test_discovery_proposes_nothing_in_an_open_room():
    assert find_landmarks(explored(Rooms(["......."] * 7), 600).neighbours()) == []
