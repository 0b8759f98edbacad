import psutil
import pytest

from kestrel.base import limits
from kestrel.base.limits import usable_cpus, usable_memory

MIB = 1 << 20


def system(root, groups, **files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.fixture(autouse=True)
def big_host(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)


@pytest.mark.parametrize(
    ("groups", "files", "cpus"),
    [
        ("0::/", {}, 64),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod/one", {"pod/one/cpu.max": "max 100000", "pod/cpu.max": "300000 100000"}, 3),
        ("0::/pod/one", {"other/cpu.max": "100000 100000"}, 64),
        ("3:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": 400, "cpu/cpu.cfs_period_us": 100}, 4),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 64),
    ],
)
def test_cpus(tmp_path, groups, files, cpus):
    assert usable_cpus(root=system(tmp_path, groups, **files)) == cpus


def test_memory_is_the_limit_less_what_cannot_be_given_back(tmp_path):
    stat = "active_file 5\ninactive_file 200"
    files = {"a/memory.max": 1000, "a/memory.current": 700, "a/memory.stat": stat}
    root = system(tmp_path / "2", "0::/a/b", **files, **{"a/b/memory.max": "max"})
    assert [usable_memory(9999, root), usable_memory(300, root)] == [500, 300]
    files = {"memory/memory.limit_in_bytes": 1000, "memory/memory.usage_in_bytes": 1100}
    assert usable_memory(9999, system(tmp_path / "1", "4:memory:/", **files)) == 0
    assert usable_memory(9999, tmp_path / "a Mac") == 9999


def test_an_engine_in_a_container_is_sized_from_its_limits(make, tmp_path, monkeypatch):
    files = {"cpu.max": "100000 100000", "memory.max": 5 * MIB, "memory.current": MIB}
    groups, root = limits._groups, system(tmp_path, "0::/", **files)
    monkeypatch.setattr(limits, "_groups", lambda controller, _: groups(controller, root))
    assert psutil.virtual_memory().available > 5 * MIB
    llm = make(num_blocks=None)
    assert llm.engine.runner.kernels.threads == 1
    assert llm.stats()["total_blocks"] == MIB // llm.engine.runner.block_bytes == 204
