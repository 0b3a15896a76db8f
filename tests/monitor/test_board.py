import io
import re

import numpy as np
import pytest
import toys
from PIL import Image
from scripted import MARKUP, scripted
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

import hmodrl
from hmodrl.monitor.maps import value_maps
from hmodrl.run.api import reopen
from hmodrl.storage import read_json


def logged(run):
    """Each tag's values, in the order in which they were written."""
    found = {}
    for file in sorted(run.glob("tensorboard/events*")):
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                found.setdefault(value.tag, []).append(value)
    return found


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    return logged(scripted(tmp_path_factory.mktemp("scripted"), MARKUP, name=MARKUP))


def test_one_episode_is_logged_in_full_with_its_shares_of_control(board):
    def scalars(tag):
        return [value.simple_value for value in board[tag]]

    assert scalars(f"abam/main/{MARKUP}/accumulator") == [0.5, 0.75, 0.875] * 2
    assert scalars(f"abam/main/{MARKUP}/fired") == [0, 0, 1] * 2
    assert scalars("abam/main/shut/threshold") == [1] * 6
    assert scalars("control/main/eager/share") == pytest.approx([2 / 3])
    assert scalars(f"control/main/{MARKUP}/switches") == pytest.approx([2000 / 6])
    assert scalars("result/return") + scalars("result/return/1") == [6, 2]


def test_the_hyperparameters_are_the_settings(board):
    content = board["_hparams_/session_start_info"][0].metadata.plugin_data.content
    hparams = HParamsPluginData.FromString(content).session_start_info.hparams
    assert hparams["name"].string_value == MARKUP
    assert hparams["layers.main.connection.decay"].number_value == 0.5


def test_the_episode_is_an_animation_of_the_environment(board):
    video = Image.open(io.BytesIO(board["Overview/episode"][0].image.encoded_image_string))
    assert (video.format, video.n_frames) == ("GIF", 6)
    assert video.convert("RGB").getpixel((100, 100)) == (0, 0, 0)


def test_a_flat_agent_gets_its_pictures_too(tmp_path):
    config = hmodrl.experiment("dqn", "steps=64", "eval.checks=0", "eval.episodes=1")
    assert {"Overview/episode", "Overview/timeline"} <= logged(hmodrl.train(config, tmp_path).folder).keys()


def test_each_check_logs_shares_of_control_that_add_up(maze_run):
    curves = read_json(maze_run.folder / "curves.json")["curves"]
    shares = np.array([curve for tag, curve in curves.items() if re.fullmatch("control/places/.*/share", tag)])
    assert shares[:, :, 1].sum(0) == pytest.approx(np.ones(len(curves["eval/return"])))
    assert {"Overview/timeline", "Overview/values"} <= logged(maze_run.folder).keys()


def test_a_value_map_shows_the_modules_own_value_at_each_cell(maze_run):
    plan, agent = reopen(maze_run.folder), hmodrl.load(maze_run.folder)
    recording = hmodrl.trace(maze_run.folder, {"eval.episodes": 1})
    drawn = {found.name: found.values for found in value_maps(plan.hierarchy, plan.task, recording)}["place2"]
    assert np.isnan(drawn).tolist() == [[char == "#" for char in row] for row in toys.SMALL_MAZE]
    assert drawn[2, 3] == pytest.approx(agent.action_values({"cell": 6, "ate": 0})["place2"].max(), rel=1e-4)


def test_a_run_whose_environment_fails_to_draw_keeps_its_summary_and_its_accumulators(tmp_path):
    run = scripted(tmp_path, env={"args": {"broken": True}})
    assert read_json(run / "summary.json")["eval"]["return_mean"] == 6
    assert len(logged(run)["abam/main/patient/accumulator"]) == 6


def test_a_failure_in_the_pictures_costs_only_the_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr("hmodrl.monitor.board.draw_timeline", None)
    assert read_json(scripted(tmp_path) / "summary.json")["eval"]["return_mean"] == 6
    assert "Overview/timeline" not in logged(tmp_path)
