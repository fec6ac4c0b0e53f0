"""The memory of one training step, as the kernel counts it. This needs Linux with glibc."""

import ctypes
import os
import re
from pathlib import Path
from typing import Any

import timing

_M_MMAP_THRESHOLD = -3  # From glibc's malloc.h.


def step(
    model: str, hparams: dict[str, Any], rows: int, length: int, use_xla: bool
) -> dict[str, Any]:
    # Each tensor comes from the kernel and goes back to it, so that resident memory follows them.
    os.environ.update(TF_ONEDNN_USE_SYSTEM_ALLOCATOR="1", TF_CPP_MIN_LOG_LEVEL="3")
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 16 * 1024)
    import tensorflow as tf

    from t2t import registry
    from t2t.data_generators.modality_type import ModalityType
    from t2t.data_generators.task import Task
    from t2t.training.optimizers import build_optimizer
    from t2t.training.train_step import TrainStep

    size = 64  # A small vocabulary, since the logits take the same memory at any depth.
    batch = tf.nest.map_structure(tf.constant, timing.random_batch(rows, length, size))
    task = Task(dict.fromkeys(batch, ModalityType.SYMBOL), dict.fromkeys(batch, size))
    network = registry.model(model)(registry.hparams("transformer_tiny").replace(**hparams), task)
    spec = {name: tf.TensorSpec.from_tensor(ids) for name, ids in batch.items()}
    train_step = TrainStep(network, build_optimizer(network.hparams), spec, use_xla=use_xla)
    train_step([batch], 0, 1e-4)  # Compiles.

    libc.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak afresh.
    before = _resident_mb("VmRSS")
    seconds, _ = timing.timed(train_step, [batch], 1, 1e-4)
    return {
        "seconds": seconds,
        "step_mb": _resident_mb("VmHWM") - before,
        "weights_mb": sum(one.numpy().nbytes for one in network.trainable_weights) / 1e6,
    }


def _resident_mb(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


if __name__ == "__main__":
    timing.main(step)
