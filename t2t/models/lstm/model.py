"""The four LSTMs from sequence to sequence, and their encoder alone."""

from typing import Any, ClassVar

from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.errors import NoAttentionError, UserError
from t2t.hparams import HParams
from t2t.modalities.build import build_modalities
from t2t.modalities.modality import Modality
from t2t.models.lstm.decoder import Decoder, State, output_width
from t2t.models.lstm.layers import Encoder, reverse
from t2t.models.model import Model
from t2t.search.loop import Start
from t2t.tensors import Features, Tensor


@registry.register_model
class LSTMSeq2seq(Model):
    """The decoder starts from the encoder's last state. Without inputs, it is a language model."""

    attends: ClassVar[bool] = False
    is_bidirectional: ClassVar[bool] = False
    reads_prefix = False

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        if self.attends and not task.has_inputs:
            raise UserError(f"{self.name} needs a problem with inputs. Use lstm_seq2seq.")
        self.encoder = Encoder(hparams, self.is_bidirectional) if task.has_inputs else None
        self.decoder = Decoder(hparams, self._decoder_width, self.attends)

    def make_modalities(self) -> dict[str, Modality]:
        width = output_width(self.hparams, self._decoder_width, self.attends)
        modalities = build_modalities(self.task, self.hparams, width)
        if modalities["targets"].width != width:
            raise UserError(
                f"The decoder gives {width} values and the embeddings have hidden_size="
                f"{self.hparams.hidden_size}, so set shared_embedding_and_softmax_weights=False."
            )
        return modalities

    def body(self, features: Features, training: bool) -> Tensor:
        return self.decoder.vectors(self._unroll(features, training)[0])

    def attention_weights(self, features: Features) -> dict[str, list[Tensor]]:
        if self.decoder.attention is None:
            raise NoAttentionError(f"The model {self.name} has no attention to show.")
        states, memory = self._unroll(self.embed(features), training=False)
        return {
            "cross": [self.decoder.attention.token_weights(states["layers"][-1].hidden, memory)]
        }

    def start_decoding(self, features: Features) -> Start:
        state, memory = self._encode(self.embed(features), training=False)
        ids = ops.zeros((ops.shape(next(iter(features.values())))[0],), "int32")
        return Start(ids, 0, memory, state, has_slots=False)

    def decoding_step(
        self, ids: Tensor, index: Tensor, memory: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        targets = self.modalities["targets"]
        state = self.decoder.step(cache, targets.embed(ids[:, None])[:, 0], memory, masks=[])
        return targets.logits(self.decoder.vectors(state)[:, None])[:, 0], state

    @property
    def _decoder_width(self) -> int:
        return self.hparams.hidden_size * (2 if self.is_bidirectional else 1)

    def _unroll(self, features: Features, training: bool) -> tuple[State, Features]:
        state, memory = self._encode(features, training, self.repeats_original_scores)
        x = features["targets"]
        if self.task.is_classification:
            x = ops.zeros((ops.shape(x)[0], 1, self.hparams.hidden_size), x.dtype)
        x = ops.pad(x, [(0, 0), (1, 0), (0, 0)])[:, :-1]
        return self.decoder.unroll(x, state, memory, training), memory

    def _encode(
        self, features: Features, training: bool, sees_padding: bool = False
    ) -> tuple[State, Features]:
        """Returns the decoder's first state, and what it attends to."""
        if self.encoder is None:
            rows = ops.shape(next(iter(features.values())))[0]
            return self.decoder.first_state(self.decoder.stack.zero_states(rows)), {}
        vectors, lengths, layers = self.encoder(features["inputs"], training=training)
        if sees_padding and self.hparams.max_area_width == 1:
            # Tensor2Tensor attended to the padding too, unless it attended to areas.
            lengths = ops.zeros_like(lengths) + ops.max(lengths)
        attention = self.decoder.attention
        memory = attention.remember(vectors, lengths) if attention else {}
        return self.decoder.first_state(layers), memory


@registry.register_model
class LSTMSeq2seqAttention(LSTMSeq2seq):
    """Each step of the decoder attends to the encoder's outputs."""

    attends = True


@registry.register_model
class LSTMSeq2seqBidirectionalEncoder(LSTMSeq2seq):
    """The encoder reads in both directions, and the decoder is twice as wide."""

    is_bidirectional = True


@registry.register_model
class LSTMSeq2seqAttentionBidirectionalEncoder(LSTMSeq2seq):
    """A bidirectional encoder, and a decoder with attention."""

    attends = True
    is_bidirectional = True


@registry.register_model
class LSTMEncoder(Model):
    """Classifies its input, or tags it: target n is predicted from the input from position n on."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        if not task.has_inputs:
            raise UserError("lstm_encoder needs a problem with inputs. Use lstm_seq2seq.")
        self.encoder = Encoder(hparams, bidirectional=False)

    def body(self, features: Features, training: bool) -> Tensor:
        vectors, lengths, _ = self.encoder(features["inputs"], training=training)
        if self.task.is_classification:
            if self.repeats_original_scores:
                return vectors  # The modality's mean then counts the padding too.
            counts = ops.cast(ops.maximum(lengths, 1), "float32")[:, None, None]
            return ops.sum(vectors, axis=1, keepdims=True) / counts
        if self.hparams.get("tags_in_reverse"):  # Tensor2Tensor's taggers learned in this order.
            vectors = reverse(vectors, lengths)
        length = ops.shape(features["targets"])[1]
        return ops.pad(vectors, [(0, 0), (0, length), (0, 0)])[:, :length]
