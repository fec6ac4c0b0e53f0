"""The hparams sets of `cycle_gan`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.transformer.hparams import transformer_small

# Tensor2Tensor derived the set from that of an autoencoder, whose keys came along.
AUTOENCODER_HPARAMS = {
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


@registry.register_hparams
def cycle_gan_small() -> HParams:
    return transformer_small().replace(
        **AUTOENCODER_HPARAMS,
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
    """For a substitution cipher, on a CPU. It maps single symbols and discriminates pairs."""
    return cycle_gan_small().replace(
        hidden_size=32,
        kernel_height=1,
        num_compress_steps=1,
        dropout=0.0,
        adversarial_loss="cross_entropy",
        # Any cipher key closes the cycle, so a large weight would lock in the first random one.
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
