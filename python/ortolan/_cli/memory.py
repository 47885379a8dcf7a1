"""The resident memory of this process, as each system tells it."""

import sys
from pathlib import Path

if sys.platform == "win32":
    import ctypes

    def peak_bytes() -> int:
        # PROCESS_MEMORY_COUNTERS, in which the peak is the second of nine words.
        counters = (ctypes.c_size_t * 9)()
        this_process = ctypes.c_void_p(-1)
        ctypes.windll.psapi.GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters))
        return int(counters[1])

elif sys.platform == "darwin":
    import resource

    def peak_bytes() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

else:

    def peak_bytes() -> int:
        # getrusage would give the peak of the parent process, if that is higher.
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
