"""BERT (Devlin et al., 2019), pretrained as a masked LM or as ELECTRA (Clark et al., 2020)."""

import re
from collections.abc import Collection

import keras
from keras import ops

from t2t import backend, registry
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.attention_bias import MASKED_LOGIT
from t2t.layers.dropout import Dropout, random_bits
from t2t.layers.linear import Linear
from t2t.layers.precision import full
from t2t.modalities import cross_entropy
from t2t.modalities.class_label import ClassLabelModality
from t2t.modalities.initializer import initializer_of
from t2t.modalities.modality import Modality
from t2t.models.bert import masking
from t2t.models.bert.layers import (
    Embeddings,
    Encoder,
    MaskedLMHead,
    ReplacedTokenHead,
    in_second_segment,
)
from t2t.models.model import Model, Output, per_example
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import PAD_ID
from t2t.text.wordpiece_encoder import CLASS_ID, FIRST_PIECE_ID, MASK_ID, SEPARATOR_ID

_MASKED_LM_METRICS = ("masked_accuracy", "masked_loss")
_DETECTION_METRICS = ("detection_accuracy", "detection_loss", "original_share")


@registry.register_model
class Bert(Model):
    """The problem chooses the head: for a label, for a span, or for pretraining on text alone."""

    # On a CPU, compiling each shape takes a minute, and XLA's matmuls are no faster than oneDNN's.
    suits_xla_on_cpu = False

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.encoder = Encoder(hparams, name="encoder")
        width, initializer = hparams.hidden_size, initializer_of(hparams)
        self.generator = None
        if task.is_classification:
            self.pooler = Linear(width, width, initializer, name="pooler")
            self.dropout = Dropout(hparams.layer_prepostprocess_dropout)
        elif task.finds_spans:
            self.spans = Linear(width, 2, initializer, name="spans")
            self.own_metrics = ("window_accuracy",)
        else:
            self.seeds = keras.random.SeedGenerator(name="seeds")
            self.own_metrics = _MASKED_LM_METRICS
            if hparams.pretraining == "electra":
                self.generator = Encoder(hparams, hparams.generator_share, name="generator")
                self.detector = ReplacedTokenHead(hparams)
                self.own_metrics += _DETECTION_METRICS
                # The loss also rises as the generator learns to fool the detector.
                self.headline_metric = "masked_loss"
            width = (self.generator or self.encoder).width
            self.piece_head = MaskedLMHead(width, self.embeddings.pieces.shape, hparams)

    def make_modalities(self) -> dict[str, Modality]:
        task, hparams = self.task, self.hparams
        side = "inputs" if task.has_inputs else "targets"
        is_supervised = task.is_classification or task.finds_spans
        if task.modalities[side] != ModalityType.SYMBOL or is_supervised != task.has_inputs:
            raise UserError(
                "bert labels texts, finds answers in them, or pretrains on text alone. Use "
                "labeled_text, answer_spans or plain_text. See docs/models/bert.md."
            )
        self.embeddings = Embeddings(task.vocab_sizes[side], hparams)
        modalities: dict[str, Modality] = {side: self.embeddings}
        if task.is_classification:
            sizes = task.vocab_sizes["targets"], hparams.hidden_size
            modalities["targets"] = ClassLabelModality(
                *sizes, initializer_of(hparams), name="targets"
            )
        return modalities

    def call(self, features: Features, training: bool = False) -> Output:
        if self.task.is_classification:
            return super().call(features, training)
        if self.task.finds_spans:
            return self._span_output(features, training)
        ids = self.embeddings.add_special_tokens(features["targets"])
        return self._pretraining_output(ids, training)

    def embed(self, features: Features, training: bool = False) -> Features:
        return features  # `hidden_states` embeds, once the special tokens are added.

    def body(self, features: Features, training: bool) -> Tensor:
        ids = self.embeddings.add_special_tokens(features["inputs"])
        states = self.hidden_states(ids, training)
        return self.dropout(ops.tanh(self.pooler(states[:, :1])), training=training)

    def is_head(self, weight_name: str) -> bool:
        return not weight_name.startswith(("embeddings/", "encoder/"))

    def layer_depths(self, weight_names: Collection[str]) -> dict[str, int]:
        """Counts from the heads, at depth 0, down through the encoder to the embeddings."""
        layers = {
            name: int(found[1])
            for name in weight_names
            if (found := re.match(r"encoder/stack/layer_(\d+)/", name))
        }
        top = max(layers.values(), default=-1) + 1
        bottom = ("embeddings/", "encoder/projection/")
        return {
            name: top + 1 if name.startswith(bottom) else top - layers.get(name, top)
            for name in weight_names
        }

    def hidden_states(self, ids: Tensor, training: bool = False) -> Tensor:
        """Returns the last layer's vectors for ids with their special tokens."""
        return self.encoder(self.embeddings.embed(ids, training), ids, training=training)

    def span_logits(self, ids: Tensor, training: bool = False) -> Tensor:
        """Scores starts and ends in a window, [batch, 2, length]. [CLS] stands for none."""
        logits = ops.swapaxes(full(self.spans(self.hidden_states(ids, training))), 1, 2)
        in_passage = in_second_segment(ids) & (ids != SEPARATOR_ID) & (ids != PAD_ID)
        return ops.where((in_passage | (ids == CLASS_ID))[:, None], logits, MASKED_LOGIT)

    def piece_logits(self, ids: Tensor, positions: Tensor, training: bool = False) -> Tensor:
        """Scores the pieces for `positions`, [batch, slots], which count [CLS]."""
        states = backend.gather_rows(self.piece_states(ids, training), positions)
        return self.piece_head(states, self.embeddings.pieces)

    def piece_states(self, ids: Tensor, training: bool = False) -> Tensor:
        """Returns the vectors that `piece_head` reads."""
        encoder = self.generator or self.encoder
        return encoder(self.embeddings.embed(ids, training), ids, training=training)

    def _span_output(self, features: Features, training: bool) -> Output:
        logits = self.span_logits(self.embeddings.add_special_tokens(features["inputs"]), training)
        targets = features["targets"]
        losses = cross_entropy.from_logits(logits, targets, 0.0)
        is_correct = ops.all(ops.argmax(logits, axis=2) == targets, axis=1)
        losses = {"targets": ops.mean(losses, axis=1)}
        return per_example(features, losses, {"window_accuracy": is_correct}, logits)

    def _pretraining_output(self, ids: Tensor, training: bool) -> Output:
        hparams = self.hparams
        uniform = (
            masking.HashedUniform(random_bits([ops.shape(ids)[0]], self.seeds.next()))
            if training
            else masking.HashedUniform.from_ids(ids)
        )
        masked = masking.select_positions(ids, hparams.mask_rate, uniform)
        rates = (0.85, 0.0) if self.generator else (0.8, 0.1)  # As in each paper's own code.
        corrupted = masking.corrupt(masked, *rates, self.task.vocab_sizes["targets"], uniform)
        logits = self.piece_logits(masked.put(ids, corrupted), masked.positions, training)
        smoothing = hparams.label_smoothing if training else 0.0
        nll = cross_entropy.from_logits(logits, masked.original_ids, smoothing)
        weights = full(masked.is_used)
        losses = {"targets": ops.sum(nll * weights)}
        # The metrics count only [MASK] positions, where copying the input gains nothing.
        is_correct = ops.argmax(logits, axis=-1) == masked.original_ids
        is_mask = masked.is_used & (corrupted == MASK_ID)
        measures = _sums(_MASKED_LM_METRICS, (is_correct, nll), is_mask)
        if self.generator:
            replaced = masked.put(ids, masking.sample(logits, uniform))
            measures |= self._detection_measures(ids, replaced, training)
            # The trainer divides by the number of masked pieces, but this sum is over all pieces.
            factor = hparams.detection_weight * hparams.mask_rate
            losses["detection"] = factor * measures["detection_loss"][0]
        return Output(logits, weights, losses, measures)

    def _detection_measures(self, ids: Tensor, corrupted: Tensor, training: bool) -> Features:
        logits = self.detector(self.hidden_states(corrupted, training))
        is_replaced = corrupted != ids
        nll = ops.binary_crossentropy(full(is_replaced), logits, from_logits=True)
        values = (logits > 0) == is_replaced, nll, ~is_replaced
        return _sums(_DETECTION_METRICS, values, ids >= FIRST_PIECE_ID)


def _sums(names: tuple[str, ...], values: tuple[Tensor, ...], counted: Tensor) -> Features:
    weights = full(counted)
    return {
        name: (ops.sum(full(value) * weights), ops.sum(weights))
        for name, value in zip(names, values, strict=True)
    }
