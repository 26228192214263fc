"""The CPUs and the memory that this process may really use, in a container or under a job scheduler too."""

import os
from collections.abc import Iterator
from math import ceil
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def cpus() -> int:
    allowed = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _groups("cpu"):
        words = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():
            allowed.append(ceil(int(words[0]) / int(words[1])))
    if (slurm := os.environ.get("SLURM_CPUS_PER_TASK", "")).isdigit():
        allowed.append(int(slurm))
    return max(min(allowed), 1)


def free_memory() -> int:
    """In bytes. Cached files count as free, since the system gives them up."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            words = _words(group / "memory.stat")
            used = dict(zip(words[::2], words[1::2], strict=False))
            free.append(int(limit[0]) - int(used.get("anon", used.get("total_rss", 0))))
    if (slurm := os.environ.get("SLURM_MEM_PER_NODE", "")).isdigit() and int(slurm):
        free.append(int(slurm) * 2**20)
    return max(min(free), 0)


def _groups(controller: str) -> Iterator[Path]:
    """Linux's control groups of this process and those above them, in either version."""
    for line in _words(_MEMBERSHIP):
        _, controllers, name = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (_GROUPS / controllers / level for level in (group, *group.parents))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []
