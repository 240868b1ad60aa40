"""The cores and memory that this process may use."""

import os
from collections.abc import Iterator
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.record.placement import cores_of, topology
from perfkit.sweep.allocation import Allocation, allocation


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """Processors in the affinity mask, within any CPU quota of the control group."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return max(1, int(min([len(os.sched_getaffinity(0)), *_quotas(cgroups)])))


def whole_cores() -> int:
    """The cores in the affinity mask, where a core's hardware threads count as one."""
    if not hasattr(os, "sched_getaffinity"):
        return usable_cores()
    return len(cores_of(os.sched_getaffinity(0), topology()))


def available_memory(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """Bytes that can be had without swapping, within any limit of the control group."""
    if not Path("/proc/meminfo").exists():
        raise PerfkitError("Emulation needs Linux. Leave out --emulate and --machine.")
    free = [1024 * _figure(Path("/proc/meminfo"), "MemAvailable:")]
    for folder, is_version_1 in _groups(cgroups, "memory"):
        names = ("limit_in_bytes", "usage_in_bytes") if is_version_1 else ("max", "current")
        limit, used = (folder / f"memory.{name}" for name in names)
        if limit.exists() and limit.read_text().strip().isdecimal():
            stat, total = folder / "memory.stat", "total_" * is_version_1
            cache = sum(_figure(stat, f"{total}{age}_file") for age in ("active", "inactive"))
            free.append(int(limit.read_text()) - int(used.read_text()) + cache)
    return min(free)


def current_allocation() -> Allocation | None:
    return allocation(whole_cores)


def allocated_cpus() -> list[int]:
    """The processors of each node of the batch job that this process is in."""
    return job.cpus if (job := current_allocation()) else []


def allocated_nodes() -> int:
    return len(allocated_cpus())


def allocated_cores() -> list[int]:
    """The same, with a core's hardware threads counted as one."""
    return job.cores() if (job := current_allocation()) else []


def doubling_up_to(most: int) -> list[int]:
    return sorted({2**power for power in range(most.bit_length())} | {max(1, most)})


def _figure(table: Path, name: str) -> int:
    words = table.read_text().split()
    return int(words[words.index(name) + 1])


def _groups(cgroups: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """The folders of this process's control group and those above it, and if of version 1."""
    for entry in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, group = entry.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for part in (own, *own.parents):
            yield cgroups / controllers / part, bool(controllers)


def _quotas(cgroups: Path) -> Iterator[float]:
    for folder, is_version_1 in _groups(cgroups, "cpu"):
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if is_version_1 else ("cpu.max",)
        if (folder / files[0]).exists():
            quota, period = " ".join((folder / name).read_text() for name in files).split()
            if quota.isdecimal():  # "max" and -1 mean no limit
                yield int(quota) / int(period)
