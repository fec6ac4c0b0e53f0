"""TensorFlow as a back end."""

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from t2t.tensors import Features, Spec, Tensor

HAS_STATIC_SHAPES = False  # Whether `function` compiles anew for each shape, even without `xla`.
COUNTER_DTYPE = "int64"  # An int32 variable lives on the host, where XLA on a GPU cannot reach it.


@functools.cache
def accelerator() -> str | None:
    """Returns "gpu", "tpu" or None."""
    return "gpu" if tf.config.get_visible_devices("GPU") else None


def has_fast_bfloat16() -> bool:
    gpus = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return min((one.get("compute_capability", (0,)) for one in gpus), default=(0,)) >= (8,)


def use_exact_float32() -> None:
    """From here on, accelerators do not round the factors of float32 products to fewer bits."""
    tf.config.experimental.enable_tensor_float_32_execution(False)


def is_connection_error(error: Exception) -> bool:
    """Whether the error may mean that another machine of a cluster no longer answers."""
    kinds = (
        "Aborted",
        "Cancelled",
        "DeadlineExceeded",
        "FailedPrecondition",
        "Internal",
        "Unavailable",
    )
    return isinstance(error, tuple(getattr(tf.errors, f"{kind}Error") for kind in kinds))


def profiler(folder: str) -> contextlib.AbstractContextManager[Any]:
    """Records a profile for TensorBoard."""
    return tf.profiler.experimental.Profile(folder)


def new_variable(value: Tensor, name: str | None = None) -> Any:
    """Returns a variable that has `assign`, `assign_add` and `assign_sub`, and no gradient."""
    return tf.Variable(value, trainable=False, name=name)


def variable_of(weight: keras.Variable) -> Any:
    """Returns a layer's weight as the kind of variable that `new_variable` makes."""
    return weight.value


def read(variable: Any) -> Tensor:
    """Returns the value that any variable has now, which later assignments do not change."""
    return tf.identity(tf.convert_to_tensor(variable))


def function(
    compute: Callable[..., Any],
    layers: Iterable[keras.Layer] = (),
    specs: Sequence[Any] | None = None,
    *,
    xla: bool = False,
) -> Callable[..., Any]:
    """Compiles `compute`, which reads the current weights of `layers` and changes none.

    The result takes nests of arrays or tensors, and returns without waiting for the device. `specs`
    has a nest of `Spec`s per argument, which the arguments are converted to. Without it, any size
    may vary, but the first call fixes the nests, ranks and types.
    """
    graph: Any = None
    tracing = threading.Lock()

    def call(*arguments: Any) -> Any:
        nonlocal graph, specs
        with tracing:
            if graph is None:
                specs = tensor_specs(tuple(specs or tf.nest.map_structure(_any_size, arguments)))
                traced = tf.function(compute, autograph=False, jit_compile=xla)
                graph = traced.get_concrete_function(*specs)
        return graph(*tf.nest.map_structure(_as_tensor, arguments, specs))

    return call


def tensor_specs(specs: Any) -> Any:
    return tf.nest.map_structure(lambda spec: tf.TensorSpec(spec.shape, spec.dtype), specs)


def gradients(
    compute: Callable[[], tuple[Tensor, Any]],
    weights: Mapping[str, Any],
    others: Sequence[keras.Variable],
) -> tuple[Features, Any]:
    """`compute` returns a scalar and a nest. Returns the scalar's gradients, and that nest.

    `weights` come from `variable_of`. `others` are all other variables that `compute` uses.
    """
    with tf.GradientTape() as tape:
        loss, results = compute()
    found = tape.gradient(loss, dict(weights), unconnected_gradients="zero")
    return {name: tf.convert_to_tensor(one) for name, one in found.items()}, results


def vjp(compute: Callable[[Any], Tensor], inputs: Any, upstream: Tensor) -> tuple[Tensor, Any]:
    """Returns `compute(inputs)`, and the inputs' gradients if the result's is `upstream`."""
    inputs = tf.nest.map_structure(tf.identity, inputs)  # A tape watches its own graph only.
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        y = compute(inputs)
    found = tape.gradient(y, inputs, tf.cast(upstream, y.dtype), "zero")
    return y, tf.nest.map_structure(tf.convert_to_tensor, found)


def with_gradient(
    outputs: list[Tensor], inputs: Any, saved: Any, backward: Callable[..., Any]
) -> list[Tensor]:
    """Gives a custom gradient to `outputs`, which were computed with gradients stopped.

    `backward(saved, *upstream)` returns the gradients of the nest `inputs`. It may read no tensor
    but those of the nest `saved`.
    """
    bound: Callable[..., Any] = functools.partial(backward, saved)
    if tf.inside_function():
        # TensorFlow registers `gradient` for good, which would keep the graph and all its weights.
        graph = tf.compat.v1.get_default_graph()
        graph.t2t_gradients = [*getattr(graph, "t2t_gradients", []), bound]
        bound = weakref.proxy(bound)

    def gradient(*upstream: Tensor) -> list[Tensor]:
        return tf.nest.flatten(bound(*map(tf.convert_to_tensor, upstream)))

    @tf.custom_gradient
    def tie(*_: Tensor) -> Any:
        return [tf.identity(output) for output in outputs], gradient

    return tie(*tf.nest.flatten(inputs))


