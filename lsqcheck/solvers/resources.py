"""The CPU time, memory and GPU that a solver's processes use, and the memory that they may use."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_MAX_MEMORY_BYTES = 2**32
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# A process maps one of these once it has initialised CUDA, on Linux and on Windows.
_CUDA_FILES = ("/dev/nvidia", "nvcuda64.dll")


def list_process_tree(pid: int) -> list[psutil.Process]:
    """Return the process `pid` and its descendants, or nothing if it has ended."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []


def get_cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    """Return the CPU time of `processes`, with that of their finished children on Linux."""
    seconds = 0.0
    for process in processes:
        with suppress(psutil.Error):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


def measure_memory(processes: Sequence[psutil.Process], limit: int) -> int:
    """Return the bytes that `processes` use, where a result above `limit` is a lower bound.

    Resident sizes count a shared page once for each process, so their sum only proves that the
    limit holds. The unshared sizes are slow to read, and need root on macOS.
    """
    resident_sizes = []
    for process in processes:
        with suppress(psutil.Error):
            resident_sizes.append(process.memory_info().rss)
    if sum(resident_sizes) <= limit:
        return int(sum(resident_sizes))
    unshared_size = 0
    for process in processes:
        with suppress(psutil.Error, OSError):
            memory = process.memory_full_info()
            unshared_size += getattr(memory, "pss", memory.uss)
    return int(max(unshared_size, *resident_sizes))


def is_using_gpu(pid: int) -> bool:
    """Return True if the process `pid`, or a descendant, has initialised CUDA."""
    for process in list_process_tree(pid):
        with suppress(psutil.Error, OSError, AttributeError):  # macOS has no memory_maps, or CUDA.
            paths = (mapping.path for mapping in process.memory_maps())
            if any(name in path for path in paths for name in _CUDA_FILES):
                return True
    return False


def get_memory_limit() -> int:
    """Return the bytes that a solver may use on a small problem."""
    return min(_MAX_MEMORY_BYTES, get_available_memory() // 3)


def get_available_memory() -> int:
    """Return the machine's memory in bytes, or the lowest limit of an enclosing control group."""
    return _read_available_memory(_CGROUP_ROOT)


@functools.cache
def _read_available_memory(cgroup_root: Path) -> int:
    """Return the minimum of total RAM and this process's cgroup memory limits, in bytes."""
    limits, groups = [psutil.virtual_memory().total], [Path()]
    with suppress(OSError):
        lines = Path("/proc/self/cgroup").read_text(encoding="utf-8").splitlines()
        groups += [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    for group in {ancestor for own in groups for ancestor in (own, *own.parents)}:
        for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((cgroup_root / file).read_bytes()))
    return int(min(limits))
