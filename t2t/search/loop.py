"""The decoding loop, which steps a model, keeps its cache and retires finished sentences."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from keras import ops, tree

from t2t import backend
from t2t.tensors import Features, Spec, Tensor

# Reordering beams copies the cache, so it grows a little at a time instead of starting at the
# length limit, which few sentences come near.
_SLOTS_PER_GROWTH = 4


class Start(NamedTuple):
    """A model's decoding state before its first step."""

    ids: Tensor  # [batch]: what the first step reads.
    index: Tensor  # A scalar: how many slots of the cache a prefix has filled.
    memory: Any  # A nest of [batch, ...] that stays constant and that beams share.
    cache: Any  # A nest of [batch, ..., slots, depth], to which search adds slots of zeros.
    # False for a cache of any tensors [batch, ...] that keep their size, as an LSTM's state does.
    # A cache with both kinds has a nest of booleans here.
    has_slots: Any = True

    def slotted(self) -> Any:
        """Returns `has_slots` for each tensor of the cache."""
        if tree.is_nested(self.has_slots):
            return self.has_slots
        return tree.map_structure(lambda _: self.has_slots, self.cache)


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
    lengths: Tensor  # [batch, hypotheses], counting any EOS. 0 where `max_steps` were too few.
    scores: Tensor  # [batch, hypotheses]


def steps_of(limits: Tensor, max_steps: int | None) -> Tensor:
    """Returns how many ids a hypothesis has room for."""
    if max_steps is None and backend.HAS_STATIC_SHAPES:
        raise ValueError(f"On {backend.NAME}, a search needs max_steps, which fixes its shapes.")
    return ops.max(limits) if max_steps is None else max_steps


def with_token(ids: Tensor, tokens: Tensor, step: Tensor) -> Tensor:
    """Writes `tokens` into the column `step` of `ids`, [..., steps]."""
    return ids + tokens[..., None] * ops.cast(ops.arange(ops.shape(ids)[-1]) == step, "int32")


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
    max_steps: int | None = None,
) -> Features:
    """Runs until each sentence is done, and returns the states as they were at that moment.

    `max_steps` fixes every shape, which XLA needs. A sentence that is not done after that many
    steps returns its first state.
    """
    cache = tree.map_structure(lambda x: ops.repeat(x, width, axis=0), start.cache)
    start = start._replace(ids=ops.repeat(start.ids[:, None], width, axis=1), cache=cache)
    if max_steps is None:
        return _decode_dynamic(step_fn, start, choose, state)
    return _decode_fixed(step_fn, start, choose, state, max_steps)


def first_logits(step_fn: Step, start: Start) -> Tensor:
    cache = _grow(start.cache, start.slotted(), 1)
    return step_fn(start.ids, start.index + ops.zeros((), "int32"), start.memory, cache)[0]


def _decode_fixed(
    step_fn: Step, start: Start, choose: Chooser, state: Features, max_steps: int
) -> Features:
    """The cache has its full size from the start, and finished sentences stay in the batch."""
    slotted = start.slotted()

    def advance(
        step: Tensor, ids: Tensor, cache: Any, state: Features, results: Features, closed: Tensor
    ) -> Any:
        index = start.index + step
        logits, cache = step_fn(ops.reshape(ids, (-1,)), index, start.memory, cache)
        choice = choose(state, logits, step)
        closes = choice.done & ~closed
        results = {name: _select(closes, choice.state[name], results[name]) for name in results}
        if choice.parents is not None:
            cache = _reorder(cache, slotted, _parent_rows(choice), index + 1)
        return step + 1, choice.ids, cache, choice.state, results, closed | closes

    cache = _grow(start.cache, slotted, max_steps)
    closed = ops.zeros_like(start.ids[:, 0], "bool")
    return backend.while_loop(
        lambda step, *others: (step < max_steps) & ~ops.all(others[-1]),
        advance,
        (ops.zeros((), "int32"), start.ids, cache, state, state, closed),
    )[4]


def _decode_dynamic(step_fn: Step, start: Start, choose: Chooser, state: Features) -> Features:
    """The cache grows as it fills, and finished sentences leave the batch."""
    slotted = start.slotted()

    def advance(step: Tensor, active: _Active, cache: Any, results: Features) -> Any:
        index, is_full = start.index + step, ops.equal(step % _SLOTS_PER_GROWTH, 0)
        cache = ops.cond(is_full, lambda: _grow(cache, slotted, _SLOTS_PER_GROWTH), lambda: cache)
        logits, cache = step_fn(ops.reshape(active.ids, (-1,)), index, active.memory, cache)
        choice = choose(active.state, logits, step)
        active, rows = active._replace(ids=choice.ids, state=choice.state), _parent_rows(choice)
        active, rows, results = ops.cond(
            ops.any(choice.done),
            lambda: _retire(active, rows, results, choice.done),
            lambda: (active, rows, results),
        )
        return step + 1, active, _reorder(cache, slotted, rows, index + 1), results

    active = _Active(ops.arange(ops.shape(start.ids)[0]), start.ids, start.memory, state)
    specs = (
        Spec(()),
        tree.map_structure(_open_spec, active),
        tree.map_structure(_open_spec, start.cache, slotted),
        tree.map_structure(lambda x: Spec(x.shape), state),
    )
    return backend.while_loop(
        lambda step, active, *_: ops.shape(active.indices)[0] > ops.zeros_like(step),
        advance,
        (ops.zeros((), "int32"), active, start.cache, state),
        specs,
    )[3]


def _open_spec(x: Tensor, has_slots: bool = False) -> Spec:
    """Lets the numbers of rows and slots vary."""
    return Spec([None, *x.shape[1:-2], None, x.shape[-1]] if has_slots else [None, *x.shape[1:]])


def _parent_rows(choice: Choice) -> Tensor:
    """Returns the row of the cache that each beam continues, [sentences, width]."""
    sentences, width = ops.shape(choice.ids)
    first = width * ops.arange(sentences)[:, None]
    return first if choice.parents is None else first + choice.parents


def _retire(
    active: _Active, rows: Tensor, results: Features, done: Tensor
) -> tuple[_Active, Tensor, Features]:
    indices, state = _gather((active.indices, active.state), ops.nonzero(done)[0])
    results = {
        name: ops.scatter_update(results[name], indices[:, None], state[name]) for name in results
    }
    active, rows = _gather((active, rows), ops.nonzero(~done)[0])
    return active, rows, results


def _gather(tensors: Any, indices: Tensor) -> Any:
    return tree.map_structure(lambda x: ops.take(x, indices, axis=0), tensors)


def _reorder(cache: Any, slotted: Any, rows: Tensor, filled: Tensor) -> Any:
    rows = ops.reshape(rows, (-1,))
    pairs = list(zip(tree.flatten(cache), tree.flatten(slotted), strict=True))
    moved = iter(backend.reorder_caches([x for x, has_slots in pairs if has_slots], rows, filled))
    tensors = [next(moved) if has_slots else _gather(x, rows) for x, has_slots in pairs]
    return tree.pack_sequence_as(cache, tensors)


def _grow(cache: Any, slotted: Any, slots: int) -> Any:
    def grow(x: Tensor, has_slots: bool) -> Tensor:
        return ops.pad(x, [(0, 0)] * (len(x.shape) - 2) + [(0, slots), (0, 0)]) if has_slots else x

    return tree.map_structure(grow, cache, slotted)


def _select(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    return ops.where(ops.reshape(condition, [-1] + [1] * (len(chosen.shape) - 1)), chosen, other)
