"""The hparams set of `t5`. A checkpoint brings its own sizes."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.pretrained.hparams import pretrained_base


@registry.register_hparams
def t5_small() -> HParams:
    return pretrained_base().replace(
        hidden_size=512,
        filter_size=2048,
        num_heads=8,
        num_hidden_layers=6,
        norm_type="rms",
        pos="buckets",
        relative_buckets=32,
        max_relative_position=128,
        scale_attention=False,
        scale_outputs=True,
        use_bias=False,
        max_length=256,
        learning_rate_constant=5e-4,  # Its weights are about ten times the size of BART's.
    )
