"""The decoding loop, which steps a model, keeps its cache and retires finished sentences."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from t2t.tensors import Features, Tensor

# Reordering beams copies the cache, so it grows a little at a time instead of starting at the
# length limit, which few sentences come near.
_SLOTS_PER_GROWTH = 4


class Start(NamedTuple):
    """A model's decoding state before its first step."""

    ids: Tensor  # [batch]: what the first step reads.
    index: Tensor  # A scalar: how many slots of the cache a prefix has filled.
    memory: Any  # A nest of [batch, ...] that stays constant and that beams share.
    cache: Any  # A nest of [batch, ..., slots, depth].


# (ids [rows], index, memory, cache) -> (logits [rows, vocabulary], cache). The beams of a
# sentence are neighbouring rows.
Step = Callable[[Tensor, Tensor, Any, Any], tuple[Tensor, Any]]


class Choice(NamedTuple):
    state: Features  # The state of the search, each tensor [sentences, ...].
    ids: Tensor  # [sentences, width]: the next input of each beam.
    parents: Tensor | None  # [sentences, width]: the beam that each one continues.
    done: Tensor  # [sentences]


class Chooser(Protocol):
    def __call__(self, state: Features, logits: Tensor, step: Tensor) -> Choice: ...


class Hypotheses(NamedTuple):
    """The best first."""

    ids: Tensor  # [batch, hypotheses, steps], padded with zeros.
    lengths: Tensor  # [batch, hypotheses], counting any EOS.
    scores: Tensor  # [batch, hypotheses]


class _Active(NamedTuple):
    """The sentences that are still being decoded."""

    indices: Tensor  # The index of each in the batch.
    ids: Tensor
    memory: Any
    state: Features


def decode(
    step_fn: Step,
    start: Start,
    choose: Chooser,
    state: Features,
    width: int,
    max_steps: Tensor,
    fixed_shapes: bool = False,
) -> Features:
    """Runs until each sentence is done, and returns the states as they were at that moment.

    With `fixed_shapes`, which XLA needs, the cache has its full size from the start and
    finished sentences stay in the batch.
    """
    nest = tf.nest
    batch = tf.shape(start.ids)[0]
    active = _Active(tf.range(batch), tf.repeat(start.ids[:, None], width, 1), start.memory, state)
    cache = nest.map_structure(lambda x: tf.repeat(x, width, axis=0), start.cache)
    if fixed_shapes:
        cache = _grow(cache, max_steps)

    def advance(
        step: Tensor, active: _Active, cache: Any, results: Features, closed: Tensor
    ) -> Any:
        if not fixed_shapes:
            is_full = step % _SLOTS_PER_GROWTH == 0
            cache = tf.cond(is_full, lambda: _grow(cache, _SLOTS_PER_GROWTH), lambda: cache)
        logits, cache = step_fn(
            tf.reshape(active.ids, [-1]), start.index + step, active.memory, cache
        )
        choice = choose(active.state, logits, step)
        active = active._replace(ids=choice.ids, state=choice.state)
        rows = width * tf.range(tf.shape(active.ids)[0])[:, None]
        if choice.parents is not None:
            rows += choice.parents

        if fixed_shapes:
            results = nest.map_structure(
                lambda *pair: _select(closed, *pair), results, active.state
            )
            closed |= choice.done
        else:
            active, rows, results = tf.cond(
                tf.reduce_any(choice.done),
                lambda: _retire(active, rows, results, choice.done),
                lambda: (active, rows, results),
            )
            closed = tf.zeros_like(active.indices, tf.bool)
        return step + 1, active, _gather(cache, tf.reshape(rows, [-1])), results, closed

    variables = (tf.constant(0), active, cache, state, tf.zeros([batch], tf.bool))
    invariants = nest.map_structure(lambda x: x.shape, variables)
    if not fixed_shapes:
        active_shapes = nest.map_structure(lambda x: tf.TensorShape([None, *x.shape[1:]]), active)
        cache_shapes = nest.map_structure(
            lambda x: tf.TensorShape([None, *x.shape[1:-2], None, x.shape[-1]]), cache
        )
        invariants = (
            invariants[0],
            active_shapes,
            cache_shapes,
            invariants[3],
            tf.TensorShape([None]),
        )
    return tf.while_loop(
        lambda *variables: ~tf.reduce_all(variables[-1]),
        advance,
        variables,
        shape_invariants=invariants,
        parallel_iterations=1,
    )[3]


def first_logits(step_fn: Step, start: Start) -> Tensor:
    return step_fn(start.ids, start.index + tf.constant(0), start.memory, _grow(start.cache, 1))[0]


def _retire(
    active: _Active, rows: Tensor, results: Features, done: Tensor
) -> tuple[_Active, Tensor, Features]:
    indices = active.indices[done][:, None]
    results = {
        name: tf.tensor_scatter_nd_update(results[name], indices, active.state[name][done])
        for name in results
    }
    active, rows = _gather((active, rows), tf.where(~done)[:, 0])
    return active, rows, results


def _gather(tensors: Any, indices: Tensor) -> Any:
    return tf.nest.map_structure(lambda x: tf.gather(x, indices), tensors)


def _grow(cache: Any, slots: Tensor) -> Any:
    def grow(x: Tensor) -> Tensor:
        padded = tf.pad(x, [[0, 0]] * (x.shape.rank - 2) + [[0, slots], [0, 0]])
        return tf.ensure_shape(padded, [*x.shape[:-2], None, x.shape[-1]])

    return tf.nest.map_structure(grow, cache)


def _select(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    return tf.where(tf.reshape(condition, [-1] + [1] * (chosen.shape.rank - 1)), chosen, other)
