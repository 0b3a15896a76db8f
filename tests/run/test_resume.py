import json
import signal
import time

import psutil
import pytest
import slow
import toys
from toys import SMALL_MAZE

import hmodrl
from hmodrl import UserError, storage
from hmodrl.dqn import compiler
from hmodrl.errors import Interrupted
from hmodrl.run.training import Training

CARTPOLE = ["experiment=dqn", "steps=3000", "trainer.replay_ratio=0.2", "eval.episodes=4", "eval.checks=3"]


def curve(run, tag):
    return json.loads((run / "curves.json").read_text())["curves"][tag]


def interrupt_every_checkpoint(monkeypatch):
    save = Training._save

    def save_and_stop(self, trainer):
        save(self, trainer)
        if trainer:
            raise Interrupted(self.folder, signal.SIGINT)

    monkeypatch.setattr(Training, "_save", save_and_stop)


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("dqn", ["trainer.prioritized=0.5", "trainer.replay_size=300", "network.history=2"]),
        ("dqn", ["env.id=Taxi-v4", "network.recurrent=4", "trainer.unroll=2"]),
        ("dqn", ["trainer.compile=true", "trainer.target_every=2", "trainer.target_rate=0.5"]),
        ("cheese_maze", [f"env.map={SMALL_MAZE}", "env.max_steps=50"]),
    ],
)
def test_a_run_stopped_again_and_again_ends_with_the_very_weights_of_one_left_alone(
    tmp_path, monkeypatch, name, overrides
):
    monkeypatch.setattr(compiler, "compiled", compiler.uncompiled)  # the modules still act a round behind
    small = ["steps=1500", "trainer.replay_ratio=0.1", "trainer.checkpoint_every=333", "eval.episodes=2"]
    config = hmodrl.experiment(name, *small, "eval.checks=3", "eval.check_episodes=2", *overrides)
    alone = hmodrl.train(config, tmp_path / "alone", progress_bar=False)
    interrupt_every_checkpoint(monkeypatch)
    with pytest.raises(Interrupted):
        hmodrl.train(config, tmp_path / "stopped", progress_bar=False)
    stops, resumed = 1, None
    while resumed is None:
        try:
            resumed = hmodrl.resume(tmp_path / "stopped", progress_bar=False)
        except Interrupted:
            stops += 1
    assert stops >= 3
    assert toys.weights(resumed.folder) == toys.weights(alone.folder)
    assert (resumed.folder / "curves.json").read_text() == (alone.folder / "curves.json").read_text()
    assert all(resumed.summary[key] == alone.summary[key] for key in ("env_steps", "updates", "eval"))


@pytest.fixture(scope="module")
def left_alone(tmp_path_factory):
    config = hmodrl.experiment("dqn", *CARTPOLE[1:])
    return toys.weights(hmodrl.train(config, tmp_path_factory.mktemp("alone"), progress_bar=False).folder)


@pytest.mark.parametrize("number", slow.after(1, [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]))
def test_a_signal_loses_nothing_and_leaves_no_process(tmp_path, left_alone, number):
    run = tmp_path / "run"
    process = toys.command("train", *CARTPOLE, "trainer.checkpoint_every=400", "env.workers=2", f"hydra.run.dir={run}")
    checkpoint = run / "checkpoints/latest.safetensors"
    while process.poll() is None and not (checkpoint.exists() and storage.read_tree(checkpoint)["step"]):
        time.sleep(0.01)
    workers = psutil.Process(process.pid).children()
    process.send_signal(number)
    errors = process.communicate()[1]
    assert process.returncode in (128 + number, -signal.SIGKILL) and "Traceback" not in errors
    assert number == signal.SIGKILL or "hmodrl resume" in errors
    running = psutil.wait_procs(workers, timeout=5)[1]
    assert len(workers) >= 2 and all(worker.status() == psutil.STATUS_ZOMBIE for worker in running)
    assert not (run / "summary.json").exists()
    assert toys.weights(hmodrl.resume(run, progress_bar=False).folder) == left_alone


@pytest.mark.parametrize("compile", [False, True])
def test_checking_and_logging_change_nothing_that_is_learned(tmp_path, monkeypatch, compile):
    """Minecart draws from NumPy's global generator, which an evaluation would otherwise disturb."""
    monkeypatch.setattr(compiler, "compiled", compiler.uncompiled)
    short = {"env": {"max_steps": 60}, "steps": 600, "trainer": {"compile": compile}}
    runs = [
        toys.train(tmp_path / str(checks), "minecart-v0", log_points=points, eval=evaluation, **short).folder
        for checks, points in ((0, 1), (4, 30))
        for evaluation in [{"checks": checks, "check_episodes": 1, "episodes": 1}]
    ]
    assert toys.weights(runs[0]) == toys.weights(runs[1])
    assert curve(runs[0], "train/main/return")[-1] == curve(runs[1], "train/main/return")[-1]


def test_another_seed_gives_other_weights(tmp_path):
    first, second = (toys.train(tmp_path / str(seed), "CartPole-v1", steps=200, seed=seed) for seed in (0, 1))
    assert toys.weights(first.folder) != toys.weights(second.folder)


def test_a_full_disk_keeps_the_previous_checkpoint(tmp_path, monkeypatch):
    options = {"steps": 800, "trainer": {"checkpoint_every": 200}}
    save_file = storage.save_file

    def fill_the_disk(arrays, path, metadata):
        save_file(arrays, path, metadata)
        if "tree" in metadata and json.loads(metadata["tree"])["step"] == 600:
            path.write_bytes(path.read_bytes()[:100])
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr(storage, "save_file", fill_the_disk)
        toys.train(tmp_path / "full", "CartPole-v1", **options)
    assert [file.name for file in (tmp_path / "full").rglob("*.partial")] == []
    assert storage.read_tree(tmp_path / "full/checkpoints/latest.safetensors")["step"] == 400
    resumed = hmodrl.resume(tmp_path / "full", progress_bar=False)
    assert toys.weights(resumed.folder) == toys.weights(toys.train(tmp_path / "roomy", "CartPole-v1", **options).folder)


def test_resuming_a_finished_run_changes_nothing(maze_run):
    before = toys.snapshot(maze_run.folder)
    assert hmodrl.resume(maze_run.folder).summary == maze_run.summary
    assert toys.snapshot(maze_run.folder) == before
