import shutil
from pathlib import Path

import avalanche_gln
from tests.adapters import run_python

KERNEL = """
from avalanche_gln._common.compiling import compiled
from avalanche_gln.helper import twice
kernel = compiled(lambda: twice())
"""
HELPER = """
import numba
from avalanche_gln import constants
twice = numba.njit(lambda: 2 * constants.VALUE)
"""
SCRIPT = "from avalanche_gln.probe import kernel as k; print(k(), sum(k.stats.cache_hits.values()))"


def test_a_change_two_imports_away_is_compiled_and_no_change_is_not(tmp_path, monkeypatch):
    package = tmp_path / "avalanche_gln"
    shutil.copytree(Path(avalanche_gln.__file__).parent / "_common", package / "_common")
    for name, source in {"__init__": "", "probe": KERNEL, "helper": HELPER}.items():
        (package / f"{name}.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    printed = []
    for value in (1, 1, 21):
        (package / "constants.py").write_text(f"VALUE = {value}")
        printed.append(run_python("-c", SCRIPT).stdout.split())
    assert printed == [["2", "0"], ["2", "1"], ["42", "0"]]


def test_kernels_work_where_no_folder_can_hold_a_cache():
    script = """
from numba.core.caching import CacheImpl
CacheImpl._locator_classes = []
import avalanche_gln.models, torch
from avalanche_gln.isyana._relevance import Moments
moments = Moments.empty(1, 1)
moments.update(torch.tensor([[1.0], [3.0]]), torch.tensor([[0.0], [1.0]]))
print(moments.mean.tolist())
"""
    assert run_python("-c", script).stdout.strip() == "[2.0, 0.5]"
