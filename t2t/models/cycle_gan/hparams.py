"""The sets of `cycle_gan`."""

import math

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.models import family
from t2t.models.transformer.hparams import transformer_small

# Tensor2Tensor derived the set from that of an autoencoder, whose keys came along.
_OF_THE_AUTOENCODER = {
    "approximate_gs_entropy": False,
    "beta": 0.25,
    "bit_vae": True,
    "bottleneck_kind": "semhash",
    "causal": True,
    "compress_filter_size": 4096,
    "d_mix": 0.5,
    "decay": 0.999,
    "decode_autoregressive": True,
    "do_ae": True,
    "do_attend_compress": False,
    "do_attend_decompress": True,
    "do_hard_gumbel_softmax": False,
    "do_mask": True,
    "do_refine": False,
    "do_vae": True,
    "drop_inputs": False,
    "ema": True,
    "epsilon": 1e-5,
    "inv_temp": 1.0,
    "is_2d": 0,
    "kl_warmup_steps": 5000,
    "logit_normalization": True,
    "mask_startup_steps": 50_000,
    "max_context_length": 64,
    "noise_dev": 0.5,
    "num_blocks": 1,
    "num_decode_blocks": 1,
    "num_flows": 0,
    "num_residuals": 1,
    "num_samples": 10,
    "prior_scale": 1.0,
    "random_top_k": 1,
    "reshape_method": "slice",
    "soft_em": False,
    "softmax_k": 0,
    "startup_steps": 10_000,
    "sum_over_latents": False,
    "task": "translate",
    "temperature_warmup_steps": 150_000,
    "trainable_projections": False,
    "unmasked_percentage": 0.1,
    "use_predict_mask": True,
    "v_size": 65_536,
    "word_dropout": 0.0,
    "word_shuffle": 0.5,
    "z_dropout": 0.1,
    "z_size": 14,
}


def _check(hparams: HParams) -> None:
    for key, holds, rule in [
        ("dropout", lambda value: 0 <= value < 1, "at least 0 and below 1"),
        ("kernel_height", lambda value: value > 0 and value % 2, "odd and at least 1"),
        ("num_compress_steps", lambda value: value >= 0, "0 or more"),
        ("cycle_loss_multiplier1", lambda value: 0 <= value < math.inf, "0 or more"),
        ("cycle_loss_multiplier2", lambda value: 0 <= value < math.inf, "0 or more"),
        ("entropy_scale", lambda value: 0 <= value < math.inf, "0 or more"),
    ]:
        if key in hparams and not holds(hparams.get(key)):
            raise UserError(f"The hparam {key} must be {rule}, not {hparams.get(key)!r}.")


FAMILY = family.TRANSFORMER.but(
    architecture="kernel_height num_compress_steps",
    adjustable="""adversarial_loss cycle_loss_multiplier1 cycle_loss_multiplier2 dropout
        entropy_scale""",
    inert={
        "It belongs to an autoencoder, from whose set this one was derived.": " ".join(
            _OF_THE_AUTOENCODER
        ),
        "Only a Transformer reads it.": """add_relative_to_values attention_dropout
            attention_dropout_broadcast_dims attention_key_channels attention_value_channels
            conv_first_kernel ffn_layer filter_size heads_share_relative_embedding
            layer_postprocess_sequence layer_prepostprocess_dropout
            layer_prepostprocess_dropout_broadcast_dims layer_preprocess_sequence
            max_relative_position multiply_embedding_mode norm_epsilon norm_type num_decoder_layers
            num_encoder_layers num_heads num_hidden_layers pos proximity_bias relu_dropout
            relu_dropout_broadcast_dims self_attention_type symbol_dropout unidirectional_encoder
            use_pad_remover use_target_space_embedding""",
        "Each network has its own table, of the size that the problem tells.": """bottom
            shared_embedding shared_embedding_and_softmax_weights top vocab_divisor vocab_size""",
        "No target is a label to be learned.": "label_smoothing",
    },
    refused={
        "do_residual_compress": (False, "more blocks between a discriminator's halvings"),
        "pack_dataset": (False, "a discriminator that judges each example of a pack"),
        "prepend_mode": ("none", "inputs before their own targets"),
    },
    choices={"adversarial_loss": ("least_squares", "cross_entropy")},
    rule=_check,
)


@registry.register_hparams
def cycle_gan_small() -> HParams:
    return transformer_small().replace(
        **_OF_THE_AUTOENCODER,
        batch_size=2048,
        hidden_size=384,
        num_compress_steps=3,
        do_residual_compress=False,
        cycle_loss_multiplier1=10.0,
        cycle_loss_multiplier2=10.0,
        entropy_scale=0.0,
        label_smoothing=0.0,
        learning_rate=0.05,
        learning_rate_warmup_steps=3000,
        weight_decay=1e-6,  # As in basic_1. Tensor2Tensor's 3.0 pulls every weight to zero.
        filter_size=2048,
        force_full_predict=True,
        num_hidden_layers=3,
        vocab_size=66,
    )


@registry.register_hparams
def cycle_gan_cipher() -> HParams:
    """For a substitution cipher, on a CPU. It maps each symbol alone, and judges them in twos."""
    return cycle_gan_small().replace(
        hidden_size=32,
        kernel_height=1,
        num_compress_steps=1,
        dropout=0.0,
        adversarial_loss="cross_entropy",
        # Any key closes the cycle. Under a heavy weight, the first that chance suggests stays.
        cycle_loss_multiplier1=0.15,
        cycle_loss_multiplier2=0.15,
        entropy_scale=0.05,
        batch_shuffle_size=0,
        optimizer_adam_beta1=0.5,
        optimizer_adam_beta2=0.98,
        learning_rate_schedule="constant*linear_warmup*budget_decay",
        learning_rate_constant=0.002,
        learning_rate_warmup_steps=10,
    )
