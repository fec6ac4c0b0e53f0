"""The Transformer in its main sizes and variants."""

from t2t import registry
from t2t.hparams import HParams, RangedHParams
from t2t.models.common_hparams import basic_params1


@registry.register_hparams
def transformer_base_v1() -> HParams:
    """Normalises after each residual sum, as the paper does."""
    return basic_params1().replace(
        attention_dropout=0.0,
        attention_dropout_broadcast_dims="",
        attention_key_channels=0,
        attention_value_channels=0,
        attention_variables_3d=False,
        causal_decoder_self_attention=True,
        clip_grad_norm=0.0,
        conv_first_kernel=3,
        ffn_layer="dense_relu_dense",
        filter_size=2048,
        gumbel_noise_weight=0.0,
        hard_attention_k=0,
        hidden_size=512,
        initializer="uniform_unit_scaling",
        initializer_gain=1.0,
        learning_rate_decay_scheme="noam",
        learning_rate_warmup_steps=4000,
        max_length=256,
        moe_loss_coef=0.001,
        moe_num_experts=16,
        moe_overhead_eval=2.0,
        moe_overhead_train=1.0,
        nbr_decoder_problems=1,
        num_decoder_layers=0,
        num_encoder_layers=0,
        num_heads=8,
        num_hidden_layers=6,
        num_sampled_classes=0,
        optimizer_adam_beta1=0.9,
        optimizer_adam_beta2=0.98,
        optimizer_adam_epsilon=1e-09,
        overload_eval_metric_name="",
        parameter_attention_key_channels=0,
        parameter_attention_value_channels=0,
        pos="timing",
        position_features="",
        proximity_bias=False,
        relu_dropout=0.0,
        relu_dropout_broadcast_dims="",
        self_attention_type="dot_product",
        shared_embedding_and_softmax_weights=True,
        symbol_modality_num_shards=16,
        unidirectional_encoder=False,
        use_pad_remover=True,
        use_target_space_embedding=True,
        weight_decay=0.0,
    )


@registry.register_hparams
def transformer_base_v2() -> HParams:
    """Normalises before each sublayer, and adds dropout inside the sublayers."""
    return transformer_base_v1().replace(
        attention_dropout=0.1,
        layer_postprocess_sequence="da",
        layer_preprocess_sequence="n",
        learning_rate=0.2,
        learning_rate_warmup_steps=8000,
        relu_dropout=0.1,
    )


@registry.register_hparams
def transformer_base_v3() -> HParams:
    """Spells the schedule as factors, so `learning_rate` has no effect from here on."""
    return transformer_base_v2().replace(
        learning_rate_constant=2.0,
        learning_rate_schedule="constant*linear_warmup*rsqrt_decay*rsqrt_hidden_size",
        optimizer_adam_beta2=0.997,
    )


@registry.register_hparams
def transformer_base() -> HParams:
    return transformer_base_v3()


@registry.register_hparams
def transformer_base_single_gpu() -> HParams:
    return transformer_base().replace(
        batch_size=1024,
        learning_rate_constant=0.1,
        learning_rate_schedule="constant*linear_warmup*rsqrt_decay",
        learning_rate_warmup_steps=16000,
    )


@registry.register_hparams
def transformer_base_multistep8() -> HParams:
    """Accumulates 8 batches for each update, in place of 8 devices."""
    return transformer_base().replace(
        optimizer="multistep_adam", optimizer_multistep_accumulate_steps=8
    )


@registry.register_hparams
def transformer_big() -> HParams:
    return transformer_base().replace(
        batch_size=2048,
        filter_size=4096,
        hidden_size=1024,
        layer_prepostprocess_dropout=0.3,
        num_heads=16,
    )


@registry.register_hparams
def transformer_big_single_gpu() -> HParams:
    return transformer_big().replace(
        layer_prepostprocess_dropout=0.1, learning_rate_warmup_steps=16000
    )


@registry.register_hparams
def transformer_big_dr1() -> HParams:
    return transformer_big().replace(batch_size=4096, layer_prepostprocess_dropout=0.1)


@registry.register_hparams
def transformer_big_dr2() -> HParams:
    return transformer_big().replace(batch_size=4096, layer_prepostprocess_dropout=0.2)


@registry.register_hparams
def transformer_big_enfr() -> HParams:
    return transformer_big_dr1().replace(
        filter_size=8192, shared_embedding_and_softmax_weights=False
    )


@registry.register_hparams
def transformer_fairseq_fp16_activation_big() -> HParams:
    return transformer_big().replace(activation_dtype="float16", batch_size=3584)


@registry.register_hparams
def transformer_small() -> HParams:
    return transformer_base().replace(
        filter_size=1024, hidden_size=256, num_heads=4, num_hidden_layers=2
    )


@registry.register_hparams
def transformer_teeny() -> HParams:
    return transformer_base().replace(filter_size=128, hidden_size=128, num_heads=2)


@registry.register_hparams
def transformer_tiny() -> HParams:
    return transformer_base().replace(
        filter_size=512, hidden_size=128, num_heads=4, num_hidden_layers=2
    )


@registry.register_hparams
def transformer_test() -> HParams:
    """Too small to learn; for tests."""
    return transformer_base().replace(
        filter_size=8, hidden_size=16, num_heads=2, num_hidden_layers=2
    )


