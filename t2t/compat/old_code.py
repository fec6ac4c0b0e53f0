"""Runs the modules of chosen folders with an `__import__` of their own.

Only those modules get the stand-in for `tensorflow`. `sys.modules`, `builtins` and TensorFlow
itself stay as they are.
"""

import builtins
import contextlib
import functools
import importlib.abc
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from absl import flags

from t2t.compat.tf1.namespace import import_for_old_code

_OLD_IMPORT = re.compile(rb"^\s*(from|import)\s+tensor2tensor\b", re.MULTILINE)
# A project folder often holds its virtual environment, or a clone of t2t.
_LIBRARIES = [
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    os.path.dirname(os.path.dirname(__file__)),
]

_folders: set[str] = set()


def add_folder(folder: str) -> None:
    """From now on, modules under `folder` are imported as old code."""
    _folders.add(os.path.abspath(folder))
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


def contains(path: str) -> bool:
    """Whether the nearest known folder above `path` holds old code, rather than libraries."""
    path = os.path.abspath(path)
    around = [f for f in (*_folders, *_LIBRARIES) if path.startswith(os.path.join(f, ""))]
    return max(around, key=len, default=None) in _folders


def builtins_for(source: bytes) -> dict[str, Any]:
    """A module that imports `tensor2tensor` gets TensorFlow 1's API where the two APIs differ."""
    return old_builtins(prefers_v1=bool(_OLD_IMPORT.search(source)))


def old_builtins(prefers_v1: bool) -> dict[str, Any]:
    return {**vars(builtins), "__import__": functools.partial(import_for_old_code, prefers_v1)}


def make_global_flags_readable() -> None:
    """Parses absl's global flags on first use, as TensorFlow 1 did."""
    if not flags.FLAGS.is_parsed():
        try:
            flags.FLAGS(sys.argv or [""], known_only=True)
        except flags.Error:  # The command line may be meant for another parser, such as pytest's.
            flags.FLAGS.mark_as_parsed()


@contextlib.contextmanager
def parsing_new_flags() -> Iterator[None]:
    """Reads the command line for the global flags that old code defines within the block."""
    make_global_flags_readable()
    before, new = set(flags.FLAGS), flags.FlagValues()
    yield
    for module, defined in flags.FLAGS.flags_by_module_dict().items():
        if contains(getattr(sys.modules.get(module), "__file__", None) or os.devnull):
            for flag in defined:
                if flag.name not in before and flag.using_default_value:
                    new[flag.name] = flag
    new(sys.argv or [""], known_only=True)


def restore_eager_execution() -> None:
    """Undoes a script's `tf.disable_v2_behavior()`, under which Keras 3 cannot run."""
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow and not tensorflow.executing_eagerly():
        tensorflow.compat.v1.enable_v2_behavior()
        # `tf.app.run` has already created TensorFlow's context in graph mode, in which traced
        # functions compare tensors by identity. No public API resets that.
        context = importlib.import_module("tensorflow.python.eager.context")
        context.context()._context_switches = context._ContextSwitchStack(True)  # In all threads.


class Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = builtins_for(self.get_data(self.path))
        super().exec_module(module)


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None and not any(contains(os.path.join(entry, name)) for entry in path):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and isinstance(spec.loader, SourceFileLoader) and contains(spec.loader.path)):
            return None
        spec.loader = Loader(name, spec.loader.path)
        return spec
