"""The hparams sets of `glow`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import basic_params1


def for_cpu_training(hparams: HParams) -> HParams:
    """A small flow for a CPU. The learning rate falls to 0 as the run ends."""
    return hparams.replace(
        depth=4,
        coupling_width=48,
        init_batch_size=64,
        learning_rate_schedule="constant*linear_warmup*budget_decay",
        learning_rate_constant=0.005,
        learning_rate_warmup_steps=30,
        optimizer_adam_beta2=0.98,
        clip_grad_norm=2.0,
    )


@registry.register_hparams
def glow_hparams() -> HParams:
    return basic_params1().replace(
        n_levels=3,
        depth=32,
        n_bits_x=8,
        coupling="affine",
        coupling_width=512,
        coupling_dropout=0.0,
        activation="relu",
        top_prior="single_conv",
        level_scale="prev_level",
        temperature=1.0,
        batch_size=32,
        init_batch_size=256,
        learning_rate_constant=3e-4,
        clip_grad_norm=None,
        weight_decay=0.0,
    )


@registry.register_hparams
def glow_tiny() -> HParams:
    return for_cpu_training(glow_hparams()).replace(batch_size=16)
