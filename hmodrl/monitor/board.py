"""Writes a run's TensorBoard events."""

import re
import time
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_STRING
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.hparams import api_pb2, plugin_data_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from hmodrl import settings
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.record import Player, Recording, Turns
from hmodrl.monitor import video
from hmodrl.monitor.canvas import png
from hmodrl.monitor.flat import flat_settings
from hmodrl.monitor.maps import draw_maps, value_maps
from hmodrl.monitor.timeline import draw_timeline
from hmodrl.vector.task import Task

EPISODE_STEPS = 300  # short enough for a chart to show a single firing
MAX_MODULES = 64  # in a layer, the busiest whose accumulators are logged
MIN_FRAMES = 24
VIDEO_SHARE = 0.005  # of the training time: frames are drawn for this long, so a longer run gets a longer video
OVERVIEW = "Overview"  # a capital sorts first, so TensorBoard opens on this group


def control(turns: Turns) -> dict[str, float]:
    """Each module's share of control and its switches, in the layers that have a choice."""
    return {
        f"control/{layer}/{name}/{metric}": value
        for layer, (modules, _) in turns.names.items()
        if len(modules) > 1
        for metric, values in (("share", turns.share(layer)), ("switches", turns.switches(layer)))
        for name, value in zip(modules, values.tolist(), strict=True)
    }


class Board:
    """One event holds all the scalars of a step, which costs far less than one event each."""

    def __init__(self, folder: Path, start: int) -> None:
        """What an earlier attempt logged from the step `start` on is dropped."""
        folder.mkdir(parents=True, exist_ok=True)
        self._writer = RecordWriter((folder / f"events.out.tfevents.{time.time():.6f}").open("xb"))
        self._write(file_version="brain.Event:2")
        self._write(step=start, session_log=SessionLog(status=SessionLog.START))

    def _write(self, **fields: object) -> None:
        self._writer.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def _add(self, step: int, *values: Summary.Value) -> None:
        self._write(step=step, summary=Summary(value=values))
        self._writer.flush()

    def scalars(self, values: dict[str, float], step: int) -> None:
        self._add(step, *(Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()))

    def curves(self, curves: dict[str, list[tuple[int, float]]]) -> None:
        by_step: dict[int, dict[str, float]] = {}
        for tag, points in curves.items():
            for step, value in points:
                by_step.setdefault(step, {})[tag] = value
        for step in sorted(by_step):
            self.scalars(by_step[step], step)

    def layout(self, hierarchy: Hierarchy, logged: Mapping[str, list[str]] = {}, step: int = 0) -> None:
        """Of Custom Scalars. `logged` are the modules of each layer whose accumulators have been written."""
        layout = TensorProto(dtype=DT_STRING, string_val=[_layout(hierarchy, logged).SerializeToString()])
        self._add(step, Summary.Value(tag="custom_scalars__config__", tensor=layout, metadata=_for("custom_scalars")))

    def settings(self, config: settings.Config) -> None:
        """TensorBoard keeps a run's first. With no list of columns from any run, it shows the keys of them all."""
        session = plugin_data_pb2.SessionStartInfo(start_time_secs=time.time())
        for key, value in flat_settings(config).items():
            field = {str: "string_value", bool: "bool_value"}.get(type(value), "number_value")
            setattr(session.hparams[key], field, value)
        self._hparams(session_start_info=session)

    def _hparams(self, **parts: Any) -> None:
        for name, part in parts.items():
            content = plugin_data_pb2.HParamsPluginData(**{name: part}).SerializeToString()
            self._add(0, Summary.Value(tag=f"_hparams_/{name}", metadata=_for("hparams", content)))

    def result(self, summary: dict[str, Any]) -> None:
        score, step = summary["eval"], summary["env_steps"]
        found = {
            key.removesuffix("_mean"): score[key] for key in ("return_mean", "return_std", "coverage") if key in score
        }
        vector = score.get("vector_return_mean", ())
        found |= {f"return/{k}": x for k, x in zip(score.get("reward_names", range(len(vector))), vector, strict=True)}
        found |= {"env_steps": step, "seconds": summary["train_seconds"]}
        first = {f"{OVERVIEW}/return": found["return"]}  # and so the first metric of HParams
        self.scalars({f"result/{name}": value for name, value in found.items()} | first, step)
        self._hparams(session_end_info=plugin_data_pb2.SessionEndInfo(status=api_pb2.STATUS_SUCCESS))

    def episode(
        self, hierarchy: Hierarchy, task: Task, seed: Sequence[int], step: int, seconds: float, checked: bool
    ) -> None:
        """Play an episode and log it in full. `step` and `seconds` say how long the agent was trained.

        If the run `checked` the agent as it went, that has logged the shares of control.
        """
        player = Player(hierarchy, task, seed, EPISODE_STEPS)
        drawn = video.pictures(player, moments := iter(player))
        deadline, frames = time.perf_counter() + VIDEO_SHARE * seconds, list(islice(drawn, MIN_FRAMES))
        while time.perf_counter() < deadline and (frame := next(drawn, None)):
            frames.append(frame)
        player.drawing = False
        for _ in moments:
            pass
        recording = player.recorder.recording()
        self.layout(hierarchy, self._accumulators(recording), step)
        if not checked:
            self.scalars(control(recording), step)
        self._image("episode", frames[0], video.gif(frames, small=False), step)
        self._image("timeline", timeline := draw_timeline(recording), png(timeline), step)
        if maps := value_maps(hierarchy, task, recording):
            self._image("values", sheet := draw_maps(maps), png(sheet), step)

    def _accumulators(self, recording: Recording) -> dict[str, list[str]]:
        """Every accumulator against its threshold, by the step of the episode. A closed threshold is drawn at 1."""
        curves, logged = {}, dict[str, list[str]]()
        for layer, trace in recording.traces.items():
            if trace.accumulators is not None and trace.fired is not None:
                curves[f"abam/{layer}/ceiling"] = np.ones(len(recording.step))
                for index in recording.busiest(layer, MAX_MODULES):
                    logged.setdefault(layer, []).append(name := recording.names[layer].modules[index])
                    tag = f"abam/{layer}/{name}"
                    curves[f"{tag}/accumulator"] = trace.accumulators[:, index]
                    curves[f"{tag}/threshold"] = np.minimum(trace.thresholds[:, index], 1)
                    curves[f"{tag}/fired"] = trace.fired[:, index]
        for step, row in enumerate(np.array(list(curves.values()), float).T.tolist()):
            self.scalars(dict(zip(curves, row, strict=True)), step)
        return logged

    def _image(self, name: str, picture: Image.Image, encoded: bytes, step: int) -> None:
        image = Summary.Image(width=picture.width, height=picture.height, encoded_image_string=encoded)
        self._add(step, Summary.Value(tag=f"{OVERVIEW}/{name}", image=image))

    def close(self) -> None:
        self._writer.close()


