"""The search of an export: one graph from ids to ids, with its decode hparams fixed."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from t2t.exporting.graph_requests import longest
from t2t.hparams import HParams
from t2t.inference import engine, padding, parsing, search_graph
from t2t.inference.limits import positions
from t2t.models.model import Model
from t2t.search.loop import Hypotheses
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID

_BATCHES_AT_ONCE = 4


class FixedSearch:
    """Takes `sources`, [batch, length]: inputs with their EOS, or prompts, padded with zeros."""

    def __init__(self, model: Model, options: HParams, input_limit: int) -> None:
        self._model = model
        self._options = options
        self._input_limit = input_limit
        self.search = engine.Search.of(options, model.hparams)
        self.hypotheses = options.beam_size if options.return_beams else 1

    def decode(
        self, sources: Tensor, lengths: Tensor, wanted: Tensor, words: Tensor | None = None
    ) -> Hypotheses:
        """A row that is not `wanted` gets an EOS alone, with a score of 0. Trees need `words`."""
        draws = self.hypotheses if self.search.temperature else 1
        batch = tf.shape(sources)[0]
        sources, lengths, wanted = (tf.repeat(x, draws, 0) for x in (sources, lengths, wanted))
        limits = self._limits(lengths)
        if words is not None:
            words = tf.repeat(words, draws, 0)
            limits = tf.maximum(limits, words + parsing.SHORTEST_TREE)
        steps = longest(limits)

        def search(indices: Tensor) -> Features:
            features = self._features(*take_rows(sources, lengths, indices))
            numbers = {
                "limits": tf.gather(limits, indices),
                **{
                    name: tf.constant(getattr(self.search, name), tf.float32)
                    for name in ("alpha", "temperature", "top_p")
                },
            }
            if words is not None:
                numbers["words"] = tf.gather(words, indices)
            if self.search.temperature:
                numbers["uniforms"] = self._uniforms(indices % draws, steps)
            found = search_graph.search_batch([self._model], self.search, features, numbers)
            ids = tf.pad(found.ids, [[0, 0], [0, 0], [0, steps - tf.shape(found.ids)[2]]])
            return found._replace(ids=ids)._asdict()

        ones = tf.ones([batch * draws, self.hypotheses // draws], tf.int32)
        ends = EOS_ID * tf.one_hot(0 * ones, steps, dtype=tf.int32)
        empty = Hypotheses(ends, ones, tf.zeros_like(ones, tf.float32))._asdict()
        found = in_batches(search, lengths, wanted, self.search.beam_size, empty)

        shape = [batch, self.hypotheses]
        ids = tf.reshape(found["ids"], [*shape, steps])[..., : longest(found["lengths"])]
        best = Hypotheses(ids, *(tf.reshape(found[name], shape) for name in ("lengths", "scores")))
        if draws > 1:
            order = tf.math.top_k(best.scores, draws).indices
            best = Hypotheses(*(tf.gather(one, order, batch_dims=1) for one in best))
        return best

    def _limits(self, lengths: Tensor) -> Tensor:
        extra, room = self._options.extra_length, min(positions(self._model.hparams), tf.int32.max)
        least = self.search.min_length + 1
        if self._model.task.has_inputs:
            return tf.minimum(tf.maximum(lengths + extra, least), room)
        return tf.maximum(tf.minimum(max(extra, least), room - lengths), 1)

    def _features(self, sources: Tensor, lengths: Tensor) -> Features:
        if not self._model.task.has_inputs:
            return {"rows": tf.zeros_like(lengths), "prefix": sources, "prefix_lengths": lengths}
        if self._model.hparams.prepend_mode == "none":
            return {"inputs": sources}
        prefix = tf.pad(sources, [[0, 0], [0, 1]])
        return {"inputs": sources, "prefix": prefix, "prefix_lengths": lengths + 1}

    def _uniforms(self, draws: Tensor, steps: Tensor) -> Tensor:
        """With a seed, each request is sampled as the first line of a file is."""
        options = self._options
        if options.seed < 0:  # Unlike tf.random.uniform, this ignores the seed of a training.
            return tf.raw_ops.RandomUniform(shape=[tf.size(draws), steps], dtype=tf.float32)
        max_steps = max(self._input_limit + options.extra_length, options.min_length + 1)
        table = [engine.uniforms((options.seed, 0, n), max_steps) for n in range(self.hypotheses)]
        return tf.gather(tf.constant(np.stack(table))[:, :steps], draws)


def in_batches(
    work: Callable[[Tensor], Features],
    lengths: Tensor,
    wanted: Tensor,
    beams: int,
    results: Features,
) -> Features:
    """Fills in the `wanted` rows of `results`, in batches of similar length, as `batching` does.

    So one long input does not pad all the others, and no request is too large for the memory.
    """
    rows = padding.ROWS_PER_BATCH
    order = tf.cast(tf.where(wanted)[:, 0], tf.int32)
    order = tf.gather(order, tf.argsort(-tf.gather(lengths, order), stable=True))
    ordered = tf.gather(lengths, order)

    def advance(start: Tensor, results: Features) -> tuple[Tensor, Features]:
        width = tf.maximum(ordered[start], engine.TOKENS_PER_ROW)
        count = tf.maximum(rows * engine.TOKENS_PER_ROW // beams // width, 1)
        indices = order[start : start + count]
        found = work(indices)
        return start + count, {
            name: tf.tensor_scatter_nd_update(results[name], indices[:, None], found[name])
            for name in results
        }

    return tf.while_loop(
        lambda start, _: start < tf.size(order),
        advance,
        (0, results),
        parallel_iterations=_BATCHES_AT_ONCE,
    )[1]


def take_rows(sources: Tensor, lengths: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    lengths = tf.gather(lengths, indices)
    return tf.gather(sources, indices)[:, : longest(lengths)], lengths
