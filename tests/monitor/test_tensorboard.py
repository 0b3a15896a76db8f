"""What TensorBoard's own back end serves of our runs."""

import json

import pytest
import toys
from scripted import module, scripted
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.custom_scalar.custom_scalars_plugin import CustomScalarsPlugin
from tensorboard.plugins.hparams.hparams_plugin import HParamsPlugin
from werkzeug.test import Client

import hmodrl
from hmodrl.storage import read_json


class Served:
    def __init__(self, folder):
        events = EventMultiplexer().AddRunsFromDirectory(str(folder)).Reload()
        self.data = MultiplexerDataProvider(events, str(folder))
        self.context = TBContext(logdir=str(folder), multiplexer=events, data_provider=self.data)

    def scalars(self):
        (found,) = self.data.read_scalars(
            RequestContext(), experiment_id="", plugin_name="scalars", downsample=999
        ).values()
        return {tag: [(point.step, point.value) for point in points] for tag, points in found.items()}

    def charts(self):
        layout = json.loads(CustomScalarsPlugin(self.context).layout_impl(RequestContext(), ""))
        return {chart["title"]: chart for category in layout["category"] for chart in category.get("chart", ())}

    def hparams(self, route, request):
        app = HParamsPlugin(self.context).get_plugin_apps()[route]
        return Client(app).post(route, data=json.dumps(request)).json


def test_curves_are_there_during_training_and_single_after_a_resume(tmp_path):
    config, seen = toys.config(toys.Counter, steps=1600, log_points=16, trainer={"checkpoint_every": 400}), []

    def crash(progress):
        if progress.steps > 700:
            seen.extend(Served(tmp_path).scalars()["train/main/epsilon"])
            raise RuntimeError("the power failed")

    with pytest.raises(RuntimeError):
        hmodrl.train(config, tmp_path, progress_bar=False, callback=crash)
    assert len(seen) == 7
    hmodrl.resume(tmp_path, trust=True, progress_bar=False)
    served, saved = Served(tmp_path).scalars()["train/main/epsilon"], read_json(tmp_path / "curves.json")["curves"]
    assert [step for step, _ in served] == [step for step, _ in saved["train/main/epsilon"]]
    assert len({step for step, _ in served}) == len(served) == 16


@pytest.mark.parametrize("count", [20, 70])
def test_in_a_large_layer_each_logged_accumulator_has_a_chart_with_its_threshold(tmp_path, count):
    modules = {f"m{index:02}": module([1, 0], threshold=0.5 * (index < count - 1)) for index in range(count)}
    hmodrl.train(
        toys.config(toys.OneState, layers={"main": {"modules": modules}}, env={"max_steps": 5}, log_points=9), tmp_path
    )
    served = Served(tmp_path)
    scalars, bands = (
        served.scalars(),
        {k: x["margin"]["series"][0] for k, x in served.charts().items() if "margin" in x},
    )
    assert len(bands) == min(count, 64) and f"main: m{count - 1}" in bands
    assert {band["value"] for band in bands.values()} == {tag for tag in scalars if tag.endswith("/accumulator")}
    assert [[x for _, x in scalars[bands["main: m00"][edge]]] for edge in ("lower", "upper")] == [[0.5] * 5, [1] * 5]
    page = hmodrl.report(tmp_path, trust=True).read_text()
    assert f'title="m{count - 1}"' in page and f"and {count - 16} more" in page


def test_mixed_runs_show_every_runs_keys_and_what_a_search_chose(tmp_path):
    scripted(tmp_path / "a")
    modules = {"poor": module([0, 1], priority=1), "rich": module([1, 0])}
    stages = [{"layer": "other", "kind": "search", "steps": 2000}]
    config = toys.config(
        toys.Rivals, layers={"other": {"modules": modules}}, stages=stages, env={"max_steps": 5}, preference=[1, 0]
    )
    hmodrl.train(config, tmp_path / "b", progress_bar=False)
    served, saved = Served(tmp_path), hmodrl.load(tmp_path / "b", trust=True).config.layers["other"].modules
    keys = {column["name"] for column in served.hparams("/experiment", {})["hparamInfos"]}
    assert {"layers.main.connection.decay", "layers.other.modules.rich.weight"} <= keys
    groups = served.hparams("/session_groups", {"sliceSize": 9, "allowedStatuses": ["STATUS_SUCCESS"]})["sessionGroups"]
    (shown,) = [group["hparams"] for group in groups if group["name"].startswith("b")]
    for name, own in saved.items():
        assert own.threshold is not None and shown[f"layers.other.modules.{name}.threshold"] in (
            own.threshold,
            str(own.threshold),
        )