@registry.register_hparams
def transformer_tall() -> HParams:
    return transformer_base().replace(
        batch_size=2048,
        clip_grad_norm=1.0,
        eval_drop_long_sequences=True,
        filter_size=3072,
        hidden_size=768,
        label_smoothing=0.0,
        max_length=1024,
        multiproblem_mixing_schedule="pretrain",
        multiproblem_vocab_size=65536,
        num_heads=12,
        num_hidden_layers=12,
    )


@registry.register_hparams
def transformer_tall_big() -> HParams:
    return transformer_tall().replace(num_hidden_layers=18)


@registry.register_hparams
def transformer_clean() -> HParams:
    """No dropout and no smoothing, for data that is too large to overfit."""
    return transformer_base_v2().replace(
        attention_dropout=0.0,
        label_smoothing=0.0,
        layer_prepostprocess_dropout=0.0,
        max_length=0,
        relu_dropout=0.0,
    )


@registry.register_hparams
def transformer_clean_big() -> HParams:
    return transformer_clean().replace(filter_size=4096, hidden_size=1024)


@registry.register_hparams
def transformer_relative() -> HParams:
    """Relative positions in self-attention, in place of sinusoids."""
    return transformer_base().replace(
        max_relative_position=20, pos=None, self_attention_type="dot_product_relative"
    )


@registry.register_hparams
def transformer_relative_big() -> HParams:
    return transformer_big().replace(
        max_relative_position=20, pos=None, self_attention_type="dot_product_relative"
    )


@registry.register_hparams
def transformer_relative_tiny() -> HParams:
    return transformer_relative().replace(
        filter_size=512, hidden_size=128, num_heads=4, num_hidden_layers=2
    )


@registry.register_hparams
def transformer_prepend_v1() -> HParams:
    return transformer_base_v1().replace(
        max_length=0, prepend_mode="prepend_inputs_masked_attention"
    )


@registry.register_hparams
def transformer_prepend_v2() -> HParams:
    return transformer_base_v2().replace(
        max_length=0, prepend_mode="prepend_inputs_masked_attention"
    )


@registry.register_hparams
def transformer_prepend() -> HParams:
    """Puts the inputs before the targets, for summarisation."""
    return transformer_prepend_v2()


@registry.register_hparams
def transformer_parsing_base() -> HParams:
    return transformer_base().replace(
        attention_dropout=0.2,
        hidden_size=1024,
        layer_prepostprocess_dropout=0.2,
        learning_rate=0.05,
        learning_rate_warmup_steps=16000,
        max_length=512,
        shared_embedding_and_softmax_weights=False,
    )


@registry.register_hparams
def transformer_parsing_big() -> HParams:
    return transformer_big().replace(
        layer_prepostprocess_dropout=0.1,
        learning_rate=0.05,
        learning_rate_warmup_steps=4000,
        max_length=512,
        shared_source_target_embedding=False,
    )


@registry.register_hparams
def transformer_parsing_ice() -> HParams:
    return transformer_base_single_gpu().replace(
        batch_size=4096, shared_embedding_and_softmax_weights=False
    )


@registry.register_hparams
def transformer_ada_lmpackedbase() -> HParams:
    """Adafactor on packed text. The quantisation keys belong to a feed-forward that is off here."""
    return transformer_base_v2().replace(
        batch_size=5072,
        beta=0.25,
        bottleneck_kind="dvq",
        decay=0.999,
        ema=False,
        epsilon=1e-05,
        gating_type="vq",
        label_smoothing=0.0,
        layer_postprocess_sequence="dan",
        layer_preprocess_sequence="none",
        learning_rate=0.1,
        learning_rate_decay_steps=27200,
        learning_rate_schedule="linear_warmup*rsqrt_decay*linear_decay",
        learning_rate_warmup_steps=10000,
        moe_k=1,
        moe_num_experts=32,
        noise_dev=0.5,
        num_blocks=1,
        num_decoder_layers=6,
        num_heads=4,
        num_residuals=1,
        num_samples=10,
        optimizer="Adafactor",
        random_top_k=1,
        residual_centroids=0,
        shared_embedding_and_softmax_weights=False,
        soft_em=False,
        use_scales=1,
        weight_decay=1e-06,
        z_size=4,
    )


@registry.register_hparams
def transformer_ada_lmpackedbase_relative() -> HParams:
    """The same values as its parent: despite the name, attention is not relative."""
    return transformer_ada_lmpackedbase()


@registry.register_hparams
def transformer_revnet_base() -> HParams:
    """For `transformer_revnet`, whose sublayers read half of `hidden_size`."""
    return transformer_big().replace(learning_rate=0.4)


@registry.register_hparams
def transformer_revnet_big() -> HParams:
    return transformer_revnet_base().replace(
        batch_size=4096, hidden_size=2048, num_heads=32, num_hidden_layers=7
    )


@registry.register_ranged_hparams
def transformer_base_range(space: RangedHParams) -> None:
    space.set_float("initializer_gain", 0.5, 2.0)
    space.set_float("learning_rate", 0.3, 3.0, space.LOG_SCALE)
    space.set_discrete("learning_rate_warmup_steps", [1000, 2000, 4000, 8000, 16000])
    space.set_float("optimizer_adam_beta1", 0.85, 0.95)
    space.set_float("optimizer_adam_beta2", 0.97, 0.99)
    space.set_float("weight_decay", 0.0, 1e-4)
