"""Glow (Kingma and Dhariwal, 2018), a flow of invertible layers that generates images."""

from t2t.errors import UserError
from t2t.hparams import HParams, rules
from t2t.models.family import VIDEO

_EXACT = "a flow that inverts in 16 bits"


def _check(hparams: HParams) -> None:
    if "coupling" not in hparams:
        raise UserError("This model needs one of Glow's hparams sets. See docs/models/glow.md.")


FAMILY = VIDEO.but(
    architecture=(
        "activation", "coupling", "coupling_width", "depth", "img_len", "n_bits_x", "n_levels",
        "top_prior",
    ),
    inert={
        "Glow has its own sizes: coupling_width, depth, n_levels.": (
            "hidden_size", "num_hidden_layers",
        ),
        "A flow's loss has no classes to smooth.": ("label_smoothing",),
        "Only the dynamics of next_frame_glow read it.": (
            "initializer", "initializer_gain", "level_scale",
        ),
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
    bounds={
        rules.at_least(0): ("temperature",),
        rules.at_least(1): ("coupling_width", "depth", "init_batch_size"),
        rules.at_least(1, below=9): ("n_bits_x",),
        rules.at_least(1, below=16): ("n_levels",),
        rules.BELOW_ONE: ("coupling_dropout",),
    },
    checks=(_check,),
    free_in_warm_start=("depth",),
    tf1_converter="t2t.models.glow.tf1_names",
    reverses_image_problems=True,
)  # fmt: skip
