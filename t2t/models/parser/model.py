"""A parser whose decoder is shown the next word and the open phrase, instead of seeking them."""

from typing import Any

import numpy as np
from keras import ops

from t2t import backend, registry
from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers import attention_bias
from t2t.layers.linear import Linear
from t2t.modalities.initializer import initializer_of
from t2t.models.model import Model
from t2t.models.parser import LETTER, NOTHING, SPACE
from t2t.models.transformer_parts import Encoder, build_stack
from t2t.search.loop import Start
from t2t.tensors import Features, Tensor
from t2t.text import trees


@registry.register_model
class TransformerParser(Model):
    """Writes a flat tree top-down, with the transitions of Dyer et al. (2016).

    Each tag consumes a word, so the tokens so far tell which word comes next.
    """

    reads_prefix = False

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.encoder = Encoder(hparams, task.target_space_id)
        width, layers = hparams.hidden_size, hparams.num_decoder_layers or hparams.num_hidden_layers
        self.state = Linear(4 * width, width, initializer_of(hparams), name="state")
        self.decoder = build_stack(hparams, layers, causal=True, has_memory=False, name="decoder")

    @property
    def packs_exactly(self) -> bool:
        return self.hparams.ffn_layer != "conv_relu_conv"

    def body(self, features: Features, training: bool) -> Tensor:
        ids = features["targets_raw"]
        positions, segments = _layout(features, "targets")
        previous = ops.where(positions > 0, ops.roll(ids, 1, axis=1), 0)
        bias = self._bias(ops.shape(ids)[1], ops.shape(ids)[1])
        bias += attention_bias.same_segment(segments, segments)
        columns = ops.arange(ops.shape(ids)[1])
        sentence = self._encode(features, training)
        x = self._inputs(previous, positions, segments, columns, sentence, training)
        return self.decoder(x, positions, bias=bias, training=training)[0]

    def start_decoding(self, features: Features) -> Start:
        batch = ops.shape(features["inputs"])[0]
        cache = {"ids": ops.zeros((batch, 0, 1), "int32"), "keys": self.decoder.empty_cache(batch)}
        sentence = self._encode(self.embed(features), training=False)
        return Start(ops.zeros((batch,), "int32"), 0, sentence, cache)

    def decoding_step(
        self, ids: Tensor, index: Tensor, memory: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        history = backend.write_slot(cache["ids"], ids[:, None, None], index)
        previous, column = history[..., 0], ops.reshape(index, (1,))
        x = self._inputs(previous, *_layout({"ids_raw": previous}, "ids"), column, memory, False)
        bias = self._bias(1, ops.shape(previous)[1], index)
        x, keys = self.decoder(x, column[None], bias=bias, caches=cache["keys"], index=index)
        return self.modalities["targets"].logits(x)[:, 0], {"ids": history, "keys": keys}

    def _encode(self, features: Features, training: bool) -> Features:
        """Returns each subword's vector and segment, and the range of the words that it spells."""
        ids, hparams = features["inputs_raw"], self.hparams
        positions, segments = _layout(features, "inputs")

        def after(kind: str) -> Tensor:
            """Whether the text before each subword ends so. The subword `_` adds no text."""
            last = _is(hparams.subword_lasts, kind, ids)
            is_empty = _is(hparams.subword_lasts, NOTHING, ids)
            return ops.roll(ops.where(is_empty, ops.roll(last, 1, axis=1), last), 1, axis=1)

        # The tokenizer leaves out a space between two letters.
        follows_token = ops.roll(_is(hparams.subword_ends_token, "1", ids), 1, axis=1)
        has_hidden_space = follows_token & after(LETTER) & _is(hparams.subword_firsts, LETTER, ids)
        has_text = ~_is(hparams.subword_firsts, SPACE + NOTHING, ids)
        begins = has_text & ((positions == 0) | after(SPACE) | has_hidden_space)
        inner = ops.take(np.array(list(hparams.subword_inner_words), "int32"), ids)
        begun = ops.cast(begins, "int32") + inner
        end = _running_sum(begun, positions)
        return {
            "vectors": self.encoder(features, training=training)[0],
            "segments": ops.where(ids != 0, segments, -1),
            "first_word": end - ops.maximum(begun, 1),
            "end_word": end,
        }

    def _inputs(
        self,
        previous: Tensor,
        positions: Tensor,
        segments: Tensor,
        columns: Tensor,
        sentence: Features,
        training: bool,
    ) -> Tensor:
        """Returns the decoder's inputs at `columns`. `previous` holds the token before each."""
        opens, closes, tags = (
            ops.cast(_is(self.hparams.label_kinds, kind, previous) & (previous != 0), "int32")
            for kind in (trees.OPEN, trees.CLOSE, trees.TAG)
        )
        depths, words = _running_sum(opens - closes, positions), _running_sum(tags, positions)

        def here(values: Tensor) -> Tensor:
            return ops.take(values, columns, axis=1)

        # The open phrase is the last one that was opened at this depth.
        others = ops.arange(ops.shape(previous)[1])
        is_candidate = (
            (opens[:, None] > 0)
            & ops.equal(depths[:, None], here(depths)[..., None])
            & ops.equal(segments[:, None], here(segments)[..., None])
            & (others <= columns[:, None])
        )
        starts = (columns - here(positions))[..., None]
        phrase = ops.max(ops.where(is_candidate, others, starts), axis=2)
        embed = self.modalities["targets"].embed
        parts = [
            embed(backend.gather_rows(previous, phrase)),
            _word_vectors(sentence, backend.gather_rows(words, phrase), here(segments)),
            _word_vectors(sentence, here(words) - 1, here(segments)),
            _word_vectors(sentence, here(words), here(segments)),
        ]
        return embed(here(previous), training) + self.state(ops.concatenate(parts, axis=2))

    def _bias(self, queries: Tensor, keys: Tensor, index: Tensor | None = None) -> Tensor:
        distances = attention_bias.distances(queries, keys, index)
        bias = attention_bias.causal(distances)
        return bias + attention_bias.proximal(distances) if self.hparams.proximity_bias else bias


def _word_vectors(sentence: Features, words: Tensor, segments: Tensor) -> Tensor:
    """Returns the mean of each word's subwords. `words` may have several rows per sentence."""
    batch, _, width = ops.shape(sentence["vectors"])
    wanted, segments = (ops.reshape(one, (batch, -1, 1)) for one in (words, segments))
    spells = (sentence["first_word"][:, None] <= wanted) & (wanted < sentence["end_word"][:, None])
    weights = ops.cast(spells & ops.equal(sentence["segments"][:, None], segments), "float32")
    weights /= ops.maximum(ops.sum(weights, axis=2, keepdims=True), 1.0)
    means = ops.matmul(ops.cast(weights, sentence["vectors"].dtype), sentence["vectors"])
    return ops.reshape(means, (*ops.shape(words), width))


def _layout(features: Features, side: str) -> tuple[Tensor, Tensor]:
    """Returns each token's position in its example, and that example's number in a packed row."""
    zeros = ops.zeros_like(features[f"{side}_raw"])
    positions = features.get(f"{side}_position", zeros + ops.arange(ops.shape(zeros)[1]))
    return positions, features.get(f"{side}_segmentation", zeros + 1)


def _running_sum(values: Tensor, positions: Tensor) -> Tensor:
    """A cumulative sum that starts anew with each example."""
    totals = ops.cumsum(values, axis=1)
    starts = ops.arange(ops.shape(values)[1]) - positions
    return totals - backend.gather_rows(totals - values, starts)


def _is(table: str, kinds: str, ids: Tensor) -> Tensor:
    return ops.take(np.isin(list(table), list(kinds)), ops.minimum(ids, len(table) - 1))
