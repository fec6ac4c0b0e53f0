"""Writes a model's signatures as a SavedModel. `variables.py` reads its weights back.

Nothing here knows what a signature takes. Each kind of task supplies its own.
"""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from typing import Self

import tensorflow as tf

from t2t.errors import UserError
from t2t.io import files
from t2t.models import weights
from t2t.models.model import Model
from t2t.tensors import Features

DEFAULT_SIGNATURE = "serving_default"

_PYTHON_OPERATIONS = {"EagerPyFunc", "PyFunc", "PyFuncStateless"}


@dataclasses.dataclass(frozen=True)
class Signature:
    """A function of a tensor that requests know as `input`, and of any `further` ones by name."""

    function: Callable[..., Features]
    shape: tuple[int | None, ...] = (None,)
    dtype: tf.DType = tf.string
    further: Mapping[str, tf.TensorSpec] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Signatures:
    """The signatures of a model by name. `notes` tell which are missing, and why."""

    signatures: dict[str, Signature]
    notes: tuple[str, ...] = ()

    @classmethod
    def of_strings(
        cls, default: Callable[..., Features], **others: Callable[..., Features]
    ) -> Self:
        """Each function takes a vector of strings, which for the default are `tf.Example`s."""
        functions = {DEFAULT_SIGNATURE: default, **others}
        return cls({name: Signature(function) for name, function in functions.items()})


def write(model: Model, signatures: Mapping[str, Signature], folder: str) -> None:
    traced = {
        name: tf.function(one.function, autograph=False).get_concrete_function(
            tf.TensorSpec(one.shape, one.dtype, "input"), **one.further
        )
        for name, one in signatures.items()
    }
    for function in traced.values():
        _refuse_python(function.graph.as_graph_def(), model.name)
    # Keras's own tracking would tie the weights' names to the attributes of the code.
    root = tf.Module()
    root.weights = {name: one.value for name, one in weights.named_weights(model).items()}
    root.all_variables = [variable for one in traced.values() for variable in one.variables]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(root, folder, traced, options)
    except tf.errors.OpError as error:
        # Its message names an operation and a temporary file, and then the system's reason.
        reason = re.sub(r"\s*\[Op:.*", "", error.message, flags=re.DOTALL).rpartition("; ")[2]
        raise OSError(" ".join(reason.split())) from error
    for path in files.list_dir(folder) + files.list_dir(os.path.join(folder, "variables")):
        if not files.is_dir(path):
            files.make_durable(path)


def _refuse_python(graph: tf.compat.v1.GraphDef, model_name: str) -> None:
    nodes = [*graph.node, *(node for one in graph.library.function for node in one.node_def)]
    if any(node.op in _PYTHON_OPERATIONS for node in nodes):
        raise UserError(
            f"The model {model_name} calls Python from its graph (tf.py_function or "
            "tf.numpy_function), which a SavedModel cannot hold. Use TensorFlow's operations."
        )
