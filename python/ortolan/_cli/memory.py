"""The resident memory of this process, as each system tells it."""

import sys
from pathlib import Path
from typing import NamedTuple


class Resident(NamedTuple):
    now: int
    peak: int


if sys.platform == "win32":
    import ctypes

    def resident_bytes() -> Resident:
        # PROCESS_MEMORY_COUNTERS has nine words.
        counters = (ctypes.c_size_t * 9)()
        this_process = ctypes.c_void_p(-1)
        ctypes.windll.psapi.GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters))
        return Resident(now=counters[2], peak=counters[1])

elif sys.platform == "darwin":
    import os
    import resource
    import subprocess

    def resident_bytes() -> Resident:
        kilobytes = int(subprocess.check_output(["/bin/ps", "-o", "rss=", "-p", str(os.getpid())]))
        return Resident(1024 * kilobytes, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)

else:

    def resident_bytes() -> Resident:
        # getrusage would give the peak of the parent process, if that is higher.
        status = Path("/proc/self/status").read_text()
        return Resident(*(1024 * int(status.partition(field)[2].split()[0]) for field in ("VmRSS:", "VmHWM:")))
