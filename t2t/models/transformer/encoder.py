"""The Transformer's encoder alone."""

from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.precision import full
from t2t.models.model import Model
from t2t.models.transformer_parts import Encoder
from t2t.tensors import Features, Tensor


@registry.register_model
class TransformerEncoder(Model):
    """Classifies its input, or tags it: target n is predicted from input position n."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        if not task.has_inputs:
            raise UserError("transformer_encoder needs a problem with inputs. Use transformer.")
        self.encoder = Encoder(hparams, task.target_space_id)

    def body(self, features: Features, training: bool) -> Tensor:
        vectors, present = self.encoder(features, training=training)
        mask = ops.cast(present, vectors.dtype)[..., None]
        if self.task.is_classification or self.task.is_regression:
            if self.repeats_original_scores:
                return vectors  # The modality then averages over the padding too.
            count = ops.maximum(ops.sum(full(mask), axis=1, keepdims=True), 1.0)
            return ops.sum(full(vectors * mask), axis=1, keepdims=True) / count
        length = ops.shape(features["targets"])[1]
        return ops.pad(vectors * mask, [(0, 0), (0, length), (0, 0)])[:, :length]
