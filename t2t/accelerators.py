"""Which accelerators this machine has and which back end can use them, without importing one."""

import ctypes
import functools
import importlib.metadata
import importlib.util
import logging
import os
import sys
from pathlib import Path

logger = logging.getLogger(__name__)

_NVIDIA_DEVICES = ("/dev/nvidiactl", "/dev/dxg")  # The second is that of WSL, for any maker's GPU.
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_GOOGLE_VENDOR_ID = "0x1ae0"  # Also that of a Google Cloud machine's network card and disks.
_TPU_DEVICE_IDS = ("0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076")
_FIRST_DRIVERS = {12: 525, 13: 580}  # For each major version of CUDA.
_CUDA_OF_EXTRA = 12
_NEWEST_CAPABILITY_OF_TENSORFLOW = 9
_COMPUTE_CAPABILITY_MAJOR = 75  # From cuda.h.
_TITLES = {"tensorflow": "TensorFlow", "jax": "JAX"}


def has_nvidia_gpu() -> bool:
    """Whether a driver is loaded, and CUDA_VISIBLE_DEVICES leaves it a GPU."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")
    return not is_hidden and any(map(os.path.exists, _NVIDIA_DEVICES))


def has_tpu() -> bool:
    return any(
        vendor.read_text().strip() == _GOOGLE_VENDOR_ID
        and vendor.with_name("device").read_text().strip() in _TPU_DEVICE_IDS
        for vendor in _PCI_DEVICES.glob("*/vendor")
    )


def default_backend() -> str:
    """The installed back end that can use an accelerator, and else TensorFlow."""
    if not _is_installed("jax"):
        return "tensorflow"
    if not _is_installed("tensorflow"):
        return "jax"
    sees_one = _suits_driver("jax") or (_is_installed("libtpu") and has_tpu())
    return "jax" if sees_one and not _is_kept_on_cpu("jax") else "tensorflow"


@functools.cache
def warn_if_unusable(backend: str, accelerator: str | None) -> None:
    """Says once why a GPU or TPU will not work. `accelerator` is what the back end has found."""
    if _is_kept_on_cpu(backend):
        return
    if advice := _gpu_advice(backend, accelerator) or _tpu_advice(backend, accelerator):
        logger.warning("%s", advice)


def _gpu_advice(backend: str, accelerator: str | None) -> str | None:
    if (accelerator and backend == "jax") or not (capability := _compute_capability()):
        return None
    use_jax = "Use --backend=jax." if _suits_driver("jax") else _install("cuda")
    if accelerator:
        if capability <= _NEWEST_CAPABILITY_OF_TENSORFLOW:
            return None
        return (
            f"TensorFlow's wheels have no kernels for this GPU (compute capability {capability}), "
            f"and are likely to fail on it. JAX supports it. {use_jax}"
        )

    idle = f"This machine has an NVIDIA GPU, but {_TITLES[backend]} runs on the CPU"
    other = "tensorflow" if backend == "jax" else "jax"
    if _suits_driver(backend):
        return (
            f"{idle}, although its CUDA libraries are installed. Other versions of them on "
            "LD_LIBRARY_PATH are the usual cause, so try `unset LD_LIBRARY_PATH`. "
            "TF_CPP_MIN_LOG_LEVEL=0 shows what failed."
        )
    needed = _installed_cuda(backend) or _installed_cuda(other) or _CUDA_OF_EXTRA
    if (supported := _driver_cuda()) < needed:
        advice = (
            f"{idle}: the driver supports CUDA {supported}, and CUDA {needed} needs driver "
            f"{_FIRST_DRIVERS[needed]} or later. Update the NVIDIA driver."
        )
        if supported >= _CUDA_OF_EXTRA:
            plugin = f"jax-cuda{needed}-plugin jax-cuda{needed}-pjrt nvidia-cudnn-cu{needed}"
            advice += f" Or change to CUDA {_CUDA_OF_EXTRA}: first, pip uninstall {plugin}."
        elif _installed_cuda(backend):
            return advice
        return f"{advice} {_install('cuda')}"
    switch = f" {_TITLES[other]} has them, so --backend={other} would use the GPU."
    return f"{idle}, since it has no CUDA libraries. {_install('cuda')}" + (
        switch if _suits_driver(other) else ""
    )


def _tpu_advice(backend: str, accelerator: str | None) -> str | None:
    # These two builds of TensorFlow drive a TPU themselves, with --use_tpu.
    has_own = _has_package("tensorflow-tpu") or _is_installed("tensorflow_estimator")
    if accelerator or (backend == "tensorflow" and has_own) or not has_tpu():
        return None
    idle = f"This machine has a TPU, but {_TITLES[backend]} runs on the CPU"
    if _is_installed("libtpu"):
        return f"{idle}. Use --backend=jax." if backend == "tensorflow" else None
    return f"{idle}. A TPU needs JAX and libtpu. {_install('tpu')}"


def _install(extra: str) -> str:
    return f'Install t2t\'s {extra!r} extra: in a clone of t2t, pip install ".[{extra}]"'


def _is_kept_on_cpu(backend: str) -> bool:
    return backend == "jax" and os.environ.get("JAX_PLATFORMS") == "cpu"


def _installed_cuda(backend: str) -> int | None:
    """The major version of the CUDA libraries that pip has installed for a back end."""
    if backend == "jax":
        return next((n for n in _FIRST_DRIVERS if _is_installed(f"jax_cuda{n}_plugin")), None)
    return 12 if _is_installed("tensorflow") and _has_package("nvidia-cudnn-cu12") else None


def _suits_driver(backend: str) -> bool:
    installed = _installed_cuda(backend)
    return installed is not None and installed <= _driver_cuda()


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1") if has_nvidia_gpu() else None
    except OSError:
        return None


def _driver_cuda() -> int:
    """The newest major version of CUDA that the driver supports, or 0. CUDA is not started."""
    version = ctypes.c_int()
    if driver := _driver():
        driver.cuDriverGetVersion(ctypes.pointer(version))
    return version.value // 1000


def _compute_capability() -> int:
    """The major version of the first visible GPU, or 0. This starts CUDA."""
    major = ctypes.c_int()
    if (driver := _driver()) and driver.cuInit(0) == 0:
        driver.cuDeviceGetAttribute(ctypes.pointer(major), _COMPUTE_CAPABILITY_MAJOR, 0)
    return major.value


def _is_installed(module: str) -> bool:
    return bool(sys.modules[module] if module in sys.modules else importlib.util.find_spec(module))


def _has_package(name: str) -> bool:
    return any(importlib.metadata.distributions(name=name))
