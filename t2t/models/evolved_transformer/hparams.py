"""The hparams sets of the Evolved Transformer."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.transformer.hparams import transformer_base, transformer_big, transformer_tiny
from t2t.models.transformer.hparams_tpu import transformer_big_tpu, transformer_tpu

_COSINE = "constant*single_cycle_cos_decay"


def add_evolved_transformer_hparams(hparams: HParams) -> HParams:
    """Its blocks are twice as deep, so it has fewer. The decay is a cosine. Changes `hparams`."""
    hparams.num_encoder_layers, hparams.num_decoder_layers = 3, 4
    hparams.learning_rate_constant /= hparams.learning_rate_warmup_steps**0.5
    hparams.learning_rate_schedule = (
        "constant*linear_warmup*single_cycle_cos_decay*rsqrt_hidden_size"
    )
    return hparams


def _for_tpu(hparams: HParams) -> HParams:
    return add_evolved_transformer_hparams(hparams).replace(
        learning_rate_constant=0.01, learning_rate_schedule=_COSINE
    )


@registry.register_hparams
def evolved_transformer_tiny() -> HParams:
    hparams = add_evolved_transformer_hparams(transformer_tiny())
    return hparams.replace(learning_rate_schedule=_COSINE)


@registry.register_hparams
def evolved_transformer_base() -> HParams:
    return add_evolved_transformer_hparams(transformer_base())


@registry.register_hparams
def evolved_transformer_big() -> HParams:
    return add_evolved_transformer_hparams(transformer_big())


@registry.register_hparams
def evolved_transformer_deep() -> HParams:
    return evolved_transformer_big().replace(
        hidden_size=640, num_decoder_layers=10, num_encoder_layers=9
    )


@registry.register_hparams
def evolved_transformer_base_tpu() -> HParams:
    return _for_tpu(transformer_tpu())


@registry.register_hparams
def evolved_transformer_big_tpu() -> HParams:
    return _for_tpu(transformer_big_tpu())


@registry.register_hparams
def evolved_transformer_tpu_basic() -> HParams:
    return transformer_big_tpu().replace(
        batch_size=8192, max_length=256, num_trainable_top_decoder_layers=-1, print_vars=False
    )
