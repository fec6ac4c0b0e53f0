"""Trades time for memory: the backward pass computes a layer's activations again."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from t2t.layers import precision
from t2t.tensors import Tensor


class Branch(NamedTuple):
    """A function of a tensor and of a nest of shared arguments, with the layers that it calls.

    Only those arguments and layers get gradients. The function must pass `training` on itself.
    """

    function: Callable[[Tensor, Any], Tensor]
    layers: Sequence[keras.Layer]


class Gradients(NamedTuple):
    x: Tensor
    shared: list[Tensor]  # One for each of `float_leaves(shared)`.
    weights: list[Tensor]


def recomputed(branch: Branch, x: Tensor, shared: Any = None) -> Tensor:
    """Returns the branch's output, and keeps only `x` for the backward pass."""
    replay = Replay(branch, shared)
    inputs = Gradients(x, float_leaves(shared), replay.weights)

    def backward(upstream: Tensor) -> Gradients:
        return run_isolated(lambda: replay.backward(x, upstream)[1], like=inputs, after=upstream)

    (y,) = with_gradient([replay.forward(x)], inputs, backward)
    return y


class Replay:
    """One call of a branch, with its variables as they were, so that it can be repeated exactly.

    Seeds and batch norm's statistics are variables too. Only `forward` changes them.
    """

    def __init__(self, branch: Branch, shared: Any) -> None:
        for layer in branch.layers:
            if not layer.built:
                raise ValueError(f"Build the layer {layer.name} before it is recomputed.")
        self._function = branch.function
        self._shared = shared
        self._dtype = branch.layers[0].compute_dtype if branch.layers else "float32"
        variables = {id(one): one for layer in branch.layers for one in layer.variables}.values()
        self._trainable = [one for one in variables if one.trainable]
        self._state = [one for one in variables if not one.trainable]
        self.weights, self._state_values = _read(self._trainable), _read(self._state)

    def forward(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        """Runs the branch without gradients, so that no tape keeps its activations.

        The sum with `add_to` is isolated, or XLA would keep every term of a chain of sums.
        """
        inputs = tf.nest.map_structure(
            tf.stop_gradient, (x, float_leaves(self._shared), self.weights)
        )
        changed: list[int] = []

        def compute() -> tuple[Tensor, list[Tensor]]:
            y, scope = self._run(*inputs)
            values = [scope.get_current_value(variable) for variable in self._state]
            changed.extend(n for n, one in enumerate(values) if one is not self._state_values[n])
            return y if add_to is None else add_to + tf.cast(y, add_to.dtype), values

        like = add_to, self._state_values
        y, values = compute() if add_to is None else run_isolated(compute, like, after=inputs[0])
        for number in changed:
            self._state[number].assign(values[number])
        return y

    def backward(self, x: Tensor, upstream: Tensor) -> tuple[Tensor, Gradients]:
        """Returns the output once more, and the gradients."""
        inputs = Gradients(x, float_leaves(self._shared), self.weights)
        inputs = tf.nest.map_structure(tf.identity, inputs)  # A tape watches its own graph only.
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(inputs)
            y, _ = self._run(*inputs)
        gradients = tape.gradient(y, inputs, tf.cast(upstream, y.dtype), "zero")
        return y, tf.nest.map_structure(tf.convert_to_tensor, gradients)

    def _run(
        self, x: Tensor, shared_floats: list[Tensor], weights: list[Tensor]
    ) -> tuple[Tensor, keras.StatelessScope]:
        others = iter(shared_floats)
        shared = tf.nest.map_structure(lambda v: next(others) if _is_float(v) else v, self._shared)
        values = zip(self._trainable + self._state, weights + self._state_values, strict=True)
        with keras.StatelessScope(list(values), initialize_variables=False) as scope:
            return precision.with_weights_as(self._dtype, lambda: self._function(x, shared)), scope


def float_leaves(nest: Any) -> list[Tensor]:
    """Returns the tensors that can have a gradient."""
    return [leaf for leaf in tf.nest.flatten(nest) if _is_float(leaf)]


def with_gradient(outputs: list[Tensor], inputs: Any, backward: Callable[..., Any]) -> list[Tensor]:
    """Gives `outputs` a custom gradient. `backward` maps their gradients to those of `inputs`."""

    def gradient(*upstream: Tensor) -> list[Tensor]:
        return tf.nest.flatten(backward(*map(tf.convert_to_tensor, upstream)))

    @tf.custom_gradient
    def tie(*_: Tensor) -> Any:
        return [tf.identity(output) for output in outputs], gradient

    return tie(*tf.nest.flatten(inputs))


def run_isolated(compute: Callable[[], Any], like: Any, after: Tensor) -> Any:
    """Runs `compute` as one unit once `after` is computed. Its results are shaped as `like`.

    A graph optimiser would merge a recomputation with the forward pass, or start it early, and so
    keep all activations. It cannot move work out of a `tf.cond` whose outcome it cannot infer.
    XLA's own barrier has no kernel outside XLA, and does not order the work.
    """
    probe = tf.reduce_sum(tf.cast(tf.reshape(after, [-1])[:1], tf.float32))
    always = ~(probe > probe + 1)  # For NaN too.
    return tf.cond(always, compute, lambda: tf.nest.map_structure(tf.zeros_like, like))


def _read(variables: list[keras.Variable]) -> list[Tensor]:
    return precision.with_weights_as(
        "float32", lambda: [tf.identity(one.value) for one in variables]
    )


def _is_float(value: Any) -> bool:
    return tf.is_tensor(value) and value.dtype.is_floating
