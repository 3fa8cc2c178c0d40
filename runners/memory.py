"""Settings for a whole process that runs the job."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """glibc hands each large array back to the kernel, and faulting the next one in costs more than filling it."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arenas, mallopt = -1, -3, -8, ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 128 << 20)
        mallopt(arenas, 1)  # or each thread would keep that much for itself


def return_freed_memory() -> None:
    """Before a fork, since each child would otherwise get its own copy of whatever it reuses."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
