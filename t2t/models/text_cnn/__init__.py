"""The convolutional text classifier of Kim (2014)."""

from t2t.hparams import HParams, keys, rules
from t2t.models.family import BASE


def _check(hparams: HParams) -> None:
    rules.check_lists(hparams, "filter_sizes", minimum=1, length=1)


FAMILY = BASE.but(
    architecture=("filter_sizes", "num_filters"),
    inert={keys.UNREAD: (*keys.MODEL_SPECIFIC, *keys.TRANSFORMER, "num_hidden_layers")},
    refused={
        "pack_dataset": (False, "a classifier of several texts in one row"),
        "prepend_mode": ("none", "a text before its label"),
    },
    bounds={rules.at_least(1): ("num_filters",), rules.BELOW_ONE: ("output_dropout",)},
    checks=(_check,),
    tf1_names={
        r"body/conv-maxpool-(\w+)/W": r"conv_\1/kernel",
        r"body/conv-maxpool-(\w+)/b": r"conv_\1/bias",
    },
)
