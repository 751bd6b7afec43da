"""How many cores this process may keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# In version 2 of cgroups, and in version 1: the files that hold a quota and its period.
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def usable_cores() -> int:
    """The usable cores, capped by cgroup quotas: a container often sees more than it may use."""
    has_affinity = hasattr(os, "sched_getaffinity")
    return min([len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """The CPU quotas of the process's cgroup and its ancestors, in cores, rounded up."""
    for line in OWN_CGROUPS.read_text("latin-1").splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        for controller in _QUOTA_FILES.keys() & controllers.split(","):
            own = Path(group.lstrip("/"))
            for folder in own, *own.parents:
                files = (CGROUPS / controller / folder / name for name in _QUOTA_FILES[controller])
                with suppress(OSError, ValueError):  # no limit: no file, "max" or -1
                    quota, period = (int(n) for file in files for n in file.read_text().split())
                    if quota > 0:
                        yield math.ceil(quota / period)
