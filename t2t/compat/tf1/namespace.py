"""Stand-ins for the `tensorflow` module, and the `__import__` that hands them to old code."""

import builtins
import contextlib
import functools
import importlib
import logging
import pkgutil
from collections.abc import Mapping, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

from t2t.compat.missing import is_dunder, missing

logger = logging.getLogger(__name__)


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    PREDICT = INFER = "infer"


def keep_eager_execution(*args: Any, **kwargs: Any) -> None:
    """Replaces the switches between graph and eager mode, which act on the whole process."""
    logger.info("A switch of TensorFlow's mode is ignored: t2t always runs TensorFlow 2 eagerly.")


_FLAGS = "t2t.bin.global_flags"
_GFILE = "t2t.compat.tf1.gfile"
_RECORDS = "t2t.compat.tf1.python_io"
_EAGER = "t2t.compat.scripts.eager"
_LAYERS = "t2t.compat.tf1.layers"
_IGNORED = f"{__name__}:keep_eager_execution"
# What t2t supplies itself, by its path under `tf`.
_SUPPLIED = {
    "app.flags": _FLAGS,
    "app.run": f"{_FLAGS}:run",
    "contrib.eager.Iterator": f"{_EAGER}:Iterator",
    "contrib.eager.enable_eager_execution": _IGNORED,
    "contrib.eager.implicit_value_and_gradients": f"{_EAGER}:implicit_value_and_gradients",
    "contrib.eager.restore_variables_on_create": f"{_EAGER}:restore_variables_on_create",
    "contrib.learn.ModeKeys": f"{__name__}:ModeKeys",
    "contrib.slim.tfexample_decoder.Image": "t2t.compat.tf1.contrib:Image",
    "contrib.slim.tfexample_decoder.Tensor": "t2t.compat.tf1.contrib:Tensor",
    "contrib.training.HParams": "t2t.hparams:HParams",
    "disable_eager_execution": _IGNORED,
    "disable_v2_behavior": _IGNORED,
    "enable_eager_execution": _IGNORED,
    "estimator.ModeKeys": f"{__name__}:ModeKeys",
    "flags": _FLAGS,
    "get_variable": f"{_LAYERS}:get_variable",
    "gfile": _GFILE,
    "io.TFRecordWriter": f"{_RECORDS}:TFRecordWriter",
    "io.gfile": _GFILE,
    "io.tf_record_iterator": f"{_RECORDS}:tf_record_iterator",
    "layers.conv2d": f"{_LAYERS}:conv2d",
    "layers.dense": f"{_LAYERS}:dense",
    "layers.dropout": f"{_LAYERS}:dropout",
    "logging": "t2t.compat.tf1.logging",
    "python_io.TFRecordWriter": f"{_RECORDS}:TFRecordWriter",
    "python_io.tf_record_iterator": f"{_RECORDS}:tf_record_iterator",
    "train.latest_checkpoint": "t2t.compat.scripts.estimator:latest_checkpoint",
    "variable_scope": f"{_LAYERS}:variable_scope",
}
KERAS_ADVICE = "Models are built from Keras layers now."
# Names that are never looked up in TensorFlow, each with advice for the error that using it raises.
_GONE = {
    "contrib": "TensorFlow 2 removed tf.contrib.",
    "estimator": "TensorFlow 2.16 removed Estimator; trainer_lib.create_estimator makes one.",
    "get_variable_scope": KERAS_ADVICE,
    "layers": KERAS_ADVICE,
    "nn.rnn_cell": KERAS_ADVICE,
}


class Namespace(ModuleType):
    """`tf`, or a module under it. Each name is looked up when it is first used.

    A name that both APIs have comes from `tf.compat.v1` if `prefers_v1`, else from version 2.
    """

    def __init__(self, path: str, prefers_v1: bool) -> None:
        super().__init__(f"tensorflow.{path}".rstrip("."))
        self._path = path
        self._prefers_v1 = prefers_v1

    def __getattr__(self, name: str) -> Any:
        if is_dunder(name) and name != "__version__":
            raise AttributeError(name)
        value = self._find(f"{self._path}.{name}".lstrip("."))
        setattr(self, name, value)
        return value

    def _find(self, path: str) -> Any:
        if path == "compat.v1":
            return tensorflow(prefers_v1=True)
        if path in _SUPPLIED:
            return pkgutil.resolve_name(_SUPPLIED[path])
        if any(known.startswith(f"{path}.") for known in [*_SUPPLIED, *_GONE, "compat.v1"]):
            return Namespace(path, self._prefers_v1)
        if advice := _GONE.get(path) or _GONE.get(path.partition(".")[0]):
            return missing(f"tf.{path}", advice)
        real = importlib.import_module("tensorflow")
        if path.partition(".")[0] in ("keras", "compat"):
            return functools.reduce(getattr, path.split("."), real)
        found = []
        for api in (real.compat.v1, real) if self._prefers_v1 else (real, real.compat.v1):
            with contextlib.suppress(AttributeError):
                found.append(functools.reduce(getattr, path.split("."), api))
        if not found:
            raise AttributeError(f"Neither TensorFlow 2 nor its compat.v1 has tf.{path}.")
        if all(isinstance(value, ModuleType) for value in found) and len(found) == 2:
            return Namespace(path, self._prefers_v1)
        return found[0]


@functools.cache
def tensorflow(prefers_v1: bool) -> Namespace:
    return Namespace("", prefers_v1)


class _Gone(ModuleType):
    """A module of TensorFlow 1 that can no longer be imported."""

    def __getattr__(self, name: str) -> Any:
        if is_dunder(name):
            raise AttributeError(name)
        return missing(f"{self.__name__}.{name}", "TensorFlow 2 removed it.")


def import_for_old_code(
    prefers_v1: bool,
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> Any:
    """`__import__`, but `tensorflow` is the stand-in. Bind the first argument."""
    package, *parts = name.split(".")
    if level or package != "tensorflow":
        return builtins.__import__(name, globals, locals, fromlist, level)
    root = tensorflow(prefers_v1)
    if parts[:3] == ["contrib", "eager", "python"] and fromlist:
        return SimpleNamespace(tfe=root.contrib.eager) if parts[3:] == [] else root.contrib.eager
    if parts[:1] not in (["python"], ["core"]):
        return functools.reduce(getattr, parts, root) if fromlist else root
    # TensorFlow's internals are the real ones, as far as they still exist.
    try:
        module = builtins.__import__(name, globals, locals, fromlist, level)
    except ModuleNotFoundError:
        module = _Gone(name)
    if not fromlist:
        setattr(root, parts[0], importlib.import_module(f"tensorflow.{parts[0]}"))
        return root
    if "*" in fromlist:
        return module
    partial = _Gone(name)
    vars(partial).update({key: getattr(module, key) for key in fromlist if hasattr(module, key)})
    return partial
