import csv
import io
import json

import numpy as np
import pytest
import toys
from PIL import Image
from scripted import scripted

from hmodrl.monitor import live
from hmodrl.run.api import reopen
from hmodrl.run.review import first_episode


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return scripted(tmp_path_factory.mktemp("scripted"), "=SUM(A1)")


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    monkeypatch.setattr(live, "_window", lambda: None)


def test_watching_leaves_the_run_and_the_json_as_they_were(cli, run):
    before, plain = toys.snapshot(run), cli("eval", run, "--trust", "--json")[1]
    extras = ["--trace", "t.npz", "--gif", "a.gif", "--why", 2, "--live", "--fps", 1000]
    status, out, err = cli("eval", run, "--trust", "--json", *extras)
    assert (status, out) == (0, plain)
    assert json.loads(out)["vector_return_mean"] == [4, 2]
    assert "=SUM(A1) fires" in err
    assert "> =SUM(A1) ████████████████|█·· fired" in err
    assert toys.snapshot(run) == before


def test_numpy_opens_a_trace_without_pickle(cli, run):
    cli("eval", run, "--trust", "--trace", "t.npz", "layers.main.modules.shut.threshold=0.0")
    with np.load("t.npz", allow_pickle=False) as trace:
        assert set(trace["main/modules"][trace["main/winner"]]) == {"shut"}
        assert trace["main/values"].shape == (18, 3, 2)
        assert trace["main/accumulators"][:3, 0].tolist() == [0.5, 0.75, 0.875]


def test_a_spreadsheet_takes_no_name_in_a_trace_for_a_formula(cli, run, tmp_path):
    cli("eval", run, "--trust", "--trace", "t.csv")
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert [row["main/winner"] for row in rows] == ["eager", "eager", "'=SUM(A1)"] * 6
    assert [float(rows[2][f"main/=SUM(A1)/{key}"]) for key in ("accumulator", "value/1")] == [0.875, 7]


def test_a_gif_has_a_frame_for_each_step_and_a_bar_that_grows(cli, run):
    cli("eval", run, "--trust", "--gif", "a.gif", "--frames", 3, "--fps", 4)
    with Image.open("a.gif") as video:
        assert (video.n_frames, video.info["duration"]) == (3, 250)
        lengths = []
        for frame in range(2):
            video.seek(frame)
            lengths.append((np.asarray(video.convert("RGB"))[52, 548:] == (37, 99, 235)).all(1).sum())
    assert lengths[1] / lengths[0] == pytest.approx(0.75 / 0.5, rel=0.02)


def test_a_terminal_gets_the_picture_and_no_escape_from_a_name(tmp_path):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    live.show(first_episode(reopen(scripted(tmp_path, "a\x1b[5mb"), trust=True), 2), terminal, 1000)
    assert "\x1b[38;2;10;10;10;48;2;10;10;10m▀" in terminal.getvalue()
    assert "a?[5mb" in terminal.getvalue()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--trace", "mine.csv"], "mine.csv exists"),
        (["--trace", "t.xlsx"], ".npz or .csv"),
        (["--gif", "a.mp4"], "ends in .gif"),
        (["--frames", 0], "--frames is 0"),
        (["--fps", "nan"], "--fps is nan"),
        (["--why", 6, "--trace", "t.npz"], "steps 0 to 5"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(cli, run, tmp_path, arguments, message):
    (tmp_path / "mine.csv").write_text("mine")
    status, _, err = cli("eval", run, "--trust", *arguments)
    assert status == 1
    assert message in err
    assert toys.snapshot(tmp_path) == {tmp_path / "mine.csv": b"mine"}
