"""The hparams sets of `imagetransformer` from which its other sets derive."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import basic_params1, for_cpu_training


def whole_numbers(text: str) -> list[int]:
    """Reads "2,7", and also "2 7", since a comma ends a value in --hparams."""
    return [int(number) for number in text.replace(",", " ").split()]


def with_mixture(hparams: HParams) -> HParams:
    return hparams.replace(likelihood="dmol", num_channels=1)


@registry.register_hparams
def image_transformer_base() -> HParams:
    return basic_params1().replace(
        batch_size=4,
        max_length=3075,
        # Images
        img_len=32,
        num_channels=3,
        likelihood="cat",
        num_mixtures=10,
        unconditional=False,
        # Layers
        hidden_size=512,
        filter_size=512,
        ffn_layer="conv_hidden_relu",
        num_decoder_layers=12,
        num_hidden_layers=6,
        pos="timing",
        # Attention
        dec_attention_type="local_1d",
        num_heads=8,
        attention_key_channels=0,
        attention_value_channels=0,
        block_length=256,
        block_width=128,
        gap_sizes=[2, 4, 8, 16, 32, 64] * 2,
        q_filter_width=1,
        kv_filter_width=1,
        local_and_global_att=False,
        shared_rel=False,
        # Experts
        moe_num_experts=8,
        moe_loss_coef=1e-3,
        moe_overhead_train=1.0,
        moe_overhead_eval=2.0,
        # Training
        initializer="uniform_unit_scaling",
        initializer_gain=0.2,
        clip_grad_norm=0.0,
        learning_rate_decay_scheme="noam",
        learning_rate_warmup_steps=4000,
        optimizer_adam_beta1=0.9,
        optimizer_adam_beta2=0.98,
        optimizer_adam_epsilon=1e-9,
        attention_dropout=0.0,
        layer_prepostprocess_dropout=0.0,
        relu_dropout=0.0,
        label_smoothing=0.0,
        weight_decay=0.0,
        # Without effect
        block_raster_scan=False,
        block_size=1,
        dropout=0.0,
        nbr_decoder_problems=1,
        num_encoder_layers=4,
        num_output_layers=3,
    )


@registry.register_hparams
def imagetransformer_base() -> HParams:
    return image_transformer_base()


@registry.register_hparams
def imagetransformer_tiny() -> HParams:
    return imagetransformer_base().replace(
        batch_size=1, hidden_size=64, max_length=66000, num_decoder_layers=2, unconditional=True
    )


@registry.register_hparams
def imagetransformer_minutes() -> HParams:
    """t2t's own: learns images of 32 pixels within minutes on a CPU. A block is one row."""
    return for_cpu_training(with_mixture(imagetransformer_base())).replace(
        batch_size=2,
        hidden_size=64,
        filter_size=128,
        num_decoder_layers=2,
        num_heads=4,
        num_mixtures=1,  # With more, one stays too wide in a short run and adds speckles.
        dec_attention_type="rel_local_1d",
        block_length=32,
        # Without norms it scores better, but its samples degenerate into noise.
        layer_preprocess_sequence="n",
        layer_postprocess_sequence="da",
        multiply_embedding_mode="none",
        initializer_gain=1.0,
        clip_grad_norm=1.0,
    )
