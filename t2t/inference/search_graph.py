"""The graph of a search over models, for the engine and for exports."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from keras import ops

from t2t import backend
from t2t.inference.engine import Search
from t2t.models.model import Model
from t2t.search import beam, ensemble, loop
from t2t.search.constraints import Constraint, Constraints, MinLength, Prefix, Repetitions, Tree
from t2t.search.sampling import Sampler, sample
from t2t.search.terms import Terms
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID


def read_prefix(models: Sequence[Model]) -> bool:
    return all(model.reads_prefix for model in models)


def started(models: Sequence[Model], features: Features) -> tuple[loop.Step, loop.Start]:
    return ensemble.join(
        [model.decoding_step for model in models],
        [model.start_decoding(features) for model in models],
    )


def search_batch(
    models: Sequence[Model],
    search: Search,
    features: Features,
    numbers: Features,
    max_steps: int | None = None,
) -> loop.Hypotheses:
    """`numbers` are as `KerasEngine._search` makes them. The results leave out all given ids.

    JAX needs `max_steps`, which fixes every shape. See `loop.decode`.
    """
    if "prefix" in features and not read_prefix(models):
        features = dict(features)
        given = {"forced": features.pop("prefix"), "forced_lengths": features.pop("prefix_lengths")}
        numbers = numbers | given
    step, start = started(models, features)
    zeros = ops.zeros_like(numbers["limits"])
    forced, own_steps = (
        numbers.get("forced_lengths", zeros),
        loop.steps_of(numbers["limits"], max_steps),
    )
    limits = numbers["limits"] + forced
    if max_steps and "forced" in numbers:
        max_steps += numbers["forced"].shape[1]
    prompts = {} if models[0].task.has_inputs else features
    members = _constraints(search, prompts, numbers, forced, loop.steps_of(limits, max_steps))
    common: dict[str, Any] = {
        "max_steps": max_steps,
        "constraints": Constraints(list(members)),
        "forced": numbers.get("forced_lengths"),
    }
    with contextlib.ExitStack() as stack:
        for model in models:
            stack.enter_context(model.modalities["targets"].decoding_scope())
        if search.beam_size > 1:
            found = beam.beam_search(
                step,
                start,
                limits,
                features.get("prefix_lengths", zeros),
                beam_size=search.beam_size,
                alpha=numbers["alpha"],
                eos_id=EOS_ID,
                best_only=not search.return_beams,
                **common,
            )
        else:
            sampler = None
            if search.temperature:
                top_p = numbers["top_p"] if search.top_p < 1 else None
                sampler = Sampler(numbers["uniforms"], numbers["temperature"], search.top_k, top_p)
            eos_id = EOS_ID if search.stop_at_eos else None
            found = sample(step, start, limits, eos_id=eos_id, sampler=sampler, **common)
    return _without_start(found, forced, own_steps) if "forced" in numbers else found


def _constraints(
    search: Search, prompts: Features, numbers: Features, forced: Tensor, steps: Tensor
) -> Iterator[Constraint]:
    """Yields the strongest first."""
    if "forced" in numbers:
        yield Prefix(numbers["forced"], forced)
    if search.closers:
        yield Tree(search.closers, numbers["words"], numbers["limits"] + forced, EOS_ID)
    if search.word_edges:
        deadlines, unread = numbers["deadlines"] + forced, numbers.get("prompt_lengths")
        yield Terms(numbers["terms"], deadlines, search.word_edges, EOS_ID, unread)
    if search.min_length:
        yield MinLength(forced + search.min_length, EOS_ID)
    if search.no_repeat_ngram_size or search.repetition_penalty != 1:
        ids, lengths = (
            prompts.get("prefix", forced[:, None]),
            prompts.get("prefix_lengths", 0 * forced),
        )
        yield Repetitions(
            search.no_repeat_ngram_size, search.repetition_penalty, ids, lengths, steps
        )


def _without_start(found: loop.Hypotheses, counts: Tensor, steps: Tensor) -> loop.Hypotheses:
    """Drops each sentence's first ids. A hypothesis with over `steps` others gets the length 0."""
    columns = ops.minimum(counts[:, None] + ops.arange(steps), ops.shape(found.ids)[2] - 1)
    ids = ops.swapaxes(backend.gather_rows(ops.swapaxes(found.ids, 1, 2), columns), 1, 2)
    lengths = ops.maximum(found.lengths - counts[:, None], 0)
    lengths = ops.where(ops.max(lengths, axis=1, keepdims=True) > steps, 0, lengths)
    ids = ops.where(ops.arange(steps) < lengths[..., None], ids, 0)
    return loop.Hypotheses(ids, lengths, found.scores)
