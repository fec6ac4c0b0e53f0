"""Writes a Transformer's weights as a model of CTranslate2, and caches the result."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from t2t.checkpoints import store
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError, import_extra
from t2t.hparams_sets import keys
from t2t.inference import ctranslate2_support
from t2t.inference.ctranslate2_support import MAX_POSITIONS
from t2t.io import files
from t2t.layers.tables import TARGET_SPACES, sinusoid_frequencies
from t2t.text.text_encoder import EOS_ID, PAD_ID

logger = logging.getLogger(__name__)

_REVISION = 1  # Raise it when the conversion changes, so that caches are made anew.


def convert(
    experiment: Experiment, checkpoint: Checkpoint, folder: str, quantize: str | None = None
) -> None:
    """Is strict both ways: every weight must be in the checkpoint, and nothing else."""
    ctranslate2_support.check(experiment)
    specs = import_extra("ctranslate2.specs", "ctranslate2")
    weights = _Weights(store.read(checkpoint, experiment.task).weights, checkpoint.path)
    spec = _Converter(specs, experiment, weights).build()
    weights.check_all_taken()
    spec.validate()
    spec.optimize(quantize)
    files.make_dirs(folder)
    spec.save(folder)
    for path in files.list_dir(folder):
        files.make_durable(path)


def cached(experiment: Experiment, checkpoint: Checkpoint) -> str:
    """Returns the folder of the converted model, which the first call makes."""
    ctranslate2_support.check(experiment)
    settings = {key: experiment.hparams.get(key) for key in [*keys.ARCHITECTURE, "max_length"]}
    identity = [
        _REVISION,
        import_extra("ctranslate2", "ctranslate2").__version__,
        store.weights_digest(checkpoint),
        dataclasses.asdict(experiment.task),
        settings,
    ]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    folder = files.cache_dir("ctranslate2", digest[:32])
    if not files.is_dir(folder):
        logger.info("Converting it for CTranslate2, once, into %s", folder)
        try:
            with files.staged(folder) as staging:
                convert(experiment, checkpoint, staging)
        except OSError:
            if not files.is_dir(folder):  # Else another process was faster.
                raise
    checkpoint.held.clear()
    return folder


class _Weights:
    def __init__(self, values: Mapping[str, np.ndarray], source: str) -> None:
        self._left = dict(values)
        self._source = source

    def take(self, name: str, *shape: int) -> np.ndarray:
        if name not in self._left:
            raise self._misfit(name, "is not in the checkpoint")
        value = self._left.pop(name)
        if value.shape != shape:
            raise self._misfit(name, f"is {value.shape} in the checkpoint and {shape} in the model")
        return value.astype("float32", copy=False)

    def check_all_taken(self) -> None:
        if self._left:
            more = f", nor are {len(self._left) - 1} more" if len(self._left) > 1 else ""
            raise self._misfit(min(self._left), f"is not in the model{more}")

    def _misfit(self, name: str, fault: str) -> UserError:
        return UserError(
            f"{self._source} does not fit this model. Were the problem, the vocabulary, the model "
            f"and the hparams the same in training?\n  {name}: {fault}"
        )


class _Converter:
    """Fills CTranslate2's specification. Its tokens are t2t's ids, written as strings."""

    def __init__(self, specs: Any, experiment: Experiment, weights: _Weights) -> None:
        self._specs = specs
        self._task = experiment.task
        self._hparams = hparams = experiment.hparams
        self._take = weights.take
        self._width = hparams.hidden_size
        self._attention_width = hparams.attention_key_channels or self._width
        self._is_pre_norm = ctranslate2_support.is_pre_norm(hparams)
        self._is_relative = hparams.self_attention_type == "dot_product_relative"

    def build(self) -> Any:
        hparams, specs = self._hparams, self._specs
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
        """The inputs', the targets' and the softmax's, shared as in `modalities.build`."""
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
        layers = self._hparams.num_encoder_layers or self._hparams.num_hidden_layers
        encoder = self._stack(self._specs.TransformerEncoderSpec, "encoder/stack", layers)
        encoder.embeddings[0].weight = self._embeddings(table)
        if self._hparams.use_target_space_embedding:
            spaces = self._take("encoder/target_spaces", TARGET_SPACES, self._width)
            # Positions are never quantised, and leave a shared table shared.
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
        table = np.zeros((MAX_POSITIONS, self._width), "float32")
        if self._hparams.pos == "emb":
            learned = self._take(f"{scope}/positions/table", self._hparams.max_length, self._width)
            table[: len(learned)] = learned[:MAX_POSITIONS]
        elif self._hparams.pos == "timing":
            frequencies = sinusoid_frequencies(self._width)
            angles = np.arange(MAX_POSITIONS, dtype="float32")[:, None] * frequencies
            table[:, : 2 * len(frequencies)] = np.hstack([np.sin(angles), np.cos(angles)])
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
