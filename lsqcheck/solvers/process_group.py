"""A child process and its descendants, which the operating system kills when their owner ends.

This is the only part of process supervision that differs between systems.
"""

import signal
import subprocess
import sys
from typing import Any

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    import psutil

    _CREATE_SUSPENDED = 0x4
    _EXTENDED_LIMIT_INFORMATION_CLASS = 9
    _DIE_ON_UNHANDLED_EXCEPTION, _KILL_ON_JOB_CLOSE = 0x400, 0x2000
    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.CreateJobObjectW.restype = wintypes.HANDLE

    class _JobLimits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION of 64-bit Windows. Only its flags are set."""

        _fields_ = (
            ("time_limits", ctypes.c_int64 * 2),
            ("flags", wintypes.DWORD),
            ("other_limits", ctypes.c_uint64 * 15),
        )

    def _check_result(result: int | None) -> int:
        """Return the result of a Windows API call, or raise its error if it is zero."""
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return result

    class ProcessGroup:
        """A job object. Windows kills its processes when the owner's handle closes."""

        def __init__(self) -> None:
            self._job = wintypes.HANDLE(_check_result(_kernel32.CreateJobObjectW(None, None)))
            # Without the first flag, a crash would wait for a dialog to be dismissed.
            limits = _JobLimits(flags=_DIE_ON_UNHANDLED_EXCEPTION | _KILL_ON_JOB_CLOSE)
            information = ctypes.byref(limits), ctypes.sizeof(limits)
            _check_result(
                _kernel32.SetInformationJobObject(
                    self._job, _EXTENDED_LIMIT_INFORMATION_CLASS, *information
                )
            )

        def start_process(self, command: list[str], **keywords: Any) -> subprocess.Popen[bytes]:
            """Start `command` in the group, out of the reach of Ctrl-C, with Popen's `keywords`."""
            # It stays suspended until it is in the job, so that no descendant starts outside.
            flags = _CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP
            process = subprocess.Popen(command, creationflags=flags, **keywords)
            try:
                handle = wintypes.HANDLE(process._handle)  # type: ignore[attr-defined]
                _check_result(_kernel32.AssignProcessToJobObject(self._job, handle))
                psutil.Process(process.pid).resume()
            except BaseException:
                process.kill()
                raise
            return process

        def kill(self) -> None:
            """Kill every process in the group. Call it once."""
            _kernel32.CloseHandle(self._job)

    def describe_exit_status(status: int) -> tuple[str, str]:
        """Return a short name for a process's exit `status`, and a message."""
        is_exception_code = status >= 0x80000000
        name = f"status 0x{status:08X}" if is_exception_code else f"status {status}"
        return name, f"exited with {name}"

else:
    # The watchdog leads the group, and kills the group when its standard input closes. That happens
    # however the owner ends, even by SIGKILL.
    _WATCHDOG_COMMAND = ("/bin/sh", "-c", "read _; kill -9 0")

    class ProcessGroup:
        """A POSIX process group with a watchdog process."""

        def __init__(self) -> None:
            self._watchdog = subprocess.Popen(
                _WATCHDOG_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0
            )

        def start_process(self, command: list[str], **keywords: Any) -> subprocess.Popen[bytes]:
            """Start `command` in the group, out of the reach of Ctrl-C, with Popen's `keywords`."""
            return subprocess.Popen(command, process_group=self._watchdog.pid, **keywords)

        def kill(self) -> None:
            """Kill every process in the group. Call it once."""
            self._watchdog.communicate(b"\n")

    def describe_exit_status(status: int) -> tuple[str, str]:
        """Return a short name for a process's exit `status`, and a message."""
        if status >= 0:
            return f"status {status}", f"exited with status {status}"
        return f"signal {-status}", f"killed by signal {-status} ({signal.strsignal(-status)})"
