"""A model of your own. Use it with --t2t_usr_dir=examples/custom_model --model=gru_attention."""

import keras
from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.models.model import Model
from t2t.tensors import Features, Tensor


@registry.register_model
class GruAttention(Model):
    """A recurrent encoder and decoder with attention. Embeddings, loss and search are t2t's."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        width = hparams.hidden_size
        self.encoder = keras.layers.GRU(width, return_sequences=True, name="encoder")
        self.decoder = keras.layers.GRU(width, return_sequences=True, name="decoder")
        self.mix = keras.layers.Dense(width, name="mix")

    def body(self, features: Features, training: bool) -> Tensor:
        memory = self.encoder(features["inputs"])  # [batch, input length, width]
        # Each position may only read the targets before it.
        states = self.decoder(ops.pad(features["targets"], [(0, 0), (1, 0), (0, 0)])[:, :-1])
        is_token = features["inputs_raw"][:, None, :] != 0
        scores = ops.cast(ops.einsum("btd,bsd->bts", states, memory), "float32")
        weights = ops.softmax(ops.where(is_token, scores, -1e9))
        context = ops.matmul(ops.cast(weights, memory.dtype), memory)
        return self.mix(ops.concatenate([states, context], axis=-1))


@registry.register_hparams
def gru_attention_small() -> HParams:
    return registry.hparams("basic_1").replace(
        batch_size=1024,
        learning_rate_schedule="constant*linear_warmup*budget_decay",
        learning_rate_constant=0.01,
    )
