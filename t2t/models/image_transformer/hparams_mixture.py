"""The hparams sets of `imagetransformer` with PixelCNN++'s mixture of logistics."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.image_transformer.hparams import (
    image_transformer_base,
    imagetransformer_base,
    imagetransformer_tiny,
    with_mixture,
)


@registry.register_hparams
def imagetransformer_cifar10_base_dmol() -> HParams:
    return with_mixture(image_transformer_base()).replace(
        attention_key_channels=512,
        attention_value_channels=512,
        batch_size=8,
        hidden_size=256,
        layer_prepostprocess_dropout=0.1,
        pos="emb",
        sampling_method="random",
        summarize_grads=True,
        unconditional=True,
    )


@registry.register_hparams
def imagetransformerpp_sep_channels_8l_8h() -> HParams:
    return with_mixture(imagetransformer_base()).replace(
        layer_postprocess_sequence="da",
        layer_preprocess_sequence="n",
        num_hidden_layers=8,
        sampling_method="random",
        summarize_grads=True,
    )


@registry.register_hparams
def imagetransformerpp_base_8l_8h_big_cond_dr03_dan() -> HParams:
    return imagetransformerpp_sep_channels_8l_8h().replace(
        filter_size=2048,
        layer_postprocess_sequence="dan",
        layer_prepostprocess_dropout=0.3,
        layer_preprocess_sequence="none",
        learning_rate=0.01,
    )


@registry.register_hparams
def imagetransformerpp_base_8l_8h_big_cond_dr03_dan_a() -> HParams:
    return imagetransformerpp_base_8l_8h_big_cond_dr03_dan().replace(learning_rate=0.1)


@registry.register_hparams
def imagetransformerpp_base_10l_8h_big_uncond_dr03_dan() -> HParams:
    return imagetransformerpp_base_8l_8h_big_cond_dr03_dan_a().replace(
        num_decoder_layers=10, unconditional=True
    )


@registry.register_hparams
def imagetransformerpp_base_10l_8h_big_uncond_dr03_dan_a() -> HParams:
    return imagetransformerpp_base_10l_8h_big_uncond_dr03_dan().replace(learning_rate=0.01)


@registry.register_hparams
def imagetransformerpp_base_10l_8h_big_uncond_dr03_dan_b() -> HParams:
    return imagetransformerpp_base_10l_8h_big_uncond_dr03_dan().replace(
        attention_key_channels=512, attention_value_channels=512, filter_size=1024, hidden_size=256
    )


@registry.register_hparams
def imagetransformerpp_base_10l_8h_big_uncond_dr03_dan_g() -> HParams:
    return imagetransformerpp_base_10l_8h_big_uncond_dr03_dan_b().replace(
        filter_size=512, layer_prepostprocess_dropout=0.1, pos="emb"
    )


@registry.register_hparams
def imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_k() -> HParams:
    return imagetransformerpp_base_10l_8h_big_uncond_dr03_dan_g().replace(num_decoder_layers=12)


@registry.register_hparams
def imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_l() -> HParams:
    return imagetransformerpp_base_10l_8h_big_uncond_dr03_dan_g().replace(
        clip_grad_norm=40.0, num_decoder_layers=12
    )


@registry.register_hparams
def imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_m() -> HParams:
    return imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_k().replace(batch_size=8)


@registry.register_hparams
def imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_m_rel() -> HParams:
    return imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_k().replace(
        batch_size=8, dec_attention_type="rel_local_1d"
    )


@registry.register_hparams
def imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_m_relsh() -> HParams:
    return imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_m_rel().replace(shared_rel=True)


@registry.register_hparams
def imagetransformerpp_base_14l_8h_big_uncond_dr03_dan_p() -> HParams:
    return imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_l().replace(
        batch_size=8, layer_prepostprocess_dropout=0.2, num_decoder_layers=14
    )


@registry.register_hparams
def imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_m_bs1() -> HParams:
    return imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_m().replace(batch_size=1)


@registry.register_hparams
def imagetransformerpp_base_14l_8h_big_uncond_dr03_dan_p_bs1() -> HParams:
    return imagetransformerpp_base_14l_8h_big_uncond_dr03_dan_p().replace(batch_size=1)


@registry.register_hparams
def imagetransformerpp_base_5l_8h_big_uncond_dr00_dan_g_bs1() -> HParams:
    return imagetransformerpp_base_10l_8h_big_uncond_dr03_dan_g().replace(
        attention_key_channels=64,
        attention_value_channels=64,
        batch_size=1,
        filter_size=128,
        hidden_size=128,
        layer_prepostprocess_dropout=0.0,
        max_length=66000,
        num_decoder_layers=5,
    )


@registry.register_hparams
def imagetransformerpp_base_5l_8h_dr00_dan_g_bs1_adafactor() -> HParams:
    return imagetransformerpp_base_5l_8h_big_uncond_dr00_dan_g_bs1().replace(
        learning_rate_schedule="rsqrt_decay", optimizer="Adafactor"
    )


@registry.register_hparams
def imagetransformerpp_base_6l_8h_dr00_dan_g_bs1_adafactor() -> HParams:
    return imagetransformerpp_base_5l_8h_dr00_dan_g_bs1_adafactor().replace(num_decoder_layers=6)


@registry.register_hparams
def imagetransformerpp_base_14l_8h_big_uncond_dr03_dan_eval() -> HParams:
    return imagetransformerpp_base_12l_8h_big_uncond_dr03_dan_l().replace(
        batch_size=8, num_decoder_layers=14
    )


@registry.register_hparams
def imagetransformerpp_tiny() -> HParams:
    return with_mixture(imagetransformer_tiny())
