"""What the families of image classifiers have in common."""

from t2t.hparams import keys, rules
from t2t.models.family import BASE

IMAGE_CLASSIFIER = BASE.but(
    architecture=("img_len", "integer_standardization"),
    inert={
        "Only models of sequences read it.": (
            *keys.TEXT_ONLY, *keys.LAYER_PROCESSING, *keys.SAMPLING, "batch_shuffle_size",
            "multiply_embedding_mode",
        ),
        "The architecture fixes its normalisation.": keys.NORMALIZATION,
        keys.UNREAD: keys.MODEL_SPECIFIC,
    },
    refused={
        "pack_dataset": (False, "the packing of images"),
        "prepend_mode": ("none", "an image before its label"),
    },
    bounds={
        rules.BELOW_ONE: ("dropout",),
        rules.at_least(0): ("img_len",),
        rules.at_least(1): ("init_stride", "kernel_height", "kernel_width"),
    },
    tf1_hparams={"integer_standardization": True},
)  # fmt: skip
