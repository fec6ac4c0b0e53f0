"""Transformer hparams sets that were tuned for the memory of a TPU. They run on any device."""

from t2t import registry
from t2t.hparams import HParams, RangedHParams
from t2t.models.transformer.hparams import (
    transformer_base,
    transformer_base_range,
    transformer_big,
    transformer_big_enfr,
    transformer_clean_big,
    transformer_small,
    transformer_tiny,
)


def update_hparams_for_tpu(hparams: HParams) -> HParams:
    """Saves memory with Adafactor, short batches and shared dropout masks. Changes `hparams`."""
    changes = {
        "attention_dropout_broadcast_dims": "0,1",
        "batch_size": min(hparams.batch_size, 2048),
        "layer_prepostprocess_dropout_broadcast_dims": "1",
        "learning_rate_schedule": "rsqrt_decay",
        "learning_rate_warmup_steps": 10000,
        "max_length": 64,
        "optimizer": "Adafactor",
        "relu_dropout_broadcast_dims": "1",
        "symbol_modality_num_shards": 1,
    }
    for name, value in changes.items():
        setattr(hparams, name, value)
    return hparams


@registry.register_hparams
def transformer_tpu() -> HParams:
    return update_hparams_for_tpu(transformer_base())


@registry.register_hparams
def transformer_packed_tpu() -> HParams:
    return transformer_tpu()


@registry.register_hparams
def transformer_tpu_bf16_activation() -> HParams:
    return transformer_tpu().replace(activation_dtype="bfloat16")


@registry.register_hparams
def transformer_tpu_with_conv() -> HParams:
    return transformer_tpu().replace(ffn_layer="conv_relu_conv", num_heads=4)


@registry.register_hparams
def transformer_tpu_1b() -> HParams:
    """About a billion weights."""
    return transformer_tpu().replace(
        activation_dtype="bfloat16",
        batch_size=1024,
        filter_size=8192,
        hidden_size=2048,
        num_hidden_layers=8,
        shared_embedding_and_softmax_weights=False,
        weight_dtype="bfloat16",
    )


@registry.register_hparams
def transformer_tiny_tpu() -> HParams:
    return update_hparams_for_tpu(transformer_tiny())


@registry.register_hparams
def transformer_small_tpu() -> HParams:
    return update_hparams_for_tpu(transformer_small())


@registry.register_hparams
def transformer_big_tpu() -> HParams:
    return update_hparams_for_tpu(transformer_big())


@registry.register_hparams
def transformer_big_enfr_tpu() -> HParams:
    return update_hparams_for_tpu(transformer_big_enfr()).replace(num_heads=8)


@registry.register_hparams
def transformer_clean_big_tpu() -> HParams:
    return update_hparams_for_tpu(transformer_clean_big())


@registry.register_hparams
def transformer_lm_tpu_0() -> HParams:
    return transformer_clean_big_tpu().replace(
        batch_size=4096,
        layer_prepostprocess_dropout=0.1,
        num_heads=4,
        shared_embedding_and_softmax_weights=False,
    )


@registry.register_hparams
def transformer_lm_tpu_1() -> HParams:
    return transformer_lm_tpu_0().replace(filter_size=8192, hidden_size=2048)


@registry.register_hparams
def lmx_base() -> HParams:
    """A language model. Its variants are named by hidden size (h) and filter size (f)."""
    return transformer_tpu().replace(
        activation_dtype="bfloat16",
        batch_size=4096,
        label_smoothing=0.0,
        max_length=256,
        shared_embedding_and_softmax_weights=False,
    )


@registry.register_hparams
def lmx_h1k_f4k() -> HParams:
    return lmx_base().replace(filter_size=4096, hidden_size=1024)


@registry.register_hparams
def lmx_h1k_f64k() -> HParams:
    return lmx_base().replace(batch_size=2048, filter_size=65536, hidden_size=1024)


@registry.register_hparams
def lmx_h2k_f8k() -> HParams:
    return lmx_base().replace(filter_size=8192, hidden_size=2048)


@registry.register_hparams
def lmx_h3k_f12k() -> HParams:
    return lmx_base().replace(
        batch_size=2048, filter_size=12288, hidden_size=3072, weight_dtype="bfloat16"
    )


@registry.register_hparams
def lmx_h4k_f16k() -> HParams:
    return lmx_base().replace(
        batch_size=1024, filter_size=16384, hidden_size=4096, weight_dtype="bfloat16"
    )


@registry.register_hparams
def lmx_relative() -> HParams:
    """Leaves `max_relative_position` at 0, as Tensor2Tensor does."""
    return lmx_base().replace(
        activation_dtype="float32", self_attention_type="dot_product_relative_v2"
    )


@registry.register_hparams
def lmx_relative_nopos() -> HParams:
    return lmx_relative().replace(pos="none")


@registry.register_ranged_hparams
def transformer_tpu_range(space: RangedHParams) -> None:
    transformer_base_range(space)
    space.set_float("weight_decay", 0.0, 2.0)


@registry.register_ranged_hparams
def transformer_tiny_tpu_range(space: RangedHParams) -> None:
    space.set_float("learning_rate", 0.3, 3.0, space.LOG_SCALE)
    space.set_float("weight_decay", 0.0, 2.0)
