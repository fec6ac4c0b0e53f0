"""Which accelerators this machine has and which back end can use them, without importing one."""

import importlib.util
import os
import sys

_NVIDIA_DEVICES = ("/dev/nvidiactl", "/dev/dxg")  # The second is that of WSL.


def has_nvidia_gpu() -> bool:
    """Whether a driver is loaded, and CUDA_VISIBLE_DEVICES leaves it a GPU."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")
    return not is_hidden and any(map(os.path.exists, _NVIDIA_DEVICES))


def default_backend() -> str:
    """The installed back end that can use an accelerator, and else TensorFlow."""
    has_cuda = any(_is_installed(f"jax_cuda{version}_plugin") for version in (12, 13))
    if has_cuda and has_nvidia_gpu():
        return "jax"
    return "tensorflow" if _is_installed("tensorflow") or not _is_installed("jax") else "jax"


def _is_installed(module: str) -> bool:
    return bool(sys.modules[module] if module in sys.modules else importlib.util.find_spec(module))
