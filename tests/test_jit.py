import importlib.util

import numba

SOURCE = "from hmodrl.jit import jit\n@jit\ndef double(x): return 2 * x\n"


def double(folder):
    if not (file := folder / "doubling.py").exists():
        file.write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("doubling", file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.double(2)


def test_an_empty_cache_index_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    double(tmp_path)
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert double(tmp_path) == 4 and index.stat().st_size


def test_with_nowhere_to_write_it_runs_uncached(tmp_path, monkeypatch):
    """A file in the place of each folder stops even root."""
    (tmp_path / "__pycache__").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))
    assert double(tmp_path) == 4 and not list(tmp_path.rglob("*.nbi"))
