"""What notebooks use of `tf.contrib.eager`, and of the metrics that went with it."""

import collections
import contextlib
import contextvars
import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any, Self

import numpy as np

from t2t.compat import common_layers
from t2t.compat.tf1.namespace import tensorflow
from t2t.errors import UserError
from t2t.metrics.masked import SUMMED_METRICS

_tf = tensorflow(prefers_v1=False)

checkpoint_to_restore = contextvars.ContextVar[str | None]("checkpoint", default=None)


@contextlib.contextmanager
def restore_variables_on_create(save_path: str | None) -> Generator[None]:
    """A model that is called within the block takes this checkpoint's weights."""
    token = checkpoint_to_restore.set(save_path)
    try:
        yield
    finally:
        checkpoint_to_restore.reset(token)


class Iterator:
    """Iterates over a dataset."""

    def __init__(self, dataset: Any) -> None:
        self._elements = iter(dataset)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        element = next(self._elements)
        for tensor in _tf.nest.flatten(element):
            if isinstance(tensor, _tf.Tensor) and tensor.shape == [1]:
                tensor.numpy = np.asarray(tensor).view(_Label).copy
        return element

    next = get_next = __next__


class _Label(np.ndarray):
    """Notebooks print a label of shape [1] with `%d`, which NumPy 2.4 no longer allows."""

    def __int__(self) -> int:
        return int(self.item())


def implicit_value_and_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    """The result also returns the gradient of each variable that `function` used."""

    @functools.wraps(function)
    def with_gradients(*args: Any, **kwargs: Any) -> tuple[Any, list[tuple[Any, Any]]]:
        with _tf.GradientTape() as tape:
            value = function(*args, **kwargs)
        if not (variables := tape.watched_variables()):
            raise UserError("The function used no variable. It needs the back end tensorflow.")
        return value, list(zip(tape.gradient(value, variables), variables, strict=True))

    return with_gradients


def create_eager_metrics(
    metric_names: Sequence[str], weights_fn: Callable[..., Any] = common_layers.weights_all
) -> tuple[Callable[[Any, Any], None], Callable[[], dict[str, float]]]:
    """Returns a function that takes logits and their targets, and one that gives the means."""
    if unknown := [name for name in metric_names if name not in SUMMED_METRICS]:
        raise UserError(f"{unknown[0]} is not among the metrics {', '.join(SUMMED_METRICS)}.")
    sums = collections.defaultdict[str, np.ndarray](lambda: np.zeros(2))

    def add(predictions: Any, targets: Any) -> None:
        ids = np.reshape(targets, (len(targets), -1)).astype("int32")
        logits, weights = np.reshape(predictions, (*ids.shape, -1)), np.asarray(weights_fn(ids))
        for name in metric_names:
            sums[name] += np.array(SUMMED_METRICS[name](logits, ids, weights))

    return add, lambda: {name: float(total / count) for name, (total, count) in sums.items()}
