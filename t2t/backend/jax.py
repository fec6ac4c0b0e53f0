"""JAX as a back end. `tensorflow.py` describes each function."""

import contextlib
import contextvars
import functools
import itertools
import math
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from random import seed as seed_python
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from t2t import runtime
from t2t.errors import UserError
from t2t.io import files
from t2t.tensors import Features, Tensor

HAS_STATIC_SHAPES = True
COUNTER_DTYPE = "int32"

_COMPILATION_CACHE_BYTES = 2**31
_SLOTS_PER_BLOCK = 8
# A fused kernel recomputes a row's softmax from its log-partition, which -1e9 would round away.
_FUSED_MASKED_LOGIT = -1e4
_MIN_FUSED_QUERIES = 16  # For the few beams of a decoding step, plain products take half the time.
_may_fuse = contextvars.ContextVar("may_fuse", default=True)

if jax.config.values["jax_compilation_cache_dir"] is None:
    jax.config.update("jax_compilation_cache_dir", files.cache_dir("jax"))
    jax.config.update("jax_compilation_cache_max_size", _COMPILATION_CACHE_BYTES)
    # Building a model compiles many small programs, which add up to seconds.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def accelerator() -> str | None:
    return None if jax.default_backend() == "cpu" else jax.default_backend()


def has_fast_bfloat16() -> bool:
    return accelerator() == "tpu" or _is_ampere_or_later()


def use_exact_float32() -> None:
    jax.config.update("jax_default_matmul_precision", "highest")


def is_connection_error(error: Exception) -> bool:
    is_of_xla = isinstance(error, jax.errors.JaxRuntimeError | ValueError)
    return is_of_xla and bool(
        re.search(r"\b(Gloo|NCCL|UNAVAILABLE|DEADLINE_EXCEEDED)\b", str(error))
    )


def profiler(folder: str) -> contextlib.AbstractContextManager[Any]:
    return jax.profiler.trace(folder)


def new_variable(value: Tensor, name: str | None = None) -> Any:
    value = jnp.array(value)  # A copy, since a step cannot donate one buffer twice.
    return keras.Variable(value, dtype=value.dtype.name, trainable=False, autocast=False)


def variable_of(weight: keras.Variable) -> Any:
    return weight


def read(variable: Any) -> Tensor:
    return _plain(variable)


def stateless(
    compute: Callable[..., Any], variables: Sequence[keras.Variable]
) -> Callable[..., tuple[Any, list[Tensor]]]:
    """Returns `compute` as a pure function from (values, *arguments) to (result, new values)."""

    def pure(values: Sequence[Tensor], *arguments: Any) -> tuple[Any, list[Tensor]]:
        mapping = list(zip(variables, values, strict=True))
        with keras.StatelessScope(mapping, initialize_variables=False) as scope, _refusing_tf():
            result = _plain(compute(*arguments))
        return result, [scope.get_current_value(one) for one in variables]

    return pure


