import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_package_and_runs_from_another_folder(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    for folder in ("hmodrl", "trainers", "conf"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    files = {file.relative_to(source).as_posix() for file in source.glob("hmodrl/**/*") if file.is_file()}
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files
        wheel.extractall(site)

    work.mkdir()
    program = (
        f"import sys; sys.path.insert(0, {str(site)!r}); from hmodrl.cli import main; "
        "assert main.__file__.startswith(sys.path[0]); main.main(['train', 'steps=200', 'eval.checks=0'])"
    )
    uncompiled = os.environ | {"NUMBA_DISABLE_JIT": "1"}  # or every kernel would be compiled again for this copy
    subprocess.run([sys.executable, "-c", program], cwd=work, check=True, env=uncompiled)
    assert json.loads(next(work.glob("outputs/*/*/summary.json")).read_text())["eval"]["optimum"] == 55
