"""What can be known of this machine without importing JAX."""

import importlib.util
import math
import os
from pathlib import Path
from typing import Literal

Precision = Literal["auto", "bfloat16", "float32"]


def usable_cores() -> int:
    """Returns how many CPU cores this process may use. A scheduler, a container or `taskset` may allow only some."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [stated.split() for stated in group_limits("cpu.max")]
    return min([cores, *(math.ceil(int(time) / int(period)) for time, period in quotas if time.isdigit())])


def group_limits(name: str, controller: str = "") -> list[str]:
    """Returns the contents of the file `name` in each Linux control group that this process is under."""
    files, membership = [], Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        files += [Path("/sys/fs/cgroup", controller, level, name) for level in (group, *group.parents)]
    return [file.read_text().strip() for file in files if os.access(file, os.R_OK)]


def expects_accelerator() -> bool:
    """Says whether JAX is likely to use an accelerator."""
    has_plugin = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    return has_plugin and os.environ.get("JAX_PLATFORMS") != "cpu"