def assign_all(variables: Sequence[keras.Variable], values: Sequence[Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def function(
    compute: Callable[..., Any],
    layers: Iterable[keras.Layer] = (),
    specs: Sequence[Any] | None = None,
    *,
    xla: bool = False,
) -> Callable[..., Any]:
    variables = list({id(one): one for layer in layers for one in layer.variables}.values())
    pure = stateless(compute, variables)
    compiled = jax.jit(lambda *arguments: pure(*arguments)[0])

    def call(*arguments: Any) -> Any:
        if specs:
            arguments = keras.tree.map_structure(_as_array, arguments, tuple(specs))
        return compiled([one.value for one in variables], *arguments)

    return call


def gradients(
    compute: Callable[[], tuple[Tensor, Any]],
    weights: Mapping[str, Any],
    others: Sequence[keras.Variable],
) -> tuple[Features, Any]:
    pure = stateless(compute, [*weights.values(), *others])

    def loss(values: list[Tensor], other_values: list[Tensor]) -> tuple[Tensor, Any]:
        (scalar, results), new_values = pure([*values, *other_values])
        return scalar, (results, new_values[len(values) :])

    values = [one.value for one in weights.values()], [one.value for one in others]
    found, (results, other_values) = jax.grad(loss, has_aux=True)(*values)
    assign_all(others, other_values)
    return dict(zip(weights, found, strict=True)), results


def vjp(compute: Callable[[Any], Tensor], inputs: Any, upstream: Tensor) -> tuple[Tensor, Any]:
    y, backward = jax.vjp(compute, inputs)
    return y, backward(upstream.astype(y.dtype))[0]


def with_gradient(
    outputs: list[Tensor], inputs: Any, saved: Any, backward: Callable[..., Any]
) -> list[Tensor]:
    tie = jax.custom_vjp(lambda outputs, inputs, saved: outputs)
    tie.defvjp(
        lambda outputs, inputs, saved: (outputs, saved),
        lambda saved, upstream: (None, jax.tree.leaves(backward(saved, *upstream)), None),
    )
    return tie(outputs, jax.tree.leaves(inputs), jax.lax.stop_gradient(saved))


def run_isolated(compute: Callable[..., Any], after: Tensor, others: Any, like: Any) -> Any:
    if accelerator():
        barrier = jax.lax.optimization_barrier
        return barrier(compute(*barrier((after, others))))
    # For a CPU, XLA drops its barriers before it orders the work.
    probe = after.ravel()[:1].sum(dtype="float32")
    return jax.lax.cond(
        probe > probe + 1,
        lambda: jax.tree.map(jnp.zeros_like, like),
        lambda: compute(after, others),
    )


def run_if(
    condition: Tensor, compute: Callable[[], Any], otherwise: Any, variables: Iterable[Any]
) -> Any:
    variables = list(variables)
    values, pure = [one.value for one in variables], stateless(compute, variables)
    result, values = jax.lax.cond(condition, pure, lambda values: (otherwise, values), values)
    assign_all(variables, values)
    return result


def while_loop(
    condition: Callable[..., Tensor], body: Callable[..., Any], state: tuple, specs: Any = None
) -> tuple:
    return jax.lax.while_loop(lambda old: condition(*old), lambda old: tuple(body(*old)), state)


def scan(
    body: Callable[[Tensor, Any], tuple[Any, Any]], state: Any, count: Tensor, specs: Any
) -> Any:
    return jax.lax.scan(lambda old, index: body(index, old), state, jnp.arange(count))[1]


def unroll(step: Callable[[Any, Any], Any], state: Any, inputs: Any) -> Any:
    return jax.lax.scan(lambda old, x: (step(old, x),) * 2, state, inputs)[1]


def ensure_shape(x: Tensor, shape: Sequence[int | None]) -> Tensor:
    return x


def set_random_seed(seed: int) -> None:
    # Keras's own function would import TensorFlow. Its layers take their seeds from Python.
    seed_python(seed)
    np.random.seed(seed)


def random(kind: str, shape: Sequence[Tensor], seed: Tensor) -> Tensor:
    key = jax.random.wrap_key_data(jnp.asarray(seed).astype("uint32"), impl="threefry2x32")
    bounds = (-2, 2) if kind == "truncated_normal" else ()
    return getattr(jax.random, kind)(key, *bounds, shape=tuple(shape))


def random_rows(kind: str, shape: Sequence[int], seeds: Tensor) -> Tensor:
    return jax.vmap(functools.partial(random, kind, shape))(seeds)


def matmul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    left, right = "ki" if transpose_a else "ik", "jk" if transpose_b else "kj"
    return jnp.einsum(f"...{left},...{right}->...ij", *_plain((a, b)))


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    return jax.vmap(lambda row, own: jnp.take(row, own, axis=0, mode="clip"))(values, indices)


def write_slot(cache: Tensor, value: Tensor, index: Tensor) -> Tensor:
    return jax.lax.dynamic_update_slice_in_dim(cache, value, index, cache.ndim - 2)


def reorder_caches(caches: list[Tensor], rows: Tensor, filled: Tensor) -> list[Tensor]:
    # In place, a block of slots at a time. One gather would copy the empty slots too, and twice.
    sizes = {cache.shape[-2] for cache in caches}
    block = math.gcd(_SLOTS_PER_BLOCK, *sizes)

    def move(number: Tensor, cache: Tensor) -> Tensor:
        part = jax.lax.dynamic_slice_in_dim(cache, number * block, block, cache.ndim - 2)
        return write_slot(cache, jnp.take(part, rows, axis=0, mode="clip"), number * block)

    if len(sizes) != 1 or block == 1:
        return [jnp.take(cache, rows, axis=0, mode="clip") for cache in caches]
    blocks = -(-jnp.minimum(filled, *sizes) // block)
    return jax.lax.fori_loop(0, blocks, lambda n, old: [move(n, one) for one in old], caches)


def batch_norm(
    x: Tensor, scale: Tensor, offset: Tensor, epsilon: float, statistics: Sequence[Tensor] = ()
) -> tuple[Tensor, Tensor, Tensor]:
    mean, variance = statistics or (x.mean((0, 1, 2)), x.var((0, 1, 2)))
    count = x.size // x.shape[-1]
    y = (x - mean) * (scale * jax.lax.rsqrt(variance + epsilon)) + offset
    return y, mean, variance * (count / max(count - 1, 1))


def fused_attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor | None:
    (_, _, length, depth), slots = queries.shape, keys.shape[2]
    suits_cudnn = (
        queries.dtype == jnp.bfloat16
        and depth == values.shape[3] <= 128
        and depth % 8 == 0
        and bias.shape[1] == 1  # A bias for each head is learned, and cuDNN may drop its gradient.
        and length % 2 == slots % 2 == 0
        and length >= _MIN_FUSED_QUERIES
    )
    if not (suits_cudnn and _may_fuse.get() and _is_ampere_or_later()):
        return None
    bias = jnp.maximum(bias, _FUSED_MASKED_LOGIT).astype(queries.dtype)
    bias = jnp.broadcast_to(bias, jnp.broadcast_shapes(bias.shape, (1, 1, length, slots)))
    q, k, v = (one.swapaxes(1, 2) for one in (queries, keys, values))
    context = jax.nn.dot_product_attention(q, k, v, bias, scale=1.0, implementation="cudnn")
    return context.swapaxes(1, 2)


@contextlib.contextmanager
def without_fused_attention() -> Iterator[None]:
    """For `jax.vmap`, under which cuDNN's attention cannot share a bias among the heads."""
    token = _may_fuse.set(False)
    try:
        yield
    finally:
        _may_fuse.reset(token)


def call_tensorflow(compute: Callable[..., Any], arguments: Sequence[Tensor], specs: Any) -> Any:
    runtime.import_tensorflow()
    import tensorflow as tf

    graph = tf.function(compute, autograph=False, reduce_retracing=True)

    def on_host(*arrays: Any) -> Any:
        return jax.tree.map(np.asarray, graph(*map(np.asarray, arrays)))

    shapes = jax.tree.map(lambda spec: jax.ShapeDtypeStruct(spec.shape, spec.dtype), specs)
    return jax.pure_callback(on_host, shapes, *arguments)


def _is_ampere_or_later() -> bool:
    capability = getattr(jax.local_devices()[0], "compute_capability", "")  # Such as "9.0".
    major = capability.partition(".")[0]
    return major.isdecimal() and int(major) >= 8


@contextlib.contextmanager
def _refusing_tf() -> Iterator[None]:
    """Explains the failure of a user's code that hands JAX's tensors to TensorFlow."""
    try:
        yield
    except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        for (caller, line), (called, _) in itertools.pairwise(frames):
            is_tf = called.f_globals.get("__name__", "").startswith("tensorflow.")
            if is_tf and not isinstance(error, UserError):
                raise UserError(
                    f"{caller.f_code.co_filename}, line {line}, calls TensorFlow, which cannot "
                    "compute with JAX's tensors. Use keras.ops there, or --backend=tensorflow."
                ) from error
        raise


def _plain(nest: Any) -> Any:
    """Reads the variables in a nest, which JAX does not take for arrays."""
    return jax.tree.map(lambda one: one.value if isinstance(one, keras.Variable) else one, nest)


def _as_array(value: Any, spec: Any) -> Tensor:
    return (value if isinstance(value, jax.Array) else np.asarray(value)).astype(spec.dtype)
