"""The hparams sets of `imagetransformer` that give each channel of a pixel 256 classes."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.image_transformer.hparams import (
    image_transformer_base,
    imagetransformer_base,
    imagetransformer_tiny,
)


@registry.register_hparams
def imagetransformer_cifar10_base() -> HParams:
    return image_transformer_base().replace(
        filter_size=2048,
        layer_prepostprocess_dropout=0.3,
        learning_rate=0.5,
        num_heads=4,
        unconditional=True,
    )


@registry.register_hparams
def imagetransformer_sep_channels_8l_8h() -> HParams:
    return imagetransformer_base().replace(
        batch_size=1, num_hidden_layers=8, sampling_method="random"
    )


@registry.register_hparams
def imagetransformer_base_12l_8h_big() -> HParams:
    return imagetransformer_sep_channels_8l_8h().replace(
        beam_size=1, block_width=256, filter_size=1024
    )


@registry.register_hparams
def imagetransformer_base_14l_8h_big() -> HParams:
    return imagetransformer_base_12l_8h_big().replace(num_decoder_layers=14)


@registry.register_hparams
def imagetransformer_base_14l_8h_big_dr01() -> HParams:
    return imagetransformer_base_14l_8h_big().replace(layer_prepostprocess_dropout=0.1)


@registry.register_hparams
def imagetransformer_bas8l_8h_big_uncond_dr03_imgnet() -> HParams:
    return imagetransformer_base_14l_8h_big_dr01().replace(
        filter_size=2048, layer_prepostprocess_dropout=0.3, num_decoder_layers=8
    )


@registry.register_hparams
def imagetransformer_imagenet32_base() -> HParams:
    return imagetransformer_cifar10_base().replace(layer_prepostprocess_dropout=0.1)


@registry.register_hparams
def imagetransformer_base_rel() -> HParams:
    return imagetransformer_base().replace(dec_attention_type="rel_local_1d")


@registry.register_hparams
def imagetransformer_sep_channels() -> HParams:
    return imagetransformer_base().replace(hidden_size=256, num_heads=4)


@registry.register_hparams
def imagetransformer_sep_channels_8l() -> HParams:
    return imagetransformer_base().replace(
        filter_size=256, hidden_size=256, num_heads=4, num_hidden_layers=8, sampling_method="random"
    )


@registry.register_hparams
def imagetransformer_sep_channels_8l_multipos3() -> HParams:
    return imagetransformer_sep_channels_8l().replace(kv_filter_width=3, q_filter_width=3)


@registry.register_hparams
def imagetransformer_base_8l_8h_big_cond_dr03_dan() -> HParams:
    return imagetransformer_sep_channels_8l().replace(
        block_width=256,
        filter_size=2048,
        hidden_size=512,
        layer_prepostprocess_dropout=0.3,
        num_decoder_layers=8,
        num_heads=8,
    )


@registry.register_hparams
def imagetransformer_base_10l_8h_big_cond_dr03_dan() -> HParams:
    return imagetransformer_base_8l_8h_big_cond_dr03_dan().replace(num_decoder_layers=10)


@registry.register_hparams
def imagetransformer_base_10l_8h_big_uncond_dr03_dan_64() -> HParams:
    return imagetransformer_base_10l_8h_big_cond_dr03_dan().replace(
        batch_size=1,
        img_len=64,
        layer_prepostprocess_dropout=0.1,
        max_length=14000,
        unconditional=True,
    )


@registry.register_hparams
def imagetransformer_base_8l_8h_big_cond_dr03_dan_128() -> HParams:
    return imagetransformer_base_8l_8h_big_cond_dr03_dan().replace(
        block_length=128, block_width=128
    )


@registry.register_hparams
def imagetransformer_base_10l_8h_big_uncond_dr03_dan() -> HParams:
    return imagetransformer_base_10l_8h_big_cond_dr03_dan()


@registry.register_hparams
def imagetransformer_base_8l_8h_big_cond_dr03_dan_dilated() -> HParams:
    return imagetransformer_base_8l_8h_big_cond_dr03_dan().replace(
        block_length=128,
        block_width=128,
        dec_attention_type="dilated",
        gap_sizes=[0, 16, 64, 0, 16, 64, 128, 0],
        num_memory_blocks=1,
    )


@registry.register_hparams
def imagetransformer_base_8l_8h_big_cond_dr03_dan_dilated_b() -> HParams:
    return imagetransformer_base_8l_8h_big_cond_dr03_dan_dilated().replace(
        block_width=64, num_memory_blocks=2
    )


@registry.register_hparams
def imagetransformer_base_8l_8h_big_cond_dr03_dan_dilated_c() -> HParams:
    return imagetransformer_base_8l_8h_big_cond_dr03_dan_dilated().replace(
        block_width=32, num_memory_blocks=4
    )


@registry.register_hparams
def imagetransformer_base_8l_8h_big_cond_dr03_dan_dilated_d() -> HParams:
    return imagetransformer_base_8l_8h_big_cond_dr03_dan_dilated().replace(
        gap_sizes=[0, 16, 64, 16, 64, 128, 256, 0]
    )


@registry.register_hparams
def imagetransformer1d_base_8l_64by64() -> HParams:
    return image_transformer_base().replace(
        batch_size=1,
        block_length=512,
        block_width=768,
        filter_size=2048,
        layer_prepostprocess_dropout=0.1,
        max_length=14000,
        num_decoder_layers=8,
        unconditional=0,
    )


@registry.register_hparams
def imagetransformer1d_base_12l_64by64() -> HParams:
    return imagetransformer1d_base_8l_64by64().replace(num_decoder_layers=12)


@registry.register_hparams
def imagetransformer_base_12l_8h_big_uncond() -> HParams:
    return imagetransformer_base_12l_8h_big().replace(unconditional=True)


@registry.register_hparams
def imagetransformer_base_14l_8h_big_uncond() -> HParams:
    return imagetransformer_base_12l_8h_big_uncond().replace(num_decoder_layers=14)


@registry.register_hparams
def imagetransformer_sep_channels_12l_16h_imagenet_large() -> HParams:
    return imagetransformer_sep_channels_8l_8h().replace(
        filter_size=2048, learning_rate_warmup_steps=16000, num_heads=16, num_hidden_layers=12
    )


@registry.register_hparams
def imagetransformer_sep_channels_16l_16h_imgnet_lrg_loc() -> HParams:
    return imagetransformer_sep_channels_12l_16h_imagenet_large().replace(
        local_attention=True, num_hidden_layers=16
    )


@registry.register_hparams
def imagetransformer_sep_channels_16l_16h_imgnet_lrg_loc_128() -> HParams:
    return imagetransformer_sep_channels_16l_16h_imgnet_lrg_loc().replace(block_length=128)


@registry.register_hparams
def imagetransformer_sep_output_channels_8l_local_and_global_att() -> HParams:
    return imagetransformer_sep_channels_8l().replace(local_and_global_att=True)


@registry.register_hparams
def imagetransformer_base_10l_16h_big_uncond_dr01_imgnet() -> HParams:
    return imagetransformer_base_14l_8h_big_dr01().replace(
        filter_size=4096, hidden_size=1024, num_decoder_layers=10, num_heads=16
    )


@registry.register_hparams
def imagetransformer_base_10l_16h_big_dr01_imgnet() -> HParams:
    return imagetransformer_base_10l_16h_big_uncond_dr01_imgnet()


@registry.register_hparams
def imagetransformer_sep_channels_8l_8h_local_and_global_att() -> HParams:
    return imagetransformer_sep_channels_8l_8h().replace(
        filter_size=256, hidden_size=256, local_and_global_att=True, num_hidden_layers=4
    )


@registry.register_hparams
def imagetransformer_base_10l_16h_big_dr01_moe_imgnet() -> HParams:
    return imagetransformer_base_10l_16h_big_dr01_imgnet().replace(
        initializer="orthogonal",
        learning_rate_warmup_steps=16000,
        moe_hidden_sizes="4096",
        moe_k=4,
        moe_layers_decoder="2,7",
        moe_loss_coef=0.03,
        moe_num_experts=64,
        scheduled_sampling_prob=0.1,
        scheduled_sampling_warmup_steps=200000,
    )


@registry.register_hparams
def imagetransformer_moe_tiny() -> HParams:
    return imagetransformer_tiny().replace(
        dec_attention_type="moe_local1d",
        moe_hidden_sizes="1024",
        moe_layers_decoder="1",
        moe_loss_coef=0.01,
        moe_num_experts=16,
        num_hidden_layers=3,
    )
