import subprocess
import sys
import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from hmodrl import storage
from hmodrl.storage import file_name, read_tree, write_tree

ARRAYS = arrays(st.sampled_from([np.float32, np.int64, np.uint8, bool]), array_shapes(min_dims=0, min_side=0))
LEAVES = st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | ARRAYS | ARRAYS.map(np.transpose)
TREES = st.recursive(LEAVES, lambda tree: st.lists(tree) | st.dictionaries(st.text("abc"), tree), max_leaves=8)


@given(TREES)
def test_any_tree_comes_back_as_it_was(tmp_path_factory, tree):
    path = tmp_path_factory.mktemp("tree") / "tree.safetensors"
    write_tree(path, tree)
    np.testing.assert_equal(read_tree(path), tree)


@given(st.text(min_size=1), st.text(min_size=1))
def test_names_become_distinct_folders_that_stay_in_place(first, second):
    assert (file_name(first) == file_name(second)) == (first == second)
    assert "/" not in file_name(first) and file_name(first) not in (".", "..")


def test_whoever_may_read_other_files_may_read_the_weights(tmp_path):
    write_tree(tmp_path / "weights", {"w": np.zeros(1)})
    (tmp_path / "other").touch()
    assert (tmp_path / "weights").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_a_large_saved_array_is_copied_from_disk_and_never_held_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "PIECE", 2**16)
    saved, into = np.arange(2**21, dtype=np.float32).reshape(-1, 8), np.zeros((2**18, 8), np.float32)
    storage.write_tree(tmp_path / "tree", {"small": np.ones(3), "large": saved})
    tracemalloc.start()
    storage.fill({"large": into}, {"large": storage.read_tree(tmp_path / "tree")["large"]}, "it")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (into == saved).all() and peak < saved.nbytes / 10


def test_what_a_kill_left_during_a_save_goes_at_the_next(tmp_path):
    program = (
        "import os, pathlib; from hmodrl import storage\n"
        "with storage.replacing(pathlib.Path('file')) as scratch: (scratch.parent / '.tmpX').touch(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert list(tmp_path.rglob(".tmpX"))
    storage.write_arrays(tmp_path / "file", {"x": np.ones(1)})
    assert [file.name for file in tmp_path.iterdir()] == ["file"]
