"""The Transformer as T5, BART and GPT-2 have it."""

from collections.abc import Sequence
from typing import Any, ClassVar

from keras import ops

from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers import attention_bias
from t2t.modalities.modality import Modality
from t2t.modalities.symbol import SymbolTable
from t2t.models.model import Model
from t2t.models.pretrained import layers
from t2t.search.loop import Start
from t2t.tensors import Features, Tensor


class PretrainedTransformer(Model):
    """Reads t2t's usual examples, and adds the tokens that the checkpoint's texts start with.

    GPT-2's texts start with no token. So there, only the first prediction sees the start token,
    and the text itself begins at position 0.
    """

    has_encoder: ClassVar[bool] = True

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.source_start = tuple(hparams.source_start_ids)
        self.first_id, *forced = hparams.target_start_ids
        self.forced_start = tuple(forced)
        if self.has_encoder:
            self.encoder = layers.build_stack(hparams, "encoder")
            self.encoder_distances = layers.build_distance_bias(hparams, "encoder")
        self.decoder = layers.build_stack(hparams, "decoder", has_memory=self.has_encoder)
        self.decoder_distances = layers.build_distance_bias(hparams, "decoder")

    def make_modalities(self) -> dict[str, Modality]:
        task, sides = self.task, ("inputs", "targets") if self.has_encoder else ("targets",)
        if task.modalities != dict.fromkeys(sides, ModalityType.SYMBOL):
            needed = "pairs of texts" if self.has_encoder else "text alone"
            example = "parallel_text" if self.has_encoder else "plain_text"
            raise UserError(f"{self.name} needs a problem of {needed}, such as {example}.")
        if len(set(task.vocab_sizes.values())) > 1:
            raise UserError(f"{self.name} needs one vocabulary for its inputs and its targets.")
        size, width = task.vocab_sizes["targets"], self.hparams.hidden_size
        table = SymbolTable(size, width, name="embedding")
        return {side: layers.Tokens(self.hparams, table, side) for side in sides}

    @property
    def packs_exactly(self) -> bool:
        is_own_body = type(self).body is PretrainedTransformer.body
        return is_own_body and not (self.source_start or self.forced_start)

    def embed(self, features: Features, training: bool = False) -> Features:
        """The body looks the ids up itself, once it has added the start tokens."""
        return features | {
            f"{name}_raw": features[name] for name in features.keys() & self.modalities
        }

    def body(self, features: Features, training: bool) -> Tensor:
        ids = _after(self.forced_start, features["targets_raw"])
        length = ops.shape(ids)[1]
        positions = features.get("targets_position", ops.arange(length)[None])
        bias = self._decoder_bias(positions, positions)
        if (segments := features.get("targets_segmentation")) is not None:
            if self.source_start or self.forced_start:
                raise UserError(f"This {self.name} cannot read examples that datagen packed.")
            bias += attention_bias.same_segment(segments, segments)
        source = self._encode(features, training)
        x, _ = self._decode(self._shifted(ids, positions), positions, bias, training, **source)
        return x[:, len(self.forced_start) :]

    def attention_weights(self, features: Features) -> dict[str, list[Tensor]]:
        """Leaves out the start tokens that the model added."""
        read, written = len(self.source_start), len(self.forced_start)
        added = {"encoder": (read, read), "cross": (written, read), "decoder": (written, written)}
        return {
            role: [one[:, :, added[role][0] :, added[role][1] :] for one in by_layer]
            for role, by_layer in super().attention_weights(features).items()
        }

    def start_decoding(self, features: Features) -> Start:
        batch = ops.shape(next(iter(features.values())))[0]
        source = self._encode(self.embed(features), training=False)
        if source:
            source["memories"] = self.decoder.remember(source.pop("source"))
        zeros = ops.zeros((batch,), "int32")
        if not (self.forced_start or "prefix" in features):
            memory = {"source": source}
            return Start(zeros + self.first_id, 0, memory, self.decoder.empty_cache(batch))

        # Prefixes are padded on the left, so that all rows continue from the same cache slot.
        given = _after(self.forced_start, features.get("prefix", zeros[:, None][:, :0]))
        width = ops.shape(given)[1]
        padding = width - len(self.forced_start) - features.get("prefix_lengths", zeros)
        positions = ops.arange(width)[None] - padding[:, None]
        given = ops.take_along_axis(given, ops.maximum(positions, 0), axis=1)
        given = ops.where(positions >= 0, given, self.first_id)
        bias = self._decoder_bias(positions, positions)
        _, cache = self._decode(self._shifted(given, positions), positions, bias, False, **source)
        return Start(given[:, -1], width, {"source": source, "left_padding": padding}, cache)

    def decoding_step(
        self, ids: Tensor, index: Tensor, memory: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        position = ops.reshape(index, (1, 1))
        key_positions = ops.arange(ops.shape(cache[0]["attention"]["keys"])[2])[None]
        if (padding := memory.get("left_padding")) is not None:
            padding = ops.repeat(padding, ops.shape(ids)[0] // ops.shape(padding)[0])[:, None]
            position, key_positions = position - padding, key_positions - padding
        bias = self._decoder_bias(position, key_positions, index)
        x, cache = self._decode(
            ids[:, None], position, bias, False, caches=cache, index=index, **memory["source"]
        )
        return self.modalities["targets"].logits(x)[:, 0], cache

    def _encode(self, features: Features, training: bool) -> dict[str, Any]:
        """Returns the decoder's arguments for attending to the inputs."""
        if not self.has_encoder:
            return {}
        ids = _after(self.source_start, features["inputs_raw"])
        length = ops.shape(ids)[1]
        if (segments := features.get("inputs_segmentation")) is None:
            bias = memory_bias = attention_bias.from_mask((ids != 0)[:, None])
        else:
            bias = attention_bias.same_segment(segments, segments)
            memory_bias = attention_bias.same_segment(features["targets_segmentation"], segments)
        if self.encoder_distances is not None:
            bias = bias + self.encoder_distances(attention_bias.distances(length, length))
        positions = features.get("inputs_position", ops.arange(length))
        x = self.modalities["inputs"].embed(ids)
        x, _ = self.encoder(x, positions, bias=bias, training=training)
        return {"source": x, "memory_bias": memory_bias}

    def _decode(
        self, ids: Tensor, positions: Tensor, bias: Tensor, training: bool, **arguments: Any
    ) -> tuple[Tensor, Any]:
        if not self.has_encoder:
            positions = ops.maximum(positions - 1, 0)
        x = self.modalities["targets"].embed(ids)
        x, cache = self.decoder(x, positions, bias=bias, training=training, **arguments)
        return x * self.hparams.hidden_size**-0.5 if self.hparams.scale_outputs else x, cache

    def _decoder_bias(self, queries: Tensor, keys: Tensor, index: Tensor | None = None) -> Tensor:
        """Takes positions, [rows, length], which are negative for padding on the left."""
        distances = attention_bias.distances(ops.shape(queries)[1], ops.shape(keys)[1], index)
        first_seen = 0 if self.has_encoder else ops.clip(queries, 0, 1)[:, :, None]
        bias = attention_bias.from_mask((distances[None] <= 0) & (keys[:, None] >= first_seen))
        return bias if self.decoder_distances is None else bias + self.decoder_distances(distances)

    def _shifted(self, ids: Tensor, positions: Tensor) -> Tensor:
        """Returns what the decoder reads at each position: the token before it."""
        return ops.where(positions > 0, ops.roll(ids, 1, axis=1), self.first_id)


def _after(start: Sequence[int], ids: Tensor) -> Tensor:
    for id_ in reversed(start):
        ids = ops.pad(ids, [(0, 0), (1, 0)], constant_values=id_)
    return ids
