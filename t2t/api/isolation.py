"""Starts each call from what a new process has, and gives the caller's state back after it."""

import contextlib
import gc
import logging
import random
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np

from t2t import runtime, settings
from t2t.bin.command import StderrHandler
from t2t.errors import T2TError

# gin, the environment and the random generators belong to the process, so calls take turns.
_turn = threading.RLock()


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    with _turn, contextlib.ExitStack() as stack:
        stack.callback(_free_memory)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        stack.callback(_set_tensorflow_settings, _tensorflow_settings())
        stack.callback(_set_jax_precision, _jax_precision())
        stack.callback(_swap_keras_state, _swap_keras_state({}))
        stack.enter_context(runtime.own_environment())
        stack.enter_context(settings.own_gin_config())
        stack.enter_context(_showing_progress())
        try:
            yield
        except T2TError as error:
            # A notebook keeps the last error, whose frames would keep the model.
            traceback.clear_frames(error.__traceback__)
            raise


@contextlib.contextmanager
def _showing_progress() -> Iterator[None]:
    """Logs as a command does, except where the program has chosen a level or a handler."""
    logger, handler = logging.getLogger("t2t"), StderrHandler()
    with contextlib.ExitStack() as stack:
        if logger.level == logging.NOTSET:
            logger.setLevel(logging.INFO)
            stack.callback(logger.setLevel, logging.NOTSET)
        if not logger.hasHandlers():
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
            stack.callback(setattr, logger, "propagate", logger.propagate)
            logger.propagate = False
        if not logging.root.handlers and logging.lastResort:  # Or absl would add one for good.
            logging.root.addHandler(logging.lastResort)
            stack.callback(logging.root.removeHandler, logging.lastResort)
        yield


def _swap_keras_state(new: dict[str, Any]) -> dict[str, Any]:
    """Its dtype policy, seed and name counters. `clear_session` could not give them back."""
    if not (module := sys.modules.get("keras.src.backend.common.global_state")):
        return {}
    state = vars(module.GLOBAL_STATE_TRACKER)
    old = dict(state)
    state.clear()
    state.update(new)
    return old


def _tensorflow_settings() -> tuple[int | None, bool, bool]:
    if not (tf := sys.modules.get("tensorflow")):
        return None, True, False
    return (
        sys.modules[runtime.TENSORFLOW_CONTEXT].global_seed(),
        tf.config.experimental.tensor_float_32_execution_enabled(),
        bool(tf.debugging.get_log_device_placement()),
    )


def _set_tensorflow_settings(wanted: tuple[int | None, bool, bool]) -> None:
    if not (tf := sys.modules.get("tensorflow")):
        return
    setters = (
        tf.random.set_seed,
        tf.config.experimental.enable_tensor_float_32_execution,
        tf.debugging.set_log_device_placement,
    )
    for setter, value, present in zip(setters, wanted, _tensorflow_settings(), strict=True):
        if value != present:
            setter(value)


def _jax_precision() -> str | None:
    jax = sys.modules.get("jax")
    return jax.config.jax_default_matmul_precision if jax else None


def _set_jax_precision(value: str | None) -> None:
    if value != _jax_precision():
        sys.modules["jax"].config.update("jax_default_matmul_precision", value)


def _free_memory() -> None:
    gc.collect()  # A model is full of cycles, and holds the accelerator's memory until then.
    runtime.return_freed_memory()
