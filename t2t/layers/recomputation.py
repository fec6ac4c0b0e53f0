"""Trades time for memory: the backward pass computes a layer's activations again."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from t2t import backend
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
    shared: list[Tensor]  # One for each of `Values.floats`.
    weights: list[Tensor]


class Values(NamedTuple):
    """All tensors that a call of a branch reads, apart from its input."""

    floats: list[Tensor]  # Those of the shared arguments that can have a gradient.
    others: list[Tensor]
    weights: list[Tensor]
    state: list[Tensor]  # Seeds and batch norm's statistics.


def recomputed(branch: Branch, x: Tensor, shared: Any = None) -> Tensor:
    """Returns the branch's output, and keeps only `x` for the backward pass."""
    replay = Replay(branch, shared)

    def backward(saved: tuple[Values, Tensor], upstream: Tensor) -> Gradients:
        like = Gradients(saved[1], saved[0].floats, saved[0].weights)
        return backend.run_isolated(
            lambda upstream, saved: replay.backward(saved[0], saved[1], upstream)[1],
            upstream,
            saved,
            like,
        )

    inputs = Gradients(x, replay.values.floats, replay.values.weights)
    return backend.with_gradient([replay.forward(x)], inputs, (replay.values, x), backward)[0]


class Replay:
    """One call of a branch, with its variables as they were, so that it can be repeated exactly.

    Only `forward` changes the variables.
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
        tensors = [leaf for leaf in keras.tree.flatten(shared) if ops.is_tensor(leaf)]
        self.values = Values(
            [one for one in tensors if _is_float(one)],
            [one for one in tensors if not _is_float(one)],
            _read(self._trainable),
            _read(self._state),
        )

    def forward(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        """Runs the branch without gradients, so that nothing keeps its activations.

        The sum with `add_to` is isolated, or XLA would keep every term of a chain of sums.
        """
        x, values = keras.tree.map_structure(ops.stop_gradient, (x, self.values))
        changed: list[int] = []

        def compute(x: Tensor, add_to: Tensor | None) -> tuple[Tensor, list[Tensor]]:
            y, scope = self._run(values, x)
            state = [scope.get_current_value(variable) for variable in self._state]
            changed.extend(n for n, one in enumerate(state) if one is not values.state[n])
            return y if add_to is None else add_to + ops.cast(y, add_to.dtype), state

        if add_to is None:
            y, state = compute(x, None)
        else:
            y, state = backend.run_isolated(compute, x, add_to, like=(add_to, values.state))
        for number in changed:
            self._state[number].assign(state[number])
        return y

    def backward(self, values: Values, x: Tensor, upstream: Tensor) -> tuple[Tensor, Gradients]:
        """Returns the output once more, and the gradients. `values` stands for `self.values`."""

        def compute(inputs: Gradients) -> Tensor:
            own = values._replace(floats=inputs.shared, weights=inputs.weights)
            return self._run(own, inputs.x)[0]

        return backend.vjp(compute, Gradients(x, values.floats, values.weights), upstream)

    def _run(self, values: Values, x: Tensor) -> tuple[Tensor, keras.StatelessScope]:
        floats, others = iter(values.floats), iter(values.others)

        def replace(leaf: Any) -> Any:
            return next(floats if _is_float(leaf) else others) if ops.is_tensor(leaf) else leaf

        shared = keras.tree.map_structure(replace, self._shared)
        pairs = zip(self._trainable + self._state, values.weights + values.state, strict=True)
        with keras.StatelessScope(list(pairs), initialize_variables=False) as scope:
            return precision.with_weights_as(self._dtype, lambda: self._function(x, shared)), scope


def _read(variables: list[keras.Variable]) -> list[Tensor]:
    return precision.with_weights_as("float32", lambda: list(map(backend.read, variables)))


def _is_float(tensor: Tensor) -> bool:
    return keras.backend.is_float_dtype(tensor.dtype)
