"""Settings of the whole process. Only the commands apply them, and before NumPy or JAX is imported."""

import contextlib
import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

import platformdirs

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_in_command = False


def tune_process() -> None:
    """The user's own environment variables win."""
    global _in_command
    _in_command = True
    # Every core runs a stream of its own, which threads inside XLA or BLAS would only interrupt.
    os.environ.setdefault("PJRT_NPROC", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A stream needs the interpreter between two programs, and should not wait 5 ms for it.
    sys.setswitchinterval(2e-4)
    gc.set_threshold(200_000)
    if platform.libc_ver()[0] == "glibc":
        # XLA allocates its scratch memory anew for each call; handed back to the system, it would fault in each time.
        for parameter, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(parameter, value)


def start_jax() -> None:
    """Imports JAX and, in a command, finishes its settings."""
    import jax

    if not _in_command:
        return
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.jax_compilation_cache_dir is None:
        with contextlib.suppress(OSError):  # a read-only home only costs compile time
            jax.config.update(
                "jax_compilation_cache_dir", str(_private(platformdirs.user_cache_path("ventrax") / "jax"))
            )


def _private(folder: Path) -> Path:
    """Cached programs are machine code, so nobody else may write there."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder
