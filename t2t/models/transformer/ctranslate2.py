"""Describes a Transformer to CTranslate2, without TensorFlow."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.layers.tables import TARGET_SPACES, sinusoids
from t2t.text.text_encoder import EOS_ID, PAD_ID

MODELS = ("transformer",)  # Its variants and users' subclasses compute something else.
_PRE_NORM, _POST_NORM = ("n", "a"), ("", "an")


def obstacles(hparams: HParams, task: Task) -> Iterator[str]:
    """Yields each reason why CTranslate2 would compute this model differently."""
    if task.subtasks:
        yield "The problem is a MultiProblem: it has no task ids."
    attention = hparams.self_attention_type
    if attention not in ("dot_product", "dot_product_relative"):
        yield f"self_attention_type={attention}: it has only dot_product_relative."
    elif attention == "dot_product_relative" and hparams.pos in ("timing", "emb"):
        yield f"pos={hparams.pos}: it has no absolute positions beside relative attention."
    if hparams.norm_type != "layer":
        yield f"norm_type={hparams.norm_type}: it always normalises."
    if _processing(hparams) not in (_PRE_NORM, _POST_NORM):
        yield (
            f"layer_preprocess_sequence={hparams.layer_preprocess_sequence} with "
            f"layer_postprocess_sequence={hparams.layer_postprocess_sequence}: it has n with da, "
            "and none with dan."
        )
    width = hparams.hidden_size
    if (hparams.attention_key_channels or width) != (hparams.attention_value_channels or width):
        yield "attention_key_channels and attention_value_channels: it needs them equal."
    if hparams.ffn_layer == "conv_relu_conv" and hparams.conv_first_kernel > 1:
        yield "ffn_layer=conv_relu_conv: its feed-forward layers do not convolve."
    if hparams.get("bottom") or hparams.get("top"):
        yield "bottom and top: it cannot run your own functions."
    if hparams.proximity_bias:
        yield "proximity_bias: it has no such bias."
    if hparams.unidirectional_encoder and task.has_inputs:
        yield "unidirectional_encoder: its encoder is bidirectional."
    if hparams.prepend_mode == "prepend_inputs_full_attention":
        yield f"prepend_mode={hparams.prepend_mode}: its decoder is always causal."


class Converter:
    """Fills in CTranslate2's specification. Its tokens are t2t's ids, written as strings.

    `take(name, *shape)` returns a weight of the checkpoint.
    """

    def __init__(
        self, hparams: HParams, task: Task, take: Callable[..., np.ndarray], max_positions: int
    ) -> None:
        self._hparams, self._task, self._take = hparams, task, take
        self._max_positions = max_positions
        self._width = hparams.hidden_size
        self._attention_width = hparams.attention_key_channels or self._width
        self._is_pre_norm = _processing(hparams) == _PRE_NORM
        self._is_relative = hparams.self_attention_type == "dot_product_relative"

    def build(self) -> Any:
        from ctranslate2 import specs

        hparams = self._hparams
        source, target, softmax = self._tables()
        layers = hparams.num_decoder_layers or hparams.num_hidden_layers
        decoder = self._stack(
            specs.TransformerDecoderSpec,
            "decoder",
            layers,
            with_encoder_attention=source is not None,
        )
        # Decoding starts from id 0, whose vector is zero. CTranslate2's own zero start would
        # erase a language model's whole prompt.
        decoder.embeddings.weight = self._embeddings(target)
        decoder.projection.weight = softmax.copy()  # Quantising scales it in place.
        if source is None:
            spec = specs.TransformerDecoderModelSpec(decoder)
            spec.register_vocabulary(_tokens(target))
        else:
            spec = specs.TransformerSpec(self._encoder(source), decoder)
            spec.register_source_vocabulary(_tokens(source))
            spec.register_target_vocabulary(_tokens(target))
            spec.config.decoder_start_token = str(PAD_ID)
        spec.config.bos_token = spec.config.unk_token = str(PAD_ID)
        spec.config.eos_token = str(EOS_ID)
        spec.config.layer_norm_epsilon = hparams.norm_epsilon
        return spec

    def _tables(self) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
        """The input, target and softmax tables, shared as in `modalities.build`."""
        hparams, task = self._hparams, self._task
        sizes = {name: task.table_size(name, hparams.vocab_divisor) for name in task.modalities}

        def table(feature: str, role: str) -> np.ndarray:
            return self._take(f"{feature}/{role}/table", sizes[feature], self._width)

        same_size = len(set(sizes.values())) == 1
        is_tied = hparams.shared_embedding_and_softmax_weights and same_size
        source = table("inputs", "embedding") if task.has_inputs else None
        if source is not None and same_size and (is_tied or hparams.shared_embedding):
            target = source
        else:
            target = table("targets", "embedding")
        return source, target, target if is_tied else table("targets", "softmax")

    def _embeddings(self, table: np.ndarray) -> np.ndarray:
        is_scaled = self._hparams.multiply_embedding_mode == "sqrt_depth"
        vectors = table * np.float32(self._width**0.5 if is_scaled else 1)
        vectors[PAD_ID] = 0
        return vectors

    def _encoder(self, table: np.ndarray) -> Any:
        from ctranslate2 import specs

        layers = self._hparams.num_encoder_layers or self._hparams.num_hidden_layers
        encoder = self._stack(specs.TransformerEncoderSpec, "encoder/stack", layers)
        encoder.embeddings[0].weight = self._embeddings(table)
        if self._hparams.use_target_space_embedding:
            spaces = self._take("encoder/target_spaces", TARGET_SPACES, self._width)
            # Added to the positions, it is not quantised, and a shared table stays shared.
            if self._is_relative:
                encoder.embeddings[0].weight += spaces[self._task.target_space_id]
            else:
                encoder.position_encodings.encodings += spaces[self._task.target_space_id]
        return encoder

    def _stack(self, kind: Any, scope: str, layers: int, **options: Any) -> Any:
        heads = self._hparams.num_heads
        if self._attention_width != self._width:
            options["head_dim"] = self._attention_width // heads
        stack = kind(
            layers, heads, self._is_pre_norm, relative_position=self._is_relative, **options
        )
        stack.scale_embeddings = False
        if not self._is_relative:
            stack.position_encodings.encodings = self._positions(scope)
        if self._is_pre_norm:
            self._norm(stack.layer_norm, f"{scope}/final")
        for number, layer in enumerate(stack.layer):
            name = f"{scope}/layer_{number}"
            self._attention(layer.self_attention, f"{name}/self_attention", is_self=True)
            if options.get("with_encoder_attention"):
                self._attention(layer.attention, f"{name}/cross_attention", is_self=False)
            self._feed_forward(layer.ffn, f"{name}/feed_forward")
        return stack

    def _positions(self, scope: str) -> np.ndarray:
        """Always explicit, because CTranslate2's own sinusoids start at position 1."""
        table = np.zeros((self._max_positions, self._width), "float32")
        if self._hparams.pos == "emb":
            learned = self._take(f"{scope}/positions/table", self._hparams.max_length, self._width)
            table[: len(learned)] = learned[: self._max_positions]
        elif self._hparams.pos == "timing":
            table[:, : self._width // 2 * 2] = sinusoids(*table.shape)
        return table

    def _attention(self, spec: Any, scope: str, is_self: bool) -> None:
        self._part_norm(spec, scope)
        width, inner = self._width, self._attention_width
        query, key, value = (
            self._take(f"{scope}/attention/{role}/kernel", width, inner)
            for role in ("query", "key", "value")
        )
        output = self._take(f"{scope}/attention/output/kernel", inner, width)
        fused = [[query, key, value]] if is_self else [[query], [key, value]]
        for linear, kernels in zip(spec.linear, [*fused, [output]], strict=True):
            linear.weight = np.concatenate(kernels, axis=1).T.copy()
        if is_self and self._is_relative:
            reach = self._hparams.max_relative_position or self._hparams.max_length
            shape = 2 * reach + 1, inner // self._hparams.num_heads
            spec.relative_position_keys = self._take(f"{scope}/attention/relative/keys", *shape)
            spec.relative_position_values = self._take(f"{scope}/attention/relative/values", *shape)

    def _feed_forward(self, spec: Any, scope: str) -> None:
        self._part_norm(spec, scope)
        width, inner = self._width, self._hparams.filter_size
        for linear, name, shape in [
            (spec.linear_0, "hidden_0", (width, inner)),
            (spec.linear_1, "output", (inner, width)),
        ]:
            linear.weight = self._take(f"{scope}/network/{name}/kernel", *shape).T.copy()
            linear.bias = self._take(f"{scope}/network/{name}/bias", shape[1])

    def _part_norm(self, spec: Any, scope: str) -> None:
        self._norm(spec.layer_norm, f"{scope}/{'pre' if self._is_pre_norm else 'post'}")

    def _norm(self, spec: Any, scope: str) -> None:
        spec.gamma = self._take(f"{scope}/norm/scale", self._width)
        spec.beta = self._take(f"{scope}/norm/bias", self._width)


def _tokens(table: np.ndarray) -> list[str]:
    return list(map(str, range(len(table))))


def _processing(hparams: HParams) -> tuple[str, ...]:
    """The steps before and after each part of a block, without dropout."""
    sequences = hparams.layer_preprocess_sequence, hparams.layer_postprocess_sequence
    return tuple("" if steps == "none" else steps.replace("d", "") for steps in sequences)
