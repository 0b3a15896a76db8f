import gc

import pytest
from hypothesis import settings
from toys import SMALL_MAZE

import hmodrl
from hmodrl.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # at Python's 700, going through PyTorch's objects takes a twentieth of the time


@pytest.fixture(scope="session")
def maze_run(tmp_path_factory):
    """The default experiment on a small maze. No test may change its folder."""
    config = hmodrl.experiment("cheese_maze", f"env.map={SMALL_MAZE}", "env.max_steps=100", "steps=6000")
    return hmodrl.train(config, tmp_path_factory.mktemp("maze"), progress_bar=False)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder. Gives the exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["hmodrl"])

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
