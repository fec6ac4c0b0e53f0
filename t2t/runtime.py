"""Process-wide settings that must be made before Keras and its back end are imported."""

import contextlib
import ctypes
import importlib
import os
import platform
import sys

from t2t import accelerators
from t2t.errors import UserError, import_extra

BACKENDS = ("tensorflow", "jax")
_BACKEND_VARIABLE = "T2T_BACKEND"  # The processes that a command starts inherit its choice.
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


def backend() -> str:
    """The back end that Keras has or, until it is imported, the one that it will get."""
    if keras := sys.modules.get("keras"):
        return keras.config.backend()
    return _checked(os.environ.get(_BACKEND_VARIABLE) or accelerators.default_backend())


def choose_backend(name: str | None) -> None:
    """Sets the back end of this process. None leaves it as it is."""
    if name is None:
        return
    if "keras" in sys.modules and _checked(name) != backend():
        raise UserError(
            f"This process already runs Keras on {backend()}, and Keras cannot change to {name}. "
            f"In a new process, choose before Keras is imported, or set KERAS_BACKEND={name}."
        )
    os.environ[_BACKEND_VARIABLE] = os.environ["KERAS_BACKEND"] = _checked(name)


def import_backend(with_onednn: bool = False) -> None:
    """Imports what models run on, with t2t's settings."""
    prepare_process()
    if backend() == "jax":
        import_extra("jax", "jax")
    else:
        import_tensorflow(with_onednn)
    importlib.import_module("t2t.backend")


def import_tensorflow(with_onednn: bool = False) -> None:
    """Imports it with t2t's settings. No setting keeps it from announcing that oneDNN is on."""
    prepare_process()
    if with_onednn and platform.machine() == "x86_64":
        # TensorFlow uses oneDNN only with AVX-512, but it halves a convolution's time with AVX2,
        # and takes a third off the step of a large encoder.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    tensorflow = importlib.import_module("tensorflow")
    if backend() == "jax":  # Then it only reads data, and must leave the GPUs' memory to JAX.
        with contextlib.suppress(RuntimeError):  # The user's own code has set them up already.
            tensorflow.config.set_visible_devices([], "GPU")


def prepare_imports() -> None:
    """Sets what Keras and the back ends read as they are imported, whoever imports them first."""
    # Level 2 shows the errors of CUDA. Without a driver, there would be one at every start.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2" if accelerators.has_nvidia_gpu() else "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # JAX would take three quarters of a GPU at once, even while another command uses it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95")
    os.environ["KERAS_BACKEND"] = backend()


def prepare_process() -> None:
    """Quiets the back end's start and keeps freed memory. Settings in the environment win."""
    prepare_imports()
    if platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        _keep_freed_memory()


def _checked(name: str) -> str:
    if name not in BACKENDS:
        raise UserError(f"Unknown back end {name!r}. t2t has: {', '.join(BACKENDS)}.")
    return name


def _keep_freed_memory() -> None:
    # glibc hands each large buffer back to the kernel, so that every step would fault in all
    # of its activations again, page by page. Only the main arena can grow past 64 MB.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)
    mallopt(_M_ARENA_MAX, 1)
