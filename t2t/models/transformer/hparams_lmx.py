"""Transformer language models, named by hidden size (h) and filter size (f)."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.transformer.hparams_tpu import transformer_tpu


@registry.register_hparams
def lmx_base() -> HParams:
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
