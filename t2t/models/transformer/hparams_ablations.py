"""`transformer_base` with one value changed."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.transformer.hparams import transformer_base


@registry.register_hparams
def transformer_h1() -> HParams:
    return transformer_base().replace(num_heads=1)


@registry.register_hparams
def transformer_h4() -> HParams:
    return transformer_base().replace(num_heads=4)


@registry.register_hparams
def transformer_h16() -> HParams:
    return transformer_base().replace(num_heads=16)


@registry.register_hparams
def transformer_h32() -> HParams:
    return transformer_base().replace(num_heads=32)


@registry.register_hparams
def transformer_k128() -> HParams:
    return transformer_base().replace(attention_key_channels=128)


@registry.register_hparams
def transformer_k256() -> HParams:
    return transformer_base().replace(attention_key_channels=256)


@registry.register_hparams
def transformer_l2() -> HParams:
    return transformer_base().replace(num_hidden_layers=2)


@registry.register_hparams
def transformer_l4() -> HParams:
    return transformer_base().replace(num_hidden_layers=4)


@registry.register_hparams
def transformer_l8() -> HParams:
    return transformer_base().replace(num_hidden_layers=8)


@registry.register_hparams
def transformer_l10() -> HParams:
    return transformer_base().replace(num_hidden_layers=10)


@registry.register_hparams
def transformer_hs256() -> HParams:
    return transformer_base().replace(hidden_size=256)


@registry.register_hparams
def transformer_hs1024() -> HParams:
    return transformer_base().replace(hidden_size=1024)


@registry.register_hparams
def transformer_ff1024() -> HParams:
    return transformer_base().replace(filter_size=1024)


@registry.register_hparams
def transformer_ff4096() -> HParams:
    return transformer_base().replace(filter_size=4096)


@registry.register_hparams
def transformer_dr0() -> HParams:
    return transformer_base().replace(layer_prepostprocess_dropout=0.0)


@registry.register_hparams
def transformer_dr2() -> HParams:
    return transformer_base().replace(layer_prepostprocess_dropout=0.2)


@registry.register_hparams
def transformer_ls0() -> HParams:
    return transformer_base().replace(label_smoothing=0.0)


@registry.register_hparams
def transformer_ls2() -> HParams:
    return transformer_base().replace(label_smoothing=0.2)
