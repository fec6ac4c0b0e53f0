"""ResNet (He et al., 2016), which classifies images."""

from t2t.hparams import HParams, rules
from t2t.models.family import IMAGE_CLASSIFIER


def _check(hparams: HParams) -> None:
    stages = 3 if hparams.is_cifar else 4
    rules.check_lists(hparams, "bottleneck_ratios", "layer_sizes", minimum=1, length=stages)
    rules.check_lists(hparams, "filter_sizes", minimum=1, length=stages + 1)


FAMILY = IMAGE_CLASSIFIER.but(
    architecture=("block_fn", "bottleneck_ratios", "filter_sizes", "is_cifar", "layer_sizes"),
    inert={
        "Each stage has its own size.": ("hidden_size", "num_hidden_layers"),
        "The compiler chooses the layout in memory.": ("use_nchw",),
        "It only tunes targeted dropout, which is refused.": ("keep_prob", "targeting_rate"),
    },
    refused={"use_td": (False, "targeted dropout")},
    choices={"block_fn": ("bottleneck", "residual")},
    checks=(_check,),
    free_in_warm_start=("layer_sizes",),
    tf1_converter="t2t.models.resnet.tf1_names",
    suits_bfloat16=True,
)
