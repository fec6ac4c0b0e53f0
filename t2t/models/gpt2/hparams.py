"""The hparams set of `gpt2`. A checkpoint brings its own sizes."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.pretrained.hparams import pretrained_base


@registry.register_hparams
def gpt2_small() -> HParams:
    return pretrained_base().replace(
        hidden_size=768,
        filter_size=3072,
        num_heads=12,
        num_hidden_layers=12,
        norm_epsilon=1e-5,
        pos="emb",
        max_positions=1024,
        max_length=1024,
        batch_size=1024,
        ffn_activation="gelu_tanh",
        learning_rate_constant=1e-4,
    )
