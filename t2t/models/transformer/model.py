"""The Transformer of Vaswani et al. (2017)."""

from typing import Any

from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers import attention_bias
from t2t.models.model import Model
from t2t.models.transformer_parts import Encoder, build_stack
from t2t.search.loop import Start
from t2t.tensors import Features, Tensor


@registry.register_model
class Transformer(Model):
    """An encoder and a decoder or, for a problem without inputs, a language model."""

    make_stack = staticmethod(build_stack)

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.encoder = None
        if task.has_inputs:
            self.encoder = Encoder(hparams, task.target_space_id, self.make_stack)
        layers = hparams.num_decoder_layers or hparams.num_hidden_layers
        self.decoder = self.make_stack(
            hparams, layers, causal=True, has_memory=task.has_inputs, name="decoder"
        )

    @property
    def packs_exactly(self) -> bool:
        return (
            type(self).body is Transformer.body
            and not self.task.is_classification
            and self.hparams.ffn_layer != "conv_relu_conv"
            and not self._has_bidirectional_prefix
        )

    def body(self, features: Features, training: bool) -> Tensor:
        x = _shift_right(features["targets"])
        length = ops.shape(x)[1]
        positions = features.get("targets_position", ops.arange(length))
        segments = features.get("targets_segmentation")

        separators = features["targets_raw"] == 0 if self._has_bidirectional_prefix else None
        bias = self._self_attention_bias(length, length, separators=separators)
        if segments is not None:
            bias += attention_bias.same_segment(segments, segments)
            # In rows that datagen packed, an example starts from the last token of the one before,
            # as in Tensor2Tensor. In other rows it starts from zeros.
            if "targets_chained" not in features:
                x *= ops.cast(positions > 0, x.dtype)[..., None]

        present = None if segments is None else segments != 0
        source = self._encode(features, training)
        x, _ = self.decoder(x, positions, bias=bias, present=present, training=training, **source)
        return x

    def start_decoding(self, features: Features) -> Start:
        batch = ops.shape(next(iter(features.values())))[0]
        source = self._encode(self.embed(features), training=False)
        if source:
            source["memories"] = self.decoder.remember(source.pop("source"))
        memory: dict[str, Any] = {"source": source}
        if "prefix" not in features:
            return Start(ops.zeros((batch,), "int32"), 0, memory, self.decoder.empty_cache(batch))

        # Prefixes are padded on the left, so that all rows continue from the same cache slot.
        width = ops.shape(features["prefix"])[1]
        memory["left_padding"] = width - features["prefix_lengths"]
        positions = ops.arange(width)[None] - memory["left_padding"][:, None]
        present = positions >= 0
        prefix = ops.take_along_axis(features["prefix"], ops.maximum(positions, 0), axis=1)
        prefix = ops.where(present, prefix, 0)

        separators = present & (prefix == 0) if self._has_bidirectional_prefix else None
        bias = self._self_attention_bias(width, width, separators=separators)
        bias += attention_bias.from_mask(present[:, None])
        x = _shift_right(self.modalities["targets"].embed(prefix))
        _, cache = self.decoder(x, positions, bias=bias, present=present, **memory["source"])
        return Start(prefix[:, -1], width, memory, cache)

    def decoding_step(
        self, ids: Tensor, index: Tensor, memory: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        slots = ops.shape(cache[0]["attention"]["keys"])[2]
        bias = self._self_attention_bias(1, slots, index)
        positions = ops.reshape(index, (1, 1))
        if "left_padding" in memory:
            beams = ops.shape(ids)[0] // ops.shape(memory["left_padding"])[0]
            padding = ops.repeat(memory["left_padding"], beams)[:, None]  # [rows, 1]
            bias += attention_bias.from_mask((ops.arange(slots)[None] >= padding)[:, None])
            positions -= padding
        targets = self.modalities["targets"]
        x = targets.embed(ids[:, None])
        x, cache = self.decoder(
            x, positions, bias=bias, caches=cache, index=index, **memory["source"]
        )
        return targets.logits(x)[:, 0], cache

    @property
    def _has_bidirectional_prefix(self) -> bool:
        return self.hparams.prepend_mode == "prepend_inputs_full_attention"

    def _encode(self, features: Features, training: bool) -> dict[str, Any]:
        """Returns the decoder's arguments for attending to the inputs."""
        if self.encoder is None:
            return {}
        encoded, present = self.encoder(features, training=training)
        if "inputs_segmentation" in features:
            segments = features["targets_segmentation"], features["inputs_segmentation"]
            bias = attention_bias.same_segment(*segments)
        else:
            bias = attention_bias.from_mask(present[:, None])
        return {"source": encoded, "memory_bias": bias}

    def _self_attention_bias(
        self, queries: Tensor, keys: Tensor, index: Tensor | None = None, separators: Tensor = None
    ) -> Tensor:
        distances = attention_bias.distances(queries, keys, index)
        bias = attention_bias.causal(distances)
        if separators is not None:
            # All queries see the prepended inputs, up to and including the 0 that ends them.
            counts = ops.cast(separators, "int32")
            in_prefix = ops.cumsum(counts, axis=1) - counts == 0
            bias = ops.where(in_prefix[:, None, None], 0.0, bias)
        if self.hparams.proximity_bias:
            bias += attention_bias.proximal(distances)
        return bias


def _shift_right(vectors: Tensor) -> Tensor:
    return ops.pad(vectors, [(0, 0), (1, 0), (0, 0)])[:, :-1]
