"""The hparams sets of `img2img_transformer`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.image_transformer_2d.hparams import imagetransformer2d_base


def _with_post_norm(hparams: HParams) -> HParams:
    return hparams.replace(
        batch_size=2, layer_preprocess_sequence="none", layer_postprocess_sequence="dan"
    )


# Attention in two-dimensional blocks


@registry.register_hparams
def img2img_transformer2d_base() -> HParams:
    return imagetransformer2d_base().replace(
        filter_size=2048,
        layer_preprocess_sequence="n",
        layer_postprocess_sequence="da",
        layer_prepostprocess_dropout=0.1,
        learning_rate=0.2,
        learning_rate_warmup_steps=12000,
    )


@registry.register_hparams
def img2img_transformer2d_q1() -> HParams:
    return img2img_transformer2d_q2().replace(memory_flange=[16, 64])


@registry.register_hparams
def img2img_transformer2d_q2() -> HParams:
    return _with_post_norm(img2img_transformer2d_base())


@registry.register_hparams
def img2img_transformer2d_q3() -> HParams:
    return _with_post_norm(img2img_transformer2d_n44())


@registry.register_hparams
def img2img_transformer2d_n3() -> HParams:
    return img2img_transformer2d_n31().replace(
        num_encoder_layers=4, memory_flange=[16, 16], layer_prepostprocess_dropout=0.0
    )


@registry.register_hparams
def img2img_transformer2d_n24() -> HParams:
    return img2img_transformer2d_n44().replace(hidden_size=1024, layer_prepostprocess_dropout=0.2)


@registry.register_hparams
def img2img_transformer2d_n31() -> HParams:
    return img2img_transformer2d_base().replace(
        num_encoder_layers=6, num_decoder_layers=12, query_shape=[16, 32]
    )


@registry.register_hparams
def img2img_transformer2d_n44() -> HParams:
    return img2img_transformer2d_base().replace(query_shape=[8, 16], memory_flange=[8, 32])


@registry.register_hparams
def img2img_transformer2d_n103() -> HParams:
    return img2img_transformer2d_n31().replace(query_shape=[8, 32], memory_flange=[8, 64])


@registry.register_hparams
def img2img_transformer2d_tiny() -> HParams:
    return img2img_transformer2d_base().replace(
        batch_size=4,
        hidden_size=128,
        filter_size=128,
        max_length=128,
        num_decoder_layers=2,
        num_heads=4,
    )


@registry.register_hparams
def img2img_transformer_tiny() -> HParams:
    return img2img_transformer2d_tiny().replace(
        num_decoder_layers=8, num_heads=1, num_hidden_layers=2
    )


# Attention in blocks along the rows


@registry.register_hparams
def img2img_transformer_base() -> HParams:
    return img2img_transformer2d_base().replace(
        dec_attention_type="local_1d", block_raster_scan=False, block_width=256
    )


@registry.register_hparams
def img2img_transformer_b1() -> HParams:
    return img2img_transformer_b2().replace(block_length=512)


@registry.register_hparams
def img2img_transformer_b2() -> HParams:
    return _with_post_norm(img2img_transformer_base())


@registry.register_hparams
def img2img_transformer_b3() -> HParams:
    return img2img_transformer_b2().replace(block_length=128, sampling_temp=0.9)


def _with_block_size(size: int) -> HParams:
    """Only Tensor2Tensor's block-parallel model read `block_size`."""
    return img2img_transformer_b3().replace(block_size=size)


@registry.register_hparams
def img2img_transformer_b3_bs1() -> HParams:
    return _with_block_size(1)


@registry.register_hparams
def img2img_transformer_b3_bs2() -> HParams:
    return _with_block_size(2)


@registry.register_hparams
def img2img_transformer_b3_bs3() -> HParams:
    return _with_block_size(3)


@registry.register_hparams
def img2img_transformer_b3_bs4() -> HParams:
    return _with_block_size(4)


@registry.register_hparams
def img2img_transformer_b3_bs5() -> HParams:
    return _with_block_size(5)


@registry.register_hparams
def img2img_transformer_b3_bs6() -> HParams:
    return _with_block_size(6)


@registry.register_hparams
def img2img_transformer_b3_bs7() -> HParams:
    return _with_block_size(7)


@registry.register_hparams
def img2img_transformer_b3_bs8() -> HParams:
    return _with_block_size(8)


@registry.register_hparams
def img2img_transformer_b3_bs9() -> HParams:
    return _with_block_size(9)


@registry.register_hparams
def img2img_transformer_b3_bs10() -> HParams:
    return _with_block_size(10)


@registry.register_hparams
def img2img_transformer_dilated() -> HParams:
    return img2img_transformer_base().replace(
        dec_attention_type="dilated",
        block_length=128,
        block_width=128,
        gap_sizes=[0, 16, 64, 0, 16, 64, 128, 0],
        num_memory_blocks=1,
        img_len=64,
        sampling_method="random",
    )


@registry.register_hparams
def img2img_transformer_base_tpu() -> HParams:
    return img2img_transformer_base().replace(
        batch_size=2, num_heads=4, optimizer="true_adam", use_pad_remover=False
    )


@registry.register_hparams
def img2img_transformer_tiny_tpu() -> HParams:
    return img2img_transformer_base_tpu().replace(hidden_size=16, num_heads=2, num_hidden_layers=2)
