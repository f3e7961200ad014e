"""What processes cost, from /proc."""

import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def cpu_by_program(names):
    """The CPU seconds of everything on the machine so far. `names` are for some process ids."""
    used = Counter()
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended
            pid = int(directory.name)
            used[names.get(pid) or (directory / "comm").read_text().strip()] += cpu_seconds(pid)
    return used
