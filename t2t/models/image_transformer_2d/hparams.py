"""The hparams sets of `imagetransformer2d`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.image_transformer.hparams import image_transformer_base

_ONLY_IN_1D = ("gap_sizes", "likelihood", "moe_overhead_eval", "moe_overhead_train", "num_mixtures")


@registry.register_hparams
def image_transformer2d_base() -> HParams:
    shared = image_transformer_base().values()
    return HParams(**{key: shared[key] for key in shared if key not in _ONLY_IN_1D}).replace(
        batch_size=1,
        max_length=256,
        num_decoder_layers=8,
        dec_attention_type="local_2d",
        query_shape=[16, 16],
        memory_flange=[16, 32],
        enc_attention_type="global",
        # Without effect
        moe_loss_coef=0.01,
        moe_num_experts=64,
        num_hidden_layers=4,
    )


@registry.register_hparams
def imagetransformer2d_base() -> HParams:
    return image_transformer2d_base().replace(block_raster_scan=True)


@registry.register_hparams
def imagetransformer2d_tiny() -> HParams:
    return imagetransformer2d_base().replace(hidden_size=64, num_decoder_layers=2)


@registry.register_hparams
def imagetransformer2d_base_8l_8_16() -> HParams:
    return image_transformer2d_base().replace(memory_flange=[8, 16])


@registry.register_hparams
def imagetransformer2d_base_8l_8_16_ls() -> HParams:
    return imagetransformer2d_base_8l_8_16().replace(label_smoothing=0.05)


@registry.register_hparams
def imagetransformer2d_base_8l_8_16_big() -> HParams:
    return imagetransformer2d_base_8l_8_16().replace(filter_size=1024)


@registry.register_hparams
def imagetransformer2d_base_8l_8_16_big_16k() -> HParams:
    return imagetransformer2d_base_8l_8_16_big().replace(learning_rate_warmup_steps=16000)


@registry.register_hparams
def imagetransformer2d_base_12l_8_16_big() -> HParams:
    return imagetransformer2d_base_8l_8_16_big().replace(
        num_decoder_layers=12, sampling_method="random", beam_size=1
    )


@registry.register_hparams
def imagetransformer2d_base_14l_8_16_big() -> HParams:
    return imagetransformer2d_base_8l_8_16_big().replace(num_decoder_layers=14)


@registry.register_hparams
def imagetransformer2d_base_14l_8_16_big_uncond() -> HParams:
    return imagetransformer2d_base_14l_8_16_big().replace(unconditional=True)


@registry.register_hparams
def imagetransformer2d_base_8l_8_32_big() -> HParams:
    """For CIFAR-10."""
    return image_transformer2d_base().replace(
        hidden_size=1024,
        filter_size=2048,
        num_heads=16,
        query_shape=[8, 16],
        memory_flange=[0, 32],
        layer_prepostprocess_dropout=0.3,
        unconditional=0,
    )


def _for_64_pixels() -> HParams:
    return image_transformer2d_base().replace(
        filter_size=2048, layer_prepostprocess_dropout=0.1, max_length=14000
    )


@registry.register_hparams
def imagetransformer2d_base_8l_8_64_64by64() -> HParams:
    return _for_64_pixels().replace(query_shape=[8, 64], memory_flange=[4, 32], unconditional=0)


@registry.register_hparams
def imagetransformer2d_base_12l_8_64_64by64() -> HParams:
    return imagetransformer2d_base_8l_8_64_64by64().replace(num_decoder_layers=12)


@registry.register_hparams
def imagetransformer_base_10l_8h_big_uncond_dr03_dan_64_2d() -> HParams:
    return _for_64_pixels().replace(img_len=64, memory_flange=[8, 8], unconditional=True)