def run_isolated(compute: Callable[..., Any], after: Tensor, others: Any, like: Any) -> Any:
    """Runs `compute(after, others)` as one unit, no sooner than `after` is computed.

    Its results are shaped as `like`. A graph optimiser would merge a recomputation with the forward
    pass, or start it early, and so keep all activations.
    """
    # It cannot move work out of a condition whose outcome it cannot infer. XLA's own barrier has
    # no kernel outside XLA.
    probe = tf.reduce_sum(tf.cast(tf.reshape(after, [-1])[:1], tf.float32))
    always = ~(probe > probe + 1)  # For NaN too.
    return tf.cond(
        always, lambda: compute(after, others), lambda: tf.nest.map_structure(tf.zeros_like, like)
    )


def run_if(
    condition: Tensor, compute: Callable[[], Any], otherwise: Any, variables: Iterable[Any]
) -> Any:
    """Returns `compute()`, which may use and change `variables`, or else the nest `otherwise`."""
    return tf.cond(condition, compute, lambda: otherwise)


def while_loop(
    condition: Callable[..., Tensor], body: Callable[..., Any], state: tuple, specs: Any = None
) -> tuple:
    """Repeats `state = body(*state)`. Each tensor keeps its shape, unless `specs` opens it."""
    state = tf.nest.map_structure(tf.convert_to_tensor, state)
    shapes = tf.nest.map_structure(lambda one: tf.TensorShape(one.shape), specs or state)

    def step(*old: Any) -> Any:
        return tf.nest.map_structure(tf.ensure_shape, tuple(body(*old)), shapes)

    return tuple(tf.while_loop(condition, step, state, shapes, parallel_iterations=1))


def scan(
    body: Callable[[Tensor, Any], tuple[Any, Any]], state: Any, count: Tensor, specs: Any
) -> Any:
    """Repeats `state, outputs = body(index, state)`. Returns the outputs, stacked on a first axis.

    `specs` describes one step's outputs. With `HAS_STATIC_SHAPES`, `count` must be an integer.
    """

    def step(index: Tensor, old: Any, arrays: Any) -> Any:
        new, outputs = body(index, old)
        new = tf.nest.map_structure(lambda one, like: tf.ensure_shape(one, like.shape), new, old)
        return (
            index + 1,
            new,
            tf.nest.map_structure(lambda a, b: a.write(index, b), arrays, outputs),
        )

    arrays = tf.nest.map_structure(
        lambda spec: tf.TensorArray(spec.dtype, count, element_shape=spec.shape), specs
    )
    start = tf.constant(0), state, arrays
    *_, arrays = tf.while_loop(lambda index, *_: index < count, step, start)
    return tf.nest.map_structure(lambda array: array.stack(), arrays)


def unroll(step: Callable[[Any, Any], Any], state: Any, inputs: Any) -> Any:
    """Repeats `state = step(state, inputs[n])`, and returns all states, stacked on a first axis.

    Both are nests. Unlike `scan`, it has a gradient under XLA.
    """
    return tf.scan(step, inputs, state)


def ensure_shape(x: Tensor, shape: Sequence[int | None]) -> Tensor:
    """Tells a graph the sizes that it could not infer."""
    return tf.ensure_shape(x, shape)


def set_random_seed(seed: int) -> None:
    """Decides the initial weights of the layers that are made from here on."""
    keras.utils.set_random_seed(seed)


def random(kind: str, shape: Sequence[Tensor], seed: Tensor) -> Tensor:
    """Draws float32 `uniform`, `normal` or `truncated_normal` values. `seed` is two integers.

    The same seed gives the same values on one back end, and other values on the other.
    """
    return getattr(tf.random, f"stateless_{kind}")(shape, tf.cast(seed, tf.int32))


def random_rows(kind: str, shape: Sequence[int], seeds: Tensor) -> Tensor:
    """Returns [batch, *shape], with each row drawn from its own of the `seeds`, [batch, 2]."""
    return tf.map_fn(
        lambda seed: random(kind, shape, seed), seeds, fn_output_signature=tf.TensorSpec(shape)
    )


def matmul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    return tf.matmul(a, b, transpose_a, transpose_b)


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Returns `values[n][indices[n]]` for each row n."""
    return tf.gather(values, indices, batch_dims=1)


def write_slot(cache: Tensor, value: Tensor, index: Tensor) -> Tensor:
    """Returns a decoding cache, [rows, ..., slots, depth], with `value` in slot `index`."""
    return tf.where((tf.range(tf.shape(cache)[-2]) == index)[:, None], value, cache)


def reorder_caches(caches: list[Tensor], rows: Tensor, filled: Tensor) -> list[Tensor]:
    """Returns the given `rows` of decoding caches. Only their first `filled` slots need to move."""
    return [tf.gather(cache, rows) for cache in caches]


def batch_norm(
    x: Tensor, scale: Tensor, offset: Tensor, epsilon: float, statistics: Sequence[Tensor] = ()
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises images by a mean and a variance or, without `statistics`, by the batch's own.

    In that case it also returns them, with the variance unbiased.
    """
    # The fused kernel, since separate operations would pass over the image a dozen times.
    return tf.compat.v1.nn.fused_batch_norm(
        x, scale, offset, *statistics, epsilon=epsilon, is_training=not statistics
    )


def fused_attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor | None:
    """Attends in one kernel, over [batch, heads, length, depth]. Returns None where there is none.

    The queries are scaled already.
    """
    return None


def call_tensorflow(compute: Callable[..., Any], arguments: Sequence[Tensor], specs: Any) -> Any:
    """Calls a user's function of TensorFlow's operations, whose results `specs` describes."""
    return compute(*arguments)


def _any_size(value: Any) -> Spec:
    return Spec([None] * np.ndim(value), tf.convert_to_tensor(value).dtype.name)


def _as_tensor(value: Any, spec: tf.TensorSpec) -> Tensor:
    return tf.cast(value, spec.dtype) if tf.is_tensor(value) else tf.constant(value, spec.dtype)
