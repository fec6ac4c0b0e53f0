"""The hparams sets of `transformer_revnet`, whose sublayers read half of `hidden_size`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.transformer.hparams import transformer_big
from t2t.models.transformer.hparams_cpu import transformer_multi30k


@registry.register_hparams
def transformer_revnet_base() -> HParams:
    return transformer_big().replace(learning_rate=0.4)


@registry.register_hparams
def transformer_revnet_big() -> HParams:
    return transformer_revnet_base().replace(
        batch_size=4096, hidden_size=2048, num_heads=32, num_hidden_layers=7
    )


@registry.register_hparams
def transformer_revnet_multi30k() -> HParams:
    """t2t's own, for minutes on a CPU. Its attention is as wide as `transformer_multi30k`'s."""
    return transformer_multi30k().replace(
        attention_key_channels=128, attention_value_channels=128, layer_prepostprocess_dropout=0.1
    )
