from pathlib import Path

import numpy as np
import psutil

import novrec
from novrec import precompile
from novrec.kernels.cache import cache_folder, precompiling, sources_key
from novrec.kernels.top import best


def test_compiled_kernels_are_kept_outside_the_package():
    best(np.ones((1, 3), np.float32), 2)
    assert list(cache_folder().rglob("top._select*.nbi"))
    assert not list(Path(novrec.__file__).parent.rglob("*.nbi"))


def test_the_cache_is_another_once_a_file_that_a_kernel_imports_has_changed(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "model.py").write_text("from novrec.kernels.jit import kernel\n")
    (tmp_path / "inner/vectors.py").write_text("import numba\nLANES = 16\n")
    before = sources_key(tmp_path)
    (tmp_path / "inner/vectors.py").write_text("import numba\nLANES = 8\n")
    assert sources_key(tmp_path) != before


def test_once_the_kernels_are_precompiled_no_process_is_started_for_them():
    precompile.main()
    before = psutil.Process().children()
    with precompiling():
        assert psutil.Process().children() == before
    assert list(cache_folder().rglob("kernels._reasons*.nbi"))
