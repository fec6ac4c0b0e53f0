"""The Transformer of Vaswani et al. (2017)."""

from typing import Any, ClassVar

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

    REVERSIBLE: ClassVar[bool] = False

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.encoder = None
        if task.has_inputs:
            self.encoder = Encoder(hparams, task.target_space_id, reversible=self.REVERSIBLE)
        layers = hparams.num_decoder_layers or hparams.num_hidden_layers
        self.decoder = build_stack(
            hparams,
            layers,
            causal=True,
            has_memory=task.has_inputs,
            reversible=self.REVERSIBLE,
            name="decoder",
        )

    @property
    def packs_exactly(self) -> bool:
        return (
            type(self).body is Transformer.body
            and not self.task.is_classification
            and self.hparams.ffn_layer != "conv_relu_conv"
            and not self._sees_whole_prefix
        )

    def body(self, features: Features, training: bool) -> Tensor:
        x = _shift_right(features["targets"])
        length = ops.shape(x)[1]
        positions = features.get("targets_position", ops.arange(length))
        segments = features.get("targets_segmentation")

        visible = _up_to_first(features["targets_raw"] == 0) if self._sees_whole_prefix else None
        bias = self._self_bias(length, length, always_visible=visible)
        if segments is not None:
            bias += attention_bias.same_segment(segments, segments)
            # Rows that datagen packed chain their examples, as Tensor2Tensor trained on them.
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

        # Prefixes move to the right end, so that all rows go on from the same slot.
        width = ops.shape(features["prefix"])[1]
        memory["indents"] = width - features["prefix_lengths"]
        positions = ops.arange(width)[None] - memory["indents"][:, None]
        present = positions >= 0
        prefix = ops.take_along_axis(features["prefix"], ops.maximum(positions, 0), axis=1)
        prefix = ops.where(present, prefix, 0)

        visible = _up_to_first(present & (prefix == 0)) if self._sees_whole_prefix else None
        bias = self._self_bias(width, width, always_visible=visible)
        bias += attention_bias.only(present[:, None])
        x = _shift_right(self.modalities["targets"].embed(prefix))
        _, cache = self.decoder(x, positions, bias=bias, present=present, **memory["source"])
        return Start(prefix[:, -1], width, memory, cache)

    def decoding_step(
        self, ids: Tensor, index: Tensor, memory: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        slots = ops.shape(cache[0]["attention"]["keys"])[2]
        bias = self._self_bias(1, slots, index)
        positions = ops.reshape(index, (1, 1))
        if "indents" in memory:
            beams = ops.shape(ids)[0] // ops.shape(memory["indents"])[0]
            indents = ops.repeat(memory["indents"], beams)[:, None]  # [rows, 1]
            bias += attention_bias.only((ops.arange(slots)[None] >= indents)[:, None])
            positions -= indents
        targets = self.modalities["targets"]
        x = targets.embed(ids[:, None])
        x, cache = self.decoder(
            x, positions, bias=bias, caches=cache, index=index, **memory["source"]
        )
        return targets.logits(x)[:, 0], cache

    @property
    def _sees_whole_prefix(self) -> bool:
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
            bias = attention_bias.only(present[:, None])
        return {"source": encoded, "memory_bias": bias}

    def _self_bias(
        self,
        queries: Tensor,
        keys: Tensor,
        index: Tensor | None = None,
        always_visible: Tensor | None = None,
    ) -> Tensor:
        distances = attention_bias.distances(queries, keys, index)
        bias = attention_bias.causal(distances)
        if always_visible is not None:
            bias = ops.where(always_visible[:, None, None], 0.0, bias)
        if self.hparams.proximity_bias:
            bias += attention_bias.proximal(distances)
        return bias


def _up_to_first(is_separator: Tensor) -> Tensor:
    """Marks the prepended inputs, with the 0 that ends them."""
    separators = ops.cast(is_separator, "int32")
    return ops.cumsum(separators, axis=1) - separators == 0


def _shift_right(vectors: Tensor) -> Tensor:
    return ops.pad(vectors, [(0, 0), (1, 0), (0, 0)])[:, :-1]
