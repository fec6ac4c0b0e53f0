"""Runs a SavedModel of TensorFlow 1 or 2 in a session, as TF Serving does."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import types_pb2

from t2t.errors import UserError
from t2t.io import files
from t2t.serving.protocol import RequestError
from t2t.serving.server.backend import Signature, Tensors, TensorSpec

_PREDICT = "tensorflow/serving/predict"
_INLINE = -1  # Runs in the caller's thread. A pool only slows a step's many small operations down.


class SavedModelBackend:
    def __init__(self, folder: str, workers: int, gpu_fraction: float) -> None:
        self.workers = 1 if tf.config.list_physical_devices("GPU") else workers
        # A SavedModel cannot say that it needs whole float32 products, as Glow's inverse does.
        tf.config.experimental.enable_tensor_float_32_execution(False)
        config = tf.compat.v1.ConfigProto(
            inter_op_parallelism_threads=_INLINE,
            intra_op_parallelism_threads=int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0),
            allow_soft_placement=True,
        )
        config.gpu_options.per_process_gpu_memory_fraction = gpu_fraction
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        tf.get_logger().setLevel("ERROR")  # It warns that this loader is deprecated.
        try:
            with self._session.graph.as_default(), files.without_wildcards(folder) as plain:
                graph = tf.compat.v1.saved_model.load(self._session, ["serve"], plain)
        except Exception as error:  # A damaged file can raise any kind of error.
            self.close()
            raise UserError(f"TensorFlow cannot load {folder}: {_reason(error)}") from error
        self.signatures = {
            name: Signature(_specs(one.inputs), _specs(one.outputs))
            for name, one in graph.signature_def.items()
            if one.method_name == _PREDICT and one.inputs
        }

    def run(self, signature: str, inputs: Tensors) -> Tensors:
        specs = self.signatures[signature]
        feeds = {spec.name: inputs[key] for key, spec in specs.inputs.items()}
        fetches = {key: spec.name for key, spec in specs.outputs.items()}
        try:
            outputs = self._session.run(fetches, feeds)
        except (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError) as error:
            raise RequestError(_reason(error)) from None
        return {key: np.asarray(values) for key, values in outputs.items()}

    def close(self) -> None:
        self._session.close()


def _specs(tensors: Mapping[str, Any]) -> dict[str, TensorSpec]:
    return {
        key: TensorSpec(
            types_pb2.DataType.Name(one.dtype),
            None if one.tensor_shape.unknown_rank else tuple(d.size for d in one.tensor_shape.dim),
            one.name,
        )
        for key, one in sorted(tensors.items())
    }


def _reason(error: BaseException) -> str:
    """TensorFlow's message, without the nodes and the stack that it wraps around it."""
    while isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    message = getattr(error, "message", None) or str(error)
    message = re.sub(r"\[\[\{\{.*|\{\{.*?\}\}", "", message, flags=re.DOTALL)
    return " ".join(message.split())[:500]
