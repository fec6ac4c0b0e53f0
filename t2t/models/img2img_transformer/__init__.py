"""The Image Transformer with an encoder, for super-resolution (Parmar et al., 2018)."""

from t2t.models import image_transformer_2d

FAMILY = image_transformer_2d.FAMILY.but(
    architecture=("num_encoder_layers",),
    inert={
        "It applies only to the vectors of classes.": ("multiply_embedding_mode", "vocab_divisor")
    },
    refused={
        "enc_attention_type": ("global", "local attention in the encoder"),
        "unconditional": (False, "an encoder that reads nothing"),
    },
)