def _for(plugin: str, content: bytes = b"") -> SummaryMetadata:
    return SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin, content=content))


def _layout(hierarchy: Hierarchy, logged: Mapping[str, list[str]]) -> layout_pb2.Layout:
    """A run has one colour, so a threshold is the edge of a band. Other charts name their tags by patterns."""
    layout = layout_pb2.Layout()

    def lines(category: Any, title: str, *patterns: str) -> None:
        category.chart.add(title=title, multiline=layout_pb2.MultilineChartContent(tag=patterns))

    lines(learning := layout.category.add(title="Learning and control"), "return", "eval/return$", "train/.*/return$")
    accumulators = layout.category.add(title="One episode: a module fires when its accumulator enters the band")
    modules = layout.category.add(title="Modules")
    for layer in hierarchy.layers:
        name = re.escape(layer.name)
        if len(layer.members) > 1:
            lines(learning, f"{layer.name}: share of control", f"control/{name}/.*/share$")
            lines(learning, f"{layer.name}: switches per 1,000 steps", f"control/{name}/.*/switches$")
        for module in logged.get(layer.name, ()):
            tag, chart = f"abam/{layer.name}/{module}", accumulators.chart.add(title=f"{layer.name}: {module}")
            chart.margin.series.add(
                value=f"{tag}/accumulator", lower=f"{tag}/threshold", upper=f"abam/{layer.name}/ceiling"
            )
        if learners := [m.settings for m in layer.members if m.settings.kind == "dqn" and not m.settings.frozen]:
            for metric in ("success", "value", "loss")[all(x.objective.is_plain_reward for x in learners) :]:
                lines(modules, f"{layer.name}: {metric}", f"modules/{name}/.*/{metric}$")
    return layout
