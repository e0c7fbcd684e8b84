"""The memory that counts as available, under simulated control groups and a simulated GPU."""

from types import SimpleNamespace

import pytest
import torch

from avalanche_gln.models import MemoryLimitError
from avalanche_gln.models._runtime import budget, cgroups
from tests.models.cases import trained

NODE, CPU = 10**9, torch.device("cpu")


@pytest.fixture(autouse=True)
def _node(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr(budget.psutil, "virtual_memory", lambda: SimpleNamespace(available=NODE))


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def join(request, tmp_path):
    """Put the process in a group. ``groups`` maps folders to a limit, a usage and a file cache."""

    def join(own, groups, root="/"):
        old, mount = request.param == 1, tmp_path / "mount"
        (tmp_path / "cgroup").write_text(
            f"5:cpu,cpuacct:/other\n4:memory:{own}\n0::/\n" if old else f"0::{own}\n"
        )
        kind = "cgroup cgroup rw,memory" if old else "cgroup2 cgroup2 rw,nsdelegate"
        (tmp_path / "mountinfo").write_text(
            f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n40 22 0:36 {root} {mount} rw shared:9 - {kind}\n"
        )
        for path, (limit, usage, cache) in groups.items():
            (folder := mount / path).mkdir(parents=True, exist_ok=True)
            names = ("limit_in_bytes", "usage_in_bytes") if old else ("max", "current")
            unlimited, total = (2**63 - 4096, "total_") if old else ("max", "")
            # Shared memory counts as files too, but cannot be dropped.
            stat = f"{total}active_file {cache // 4}\n{total}inactive_file {cache - cache // 4}\n"
            stat += f"{total}shmem 7\n{'total_cache' if old else 'file'} {cache + 7}"
            texts = (limit or unlimited, usage, stat)
            for name, text in zip((*names, "stat"), texts, strict=True):
                (folder / f"memory.{name}").write_text(f"{text}\n")

    return join


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ({"slurm/job": (1000, 100, 0), "slurm/job/step": (None, 100, 0)}, 900),
        ({"slurm": (5000, 4800, 0), "slurm/job": (1000, 100, 0)}, 200),  # Others fill the parent.
        ({"slurm/job/step": (1000, 990, 600)}, 610),
        ({"slurm/job/step": (1000, 1010, 0)}, 0),
        ({"slurm/job/step": (None, 100, 0), "slurm/neighbour": (10, 0, 0)}, NODE),
        ({"slurm/job/step": (5 * NODE, 100, 0)}, NODE),
    ],
)
def test_the_tightest_limit_counts_less_what_is_in_use(join, groups, expected):
    join("/slurm/job/step", groups)
    assert budget.available_bytes(CPU) == expected


@pytest.mark.parametrize(("own", "root"), [("/docker/a/in", "/docker/a"), ("/in", "/")])
def test_a_container_sees_its_own_group_at_the_top(join, own, root):
    join(own, {"": (1000, 300, 0), "in": (800, 200, 0)}, root)
    assert budget.available_bytes(CPU) == 600


def test_a_hidden_limit_above_and_a_throttling_limit_count(join, tmp_path):
    join("/", {"": (None, 300, 0)})
    if (tmp_path / "mount/memory.max").exists():
        (tmp_path / "mount/memory.high").write_text("1000\n")
    else:
        (tmp_path / "mount/memory.stat").write_text("hierarchical_memory_limit 1000\n")
    assert budget.available_bytes(CPU) == 700


def test_a_network_stops_within_its_jobs_limit(join):
    join("/job", {"job": (NODE, NODE - 60_000, 0)})
    with pytest.raises(MemoryLimitError, match="half of the available memory"):
        trained("growing", n=1000)


def test_without_control_groups_the_nodes_memory_counts():
    assert budget.available_bytes(CPU) == NODE


def test_pytorchs_cached_blocks_are_free_gpu_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (100, 8000))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 7000)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 2000)
    assert budget.available_bytes(torch.device("cuda")) == 5100
