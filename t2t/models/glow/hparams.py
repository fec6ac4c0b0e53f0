"""The sets of `glow`, and what their keys mean."""

import math

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.hparams_sets.basic import basic_params1
from t2t.models.next_frame.hparams import VIDEO


def check_range(hparams: HParams, keys: str, least: float, below: float = math.inf) -> None:
    for key in keys.split():
        if not least <= hparams.get(key) < below:
            rule = f"at least {least}" + f" and below {below}" * (below < math.inf)
            raise UserError(f"The hparam {key} must be {rule}, not {hparams.get(key)!r}.")


def _check(hparams: HParams) -> None:
    if "coupling" not in hparams:
        raise UserError("This model needs one of Glow's hparams sets. See docs/models/glow.md.")
    check_range(hparams, "coupling_width depth init_batch_size", 1)
    check_range(hparams, "n_levels", 1, 16)
    check_range(hparams, "n_bits_x", 1, 9)
    check_range(hparams, "coupling_dropout", 0, 1)
    check_range(hparams, "temperature", 0)


_EXACT = "a flow that inverts in 16 bits"

FAMILY = VIDEO.but(
    reverses_image_problems=True,
    architecture="activation coupling coupling_width depth img_len n_bits_x n_levels top_prior",
    adjustable="coupling_dropout init_batch_size temperature",
    inert={
        "Glow has its own sizes: coupling_width, depth, n_levels.": "hidden_size num_hidden_layers",
        "A flow's loss has no classes to smooth.": "label_smoothing",
        "Only the dynamics of next_frame_glow read it.": "initializer initializer_gain level_scale",
    },
    refused={
        "activation_dtype": ("float32", _EXACT),
        "gpu_automatic_mixed_precision": (False, _EXACT),
    },
    choices={
        "activation": ("relu", "gatu"),
        "coupling": ("affine", "additive"),
        "top_prior": ("single_conv", "normal"),
    },
    rule=_check,
)


def for_minutes(hparams: HParams) -> HParams:
    """A small flow for a CPU. The rate falls to 0 as the run ends."""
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
    return for_minutes(glow_hparams()).replace(batch_size=16)
