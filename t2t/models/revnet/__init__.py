"""RevNet (Gomez et al., 2017), a reversible ResNet that classifies images."""

from t2t.errors import UserError
from t2t.hparams import HParams, rules
from t2t.models.family import IMAGE_CLASSIFIER


def _check(hparams: HParams) -> None:
    stages, first = len(hparams.num_layers_per_block), hparams.num_channels_init_block
    rules.check_lists(
        hparams, "num_layers_per_block", "first_batch_norm", minimum=0, length=max(stages, 1)
    )
    rules.check_lists(hparams, "num_channels", "strides", minimum=1, length=stages)
    if first < 2 or first % 2 or hparams.init_kernel_size < 1:
        raise UserError("num_channels_init_block must be even, and init_kernel_size at least 1.")
    halves = [first // 2, *hparams.num_channels[:stages]]
    if not hparams.bottleneck and halves != sorted(halves):
        raise UserError(
            "Without a bottleneck, a shortcut can only add channels. So num_channels must not "
            f"fall, and must start at {first // 2} or more, half of num_channels_init_block."
        )


FAMILY = IMAGE_CLASSIFIER.but(
    architecture=(
        "bottleneck", "first_batch_norm", "init_kernel_size", "init_maxpool", "init_stride",
        "num_channels", "num_channels_init_block", "num_layers_per_block", "strides",
    ),
    inert={"Each stage has its own size.": ("hidden_size", "num_hidden_layers")},
    refused={"dim": ("2d", "convolutions over volumes")},
    checks=(_check,),
    free_in_warm_start=("num_layers_per_block",),
    tf1_converter="t2t.models.revnet.tf1_names",
)  # fmt: skip
