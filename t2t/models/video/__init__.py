"""What the families that predict the next frames of a video have in common."""

from t2t.hparams import keys, rules
from t2t.models.family import BASE

VIDEO = BASE.but(
    architecture=("preprocess_resize_frames",),
    adjustable=("shuffle_buffer_size", "video_num_input_frames", "video_num_target_frames"),
    inert={
        "Only models of text read it.": (
            *keys.TEXT_ONLY, *keys.LAYER_PROCESSING, *keys.SAMPLING, "multiply_embedding_mode",
            "vocab_divisor",
        ),
        "The architecture fixes its normalisation.": keys.NORMALIZATION,
        keys.UNREAD: keys.MODEL_SPECIFIC,
    },
    refused={
        "pack_dataset": (False, "the packing of clips"),
        "prepend_mode": ("none", "inputs before their own targets"),
    },
    bounds={
        rules.at_least(1): ("video_num_input_frames", "video_num_target_frames"),
        rules.NON_NEGATIVE: ("shuffle_buffer_size", "video_l1_weight"),
        rules.BELOW_ONE: ("dropout", "video_modality_input_noise"),
    },
    free_in_warm_start=("preprocess_resize_frames",),
)  # fmt: skip
