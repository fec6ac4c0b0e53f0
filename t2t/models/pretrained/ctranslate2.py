"""Describes T5, BART or GPT-2 to CTranslate2, without a back end."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers.tables import sinusoids
from t2t.text.text_encoder import EOS_ID, PAD_ID

MODELS = ("t5", "bart", "gpt2")
_ACTIVATIONS = {"gelu": "GELU", "gelu_tanh": "GELUTanh", "relu": "RELU", "swish": "SWISH"}


def obstacles(hparams: HParams, task: Task) -> Iterator[str]:
    """It has a counterpart of every switch."""
    return iter(())


class Converter:
    """Its tokens are t2t's ids, as strings. `take(name, *shape)` returns a stored weight."""

    def __init__(
        self, hparams: HParams, task: Task, take: Callable[..., np.ndarray], max_positions: int
    ) -> None:
        self._hparams, self._task, self._take = hparams, task, take
        self._max_positions, self._width = max_positions, hparams.hidden_size
        self._norm_place = "pre" if hparams.layer_preprocess_sequence == "n" else "post"

    def build(self) -> Any:
        from ctranslate2 import specs

        hparams, has_inputs = self._hparams, self._task.has_inputs
        size = self._task.vocab_sizes["targets"]
        owner = "inputs" if has_inputs else "targets"
        table = self._take(f"{owner}/embedding/table", size, self._width)
        decoder = self._stack("decoder", with_encoder_attention=has_inputs)
        decoder.embeddings.weight = table.copy()  # Quantising scales a weight in place.
        is_tied = hparams.tie_word_embeddings
        softmax = table if is_tied else self._take("targets/softmax/table", size, self._width)
        decoder.projection.weight = softmax.copy()
        if hparams.logits_bias:
            decoder.projection.bias = self._take("targets/bias", size)
        if hparams.scale_outputs:
            decoder.scale_outputs = self._width**-0.5
        tokens = list(map(str, range(size)))
        if has_inputs:
            encoder = self._stack("encoder")
            encoder.embeddings[0].weight = table.copy()
            spec = specs.TransformerSpec(encoder, decoder)
            spec.register_source_vocabulary(tokens)
            spec.register_target_vocabulary(tokens)
            spec.config.decoder_start_token = str(hparams.target_start_ids[0])
        else:
            spec = specs.TransformerDecoderModelSpec(decoder)
            spec.register_vocabulary(tokens)
        spec.config.bos_token = spec.config.unk_token = str(PAD_ID)
        spec.config.eos_token = str(EOS_ID)
        spec.config.layer_norm_epsilon = hparams.norm_epsilon
        return spec

    def _stack(self, name: str, **options: Any) -> Any:
        from ctranslate2 import specs

        hparams = self._hparams
        inner, heads = hparams.attention_key_channels or self._width, hparams.num_heads
        kind = specs.TransformerEncoderSpec if name == "encoder" else specs.TransformerDecoderSpec
        stack = kind(
            hparams.get(f"num_{name}_layers") or hparams.num_hidden_layers,
            heads,
            pre_norm=self._norm_place == "pre",
            activation=getattr(specs.Activation, _ACTIVATIONS[hparams.ffn_activation]),
            layernorm_embedding=hparams.embedding_norm,
            relative_attention_bias=hparams.pos == "buckets",
            ffn_glu=hparams.gated_ffn,
            rms_norm=hparams.norm_type == "rms",
            head_dim=None if inner == self._width else inner // heads,
            **options,
        )
        stack.scale_embeddings = hparams.multiply_embedding_mode == "sqrt_depth"
        self._positions(stack, name)
        if hparams.embedding_norm:
            self._norm(stack.layernorm_embedding, f"{name}/first")
        if self._norm_place == "pre":
            self._norm(stack.layer_norm, f"{name}/final")
        for number, layer in enumerate(stack.layer):
            scope = f"{name}/layer_{number}"
            self._attention(
                layer.self_attention, f"{scope}/self_attention", inner, ["query key value"]
            )
            if options.get("with_encoder_attention"):
                self._attention(
                    layer.attention, f"{scope}/cross_attention", inner, ["query", "key value"]
                )
                if inner != self._width:
                    layer.attention.head_dim = layer.self_attention.head_dim
            self._feed_forward(layer.ffn, f"{scope}/feed_forward")
        return stack

    def _positions(self, stack: Any, name: str) -> None:
        hparams, length = self._hparams, self._max_positions
        if hparams.pos == "buckets":
            shape = hparams.relative_buckets, hparams.num_heads
            table = self._take(f"{name}_distances/table", *shape)
            for attention in (layer.self_attention for layer in stack.layer):
                attention.relative_attention_bias = table
                attention.relative_attention_max_distance = np.int32(hparams.max_relative_position)
        elif hparams.pos == "emb":
            table = self._take(f"{name}/positions/table", hparams.max_positions, self._width)
            stack.position_encodings.encodings = np.pad(
                table[:length], [(0, max(length - len(table), 0)), (0, 0)]
            )
        else:
            offset = hparams.position_offset
            table = sinusoids(offset + length, self._width, hparams.pos == "sinusoids")[offset:]
            stack.position_encodings.encodings = np.pad(table, [(0, 0), (0, self._width % 2)])

    def _attention(self, spec: Any, scope: str, inner: int, fused: list[str]) -> None:
        self._norm(spec.layer_norm, f"{scope}/{self._norm_place}")
        if not self._hparams.scale_attention:
            spec.queries_scale = 1.0
        for linear, roles in zip(spec.linear, fused, strict=False):
            scopes = [f"{scope}/attention/{role}" for role in roles.split()]
            self._linear(linear, scopes, self._width, inner)
        self._linear(spec.linear[-1], [f"{scope}/attention/output"], inner, self._width)

    def _feed_forward(self, spec: Any, scope: str) -> None:
        self._norm(spec.layer_norm, f"{scope}/{self._norm_place}")
        sizes = self._width, self._hparams.filter_size
        self._linear(spec.linear_0, [f"{scope}/network/hidden_0"], *sizes)
        if self._hparams.gated_ffn:
            self._linear(spec.linear_0_noact, [f"{scope}/network/gated"], *sizes)
        self._linear(spec.linear_1, [f"{scope}/network/output"], *reversed(sizes))

    def _linear(self, spec: Any, scopes: list[str], inputs: int, outputs: int) -> None:
        kernels = [self._take(f"{scope}/kernel", inputs, outputs) for scope in scopes]
        spec.weight = np.concatenate(kernels, axis=1).T.copy()
        if self._hparams.use_bias:
            spec.bias = np.concatenate([self._take(f"{scope}/bias", outputs) for scope in scopes])

    def _norm(self, spec: Any, scope: str) -> None:
        spec.gamma = self._take(f"{scope}/norm/scale", self._width)
        if self._hparams.norm_type == "layer":
            spec.beta = self._take(f"{scope}/norm/bias", self._width)
