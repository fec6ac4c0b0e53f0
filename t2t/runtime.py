"""Process-wide settings that must be made before Keras and its back end are imported."""

import contextlib
import ctypes
import importlib
import logging
import os
import platform
import sys
from collections.abc import Iterator

from t2t import accelerators
from t2t.errors import UserError, import_extra

logger = logging.getLogger(__name__)

BACKENDS = ("tensorflow", "jax")
_BACKEND_VARIABLE = "T2T_BACKEND"  # The processes that a command starts inherit its choice.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.
TENSORFLOW_CONTEXT = "tensorflow.python.eager.context"

# A back end reads these once, when it starts.
_START_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "CUDA_VISIBLE_DEVICES")
_started_with: dict[str, str | None] = {}
_fixed: dict[str, str | None] = {}  # The same, but only within `own_environment`.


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


def is_backend_chosen() -> bool:
    """Whether a flag, a keyword or the environment has named the back end."""
    return bool(os.environ.get(_BACKEND_VARIABLE))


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


@contextlib.contextmanager
def own_environment() -> Iterator[None]:
    """For one of several jobs in a process: undoes its changes to the environment afterwards."""
    global _fixed
    _note_start()
    before, outer, _fixed = dict(os.environ), _fixed, dict(_started_with)
    try:
        yield
    finally:
        _note_start()
        _fixed = outer
        for name in {*os.environ, *before}:
            _set_variable(name, before.get(name))


def set_start_variable(name: str, value: str | None, flag: str) -> None:
    """Sets what `flag` asks of a back end, or refuses if that has started with another value."""
    before, in_force = os.environ.get(name), _fixed.get(name, value or os.environ.get(name))
    _set_variable(name, in_force)
    hides_no_gpu = value == "-1" and not accelerators.has_nvidia_gpu()
    if value and value != in_force and not hides_no_gpu:
        raise UserError(
            f"{flag} comes too late: the back end has started in this process with "
            f"{name}={in_force or '(unset)'}, which cannot change to {value}. Leave it out, or "
            "give it in the first call of a new process. In a notebook, restart the kernel."
        )
    if not value and in_force != before:
        logger.warning(
            "This call keeps %s=%s, with which the back end started.", name, in_force or "(unset)"
        )


def return_freed_memory() -> None:
    """Hands back to the system what `prepare_process` makes glibc keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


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
    if backend() == "jax" and accelerators.has_nvidia_gpu():
        # XLA would take minutes to try its own kernels for each product, and cuBLAS is as fast.
        os.environ.setdefault("XLA_FLAGS", "--xla_gpu_enable_triton_gemm=false")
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


def _note_start() -> None:
    """Neither back end has a public way to ask whether it has started, short of starting it."""
    tensorflow, jax = map(sys.modules.get, (TENSORFLOW_CONTEXT, "jax._src.xla_bridge"))
    context = tensorflow and tensorflow.context_safe()
    has_started = (context and context._physical_devices) or (
        jax and jax.backends_are_initialized()
    )
    if has_started and not _started_with:
        _started_with.update({name: os.environ.get(name) for name in _START_VARIABLES})


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    elif os.environ.get(name) != value:
        os.environ[name] = value


def _keep_freed_memory() -> None:
    # glibc hands each large buffer back to the kernel, so that every step would fault in all
    # of its activations again, page by page. Only the main arena can grow past 64 MB.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)
    mallopt(_M_ARENA_MAX, 1)
