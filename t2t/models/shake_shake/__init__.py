"""Shake-Shake (Gastaldi, 2017), a residual network that mixes its branches at random."""

from t2t.errors import UserError
from t2t.hparams import HParams, rules
from t2t.models.family import IMAGE_CLASSIFIER

_LAYERS = {r"init_(conv|bn)": r"stem_\1", r"L(\d)/layer_(\d+)/(.+)": r"stage_\1_block_\2/\3"}
_WEIGHTS = {
    "kernel": "kernel",
    "bias": "bias",
    "gamma": "scale",
    "beta": "offset",
    "moving_mean": "mean",
    "moving_variance": "variance",
}


def _check(hparams: HParams) -> None:
    branches, depth = hparams.shake_shake_num_branches, hparams.num_hidden_layers
    if depth < 8 or depth % 6 != 2:
        raise UserError(
            f"num_hidden_layers must be 8, 14, 20, 26 and so on, not {depth}: 2, and 6 for each "
            f"block of {branches} branches in a stage."
        )
    if hparams.hidden_size % 16:
        raise UserError(f"hidden_size must be a multiple of 16, not {hparams.hidden_size}.")


FAMILY = IMAGE_CLASSIFIER.but(
    architecture=("shake_shake_concat", "shake_shake_num_branches"),
    adjustable=("layer_prepostprocess_dropout",),
    choices={"shake_shake_concat": (0, 1)},
    bounds={rules.at_least(1): ("shake_shake_num_branches",)},
    checks=(_check,),
    tf1_names={
        f"body/{old_layer}/{old}": f"{layer}/{new}"
        for old_layer, layer in _LAYERS.items()
        for old, new in _WEIGHTS.items()
    },
    suits_bfloat16=True,
)
