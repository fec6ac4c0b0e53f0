"""The hparams sets of `imagetransformer` that were tuned on TPUs. They run anywhere."""

from t2t import registry
from t2t.hparams import HParams, RangedHParams
from t2t.models.image_transformer.hparams import imagetransformer_tiny
from t2t.models.image_transformer.hparams_categorical import (
    imagetransformer_bas8l_8h_big_uncond_dr03_imgnet,
    imagetransformer_sep_channels_8l,
)


def _for_tpu(hparams: HParams) -> HParams:
    return hparams.replace(
        batch_size=4,
        optimizer="Adafactor",
        learning_rate_schedule="rsqrt_decay",
        learning_rate_warmup_steps=6000,
    )


@registry.register_hparams
def imagetransformer_base_tpu() -> HParams:
    return _for_tpu(imagetransformer_bas8l_8h_big_uncond_dr03_imgnet()).replace(
        block_length=128, learning_rate=0.2, num_decoder_layers=12, num_heads=4
    )


@registry.register_hparams
def imagetransformer_base_imagenet_tpu() -> HParams:
    return imagetransformer_base_tpu().replace(layer_prepostprocess_dropout=0.1)


@registry.register_hparams
def imagetransformer_tiny_tpu() -> HParams:
    return _for_tpu(imagetransformer_tiny()).replace(
        batch_size=2, hidden_size=16, num_heads=2, num_hidden_layers=2
    )


@registry.register_hparams
def imagetransformer_sep_channels_8l_tpu() -> HParams:
    return _for_tpu(imagetransformer_sep_channels_8l())


@registry.register_hparams
def imagetransformer_b10l_4h_big_uncond_dr03_tpu() -> HParams:
    return imagetransformer_base_tpu().replace(filter_size=1024, num_decoder_layers=10)


@registry.register_hparams
def imagetransformer_b10l_dr03_moe_tpu() -> HParams:
    return imagetransformer_b10l_4h_big_uncond_dr03_tpu().replace(ffn_layer="local_moe_tpu")


@registry.register_hparams
def imagetransformer_b10l_4h_big_uncond_dr03_lr025_tpu() -> HParams:
    return _for_tpu(imagetransformer_bas8l_8h_big_uncond_dr03_imgnet()).replace(
        learning_rate=0.25, learning_rate_warmup_steps=8000, num_decoder_layers=10, num_heads=4
    )


@registry.register_hparams
def imagetransformer_b12l_4h_big_uncond_dr03_tpu() -> HParams:
    return imagetransformer_base_tpu().replace(filter_size=1024, learning_rate=0.1)


@registry.register_hparams
def imagetransformer_b12l_4h_big_uncond_dr03_lr025_tpu() -> HParams:
    return imagetransformer_b12l_4h_big_uncond_dr03_tpu().replace(
        learning_rate=0.25, learning_rate_warmup_steps=5000
    )


@registry.register_hparams
def imagetransformer_b12l_4h_b256_uncond_dr03_tpu() -> HParams:
    return _for_tpu(imagetransformer_bas8l_8h_big_uncond_dr03_imgnet()).replace(
        learning_rate=0.5,
        learning_rate_warmup_steps=4000,
        num_decoder_layers=12,
        num_heads=4,
        unconditional=True,
    )


@registry.register_hparams
def imagetransformer_b12l_4h_b256_uncond_dr03_rel_tpu() -> HParams:
    return imagetransformer_b12l_4h_b256_uncond_dr03_tpu().replace(
        dec_attention_type="rel_local_1d", shared_rel=True
    )


@registry.register_hparams
def imagetransformer_b12l_4h_b128_h512_uncond_dr03_tpu() -> HParams:
    return imagetransformer_base_tpu()


@registry.register_hparams
def imagetransformer_b12l_4h_b128_h512_uncond_dr01_im() -> HParams:
    return imagetransformer_b12l_4h_b256_uncond_dr03_tpu().replace(
        layer_prepostprocess_dropout=0.1, learning_rate_warmup_steps=6000
    )


@registry.register_hparams
def imagetransformer_b12l_4h_uncond_dr03_tpu() -> HParams:
    return imagetransformer_b12l_4h_b256_uncond_dr03_tpu().replace(learning_rate=0.2)


@registry.register_hparams
def imagetransformer_b12l_4h_b128_uncond_dr03_tpu() -> HParams:
    return _for_tpu(imagetransformer_bas8l_8h_big_uncond_dr03_imgnet()).replace(
        batch_size=2,
        block_length=128,
        hidden_size=256,
        layer_prepostprocess_dropout=0.1,
        learning_rate_warmup_steps=10000,
        num_decoder_layers=12,
        num_heads=4,
    )


@registry.register_hparams
def imagetransformer_b12l_8h_b256_uncond_dr03_tpu() -> HParams:
    return _for_tpu(imagetransformer_bas8l_8h_big_uncond_dr03_imgnet()).replace(
        batch_size=2, num_decoder_layers=12
    )


@registry.register_hparams
def imagetransformer_b10l_4h_big_uncond_dr01_tpu() -> HParams:
    return imagetransformer_b12l_4h_big_uncond_dr03_tpu().replace(
        batch_size=1,
        filter_size=4096,
        hidden_size=1024,
        layer_prepostprocess_dropout=0.1,
        num_decoder_layers=10,
    )


@registry.register_ranged_hparams
def imagetransformer_cifar_tpu_range(space: RangedHParams) -> None:
    space.set_discrete("block_length", [128, 256, 512])
    space.set_categorical("dec_attention_type", ["rel_local_1d", "local_1d"])
    space.set_discrete("hidden_size", [256, 512, 1024])
    space.set_float("learning_rate", 0.01, 1.0, RangedHParams.LOG_SCALE)
    space.set_discrete("num_decoder_layers", [8, 10, 12, 14, 16])
