"""Process-wide settings that must be made before TensorFlow is imported."""

import ctypes
import importlib
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def decoding_workers() -> int:
    """Batches to decode at once. A step is many small operations, which spread badly over cores."""
    return min(cores(), 4)


def share_cores_among_workers() -> None:
    """For decoding many batches: each keeps to its own cores. Settings in the environment win."""
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(decoding_workers()))
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(cores() // decoding_workers()))


def import_tensorflow(with_onednn: bool = False) -> None:
    """Imports it with t2t's settings. No setting keeps it from announcing that oneDNN is on."""
    prepare_process()
    if with_onednn and platform.machine() == "x86_64":
        # TensorFlow uses oneDNN only with AVX-512, but it halves a convolution's time with AVX2,
        # and takes a third off the step of a large encoder.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    importlib.import_module("tensorflow")


def prepare_imports() -> None:
    """Sets what TensorFlow and Keras read as they are imported, whoever imports them first."""
    # Level 2 shows the errors of CUDA. Without a driver, there would be one at every start.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2" if os.path.exists("/dev/nvidiactl") else "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ["KERAS_BACKEND"] = "tensorflow"


def prepare_process() -> None:
    """Quiets TensorFlow's start and keeps freed memory. Settings in the environment win."""
    prepare_imports()
    if platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    # glibc hands each large buffer back to the kernel, so that every step would fault in all
    # of its activations again, page by page. Only the main arena can grow past 64 MB.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)
    mallopt(_M_ARENA_MAX, 1)
