import os
import signal

import pytest
import slow
import toys

import hmodrl
from hmodrl.cli import sweep
from hmodrl.run.plan import make_plan
from hmodrl.storage import read_json

SMALL = [f"env.map={toys.SMALL_MAZE}", "env.max_steps=50", "steps=1500", "eval.checks=1", "eval.episodes=1"]


class Signalled(toys.Counter):
    """Sends its own process the signal in `pending`, once, after 50 steps."""

    pending, steps = None, 0

    def step(self, action):
        self.steps += 1
        if Signalled.pending and self.steps == 50:
            os.kill(os.getpid(), Signalled.pending)
            Signalled.pending = None
        return super().step(action)


def plan():
    return make_plan(hmodrl.settings.Config(**toys.config(Signalled, steps=600, log_points=0)), trust=True)


@pytest.mark.parametrize("launcher", slow.after(1, ["parallel", "submitit_local"]))
def test_a_launcher_gives_the_weights_of_the_same_run_alone(launcher, tmp_path):
    one_at_a_time = ["seed=1,2", "hydra.launcher.n_jobs=2", "env.workers=1"] if launcher == "parallel" else ["seed=2"]
    process = toys.command("train", "-m", f"hydra/launcher={launcher}", *one_at_a_time, *SMALL, cwd=tmp_path)
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    (folder,) = tmp_path.glob("outputs/sweep_*")
    assert out.endswith(f"Compare: hmodrl report outputs/{folder.name}\n")
    alone = hmodrl.train(hmodrl.experiment("cheese_maze", "seed=2", *SMALL), tmp_path / "alone", progress_bar=False)
    last = max(folder.glob("[0-9]"))
    assert toys.weights(last) == toys.weights(alone.folder) != {}
    assert read_json(last / "summary.json")["eval"] == alone.summary["eval"]


@pytest.mark.parametrize(("number", "requeues"), [(signal.SIGUSR2, True), (signal.SIGTERM, False)])
def test_a_stopped_job_saves_leaves_no_result_and_resumes_to_the_same_weights(tmp_path, number, requeues):
    alone = toys.train(tmp_path / "alone", Signalled, steps=600, log_points=0).folder
    (folder := tmp_path / "job").mkdir()
    saved_at_requeue = []
    before = signal.signal(signal.SIGUSR2, lambda *_: saved_at_requeue.append(toys.weights(folder)))
    Signalled.pending = number
    try:
        with pytest.raises(SystemExit):
            sweep.start_or_resume(plan(), folder, "launch 0")
    finally:
        signal.signal(signal.SIGUSR2, before)
    assert saved_at_requeue == [toys.weights(folder)] * requeues
    assert toys.weights(folder) != toys.weights(alone)
    with pytest.raises(hmodrl.UserError, match="already holds a run"):
        sweep.start_or_resume(plan(), folder, "another launch 0")
    assert sweep.start_or_resume(plan(), folder, "launch 0").summary["env_steps"] == 600
    assert toys.weights(folder) == toys.weights(alone)


def test_the_slurm_config_allows_the_requeues_that_submitit_by_default_does_not(cli):
    _, out, _ = cli("train", "hydra/launcher=slurm", "--cfg", "hydra", "--resolve", "-p", "hydra.launcher")
    assert "max_num_timeout: 23" in out.splitlines()


@pytest.mark.slow
def test_modules_trained_as_separate_jobs_compose_unchanged(cli, tmp_path):
    jobs = ["stages.0.modules=[place1],[place2]", "layers.order.modules.order.frozen=true"]
    assert cli("train", "-m", *jobs, *SMALL, "hydra.sweep.dir=parts")[0] == 0
    sources = {f"place{n + 1}": f"parts/{n}/modules/places/place{n + 1}" for n in range(2)}
    loads = [f"layers.places.modules.{name}.load={source}" for name, source in sources.items()]
    assert cli("train", *loads, *SMALL, "hydra.run.dir=whole")[0] == 0
    parts, whole = [toys.weights(tmp_path / f"parts/{n}") for n in range(2)], toys.weights(tmp_path / "whole")
    for n, name in enumerate(sources):
        key = f"modules/places/{name}/weights.safetensors"
        assert whole[key] == parts[n][key] != parts[1 - n][key]
