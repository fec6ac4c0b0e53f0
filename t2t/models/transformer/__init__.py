"""The Transformer (Vaswani et al., 2017), its encoder alone, its regressor and its reversible form.

Users' models share its layers through `transformer_parts`, so the hparams and the old weight names
of those layers are part of the base family.
"""

from t2t.hparams import keys
from t2t.models.family import BASE

FAMILY = BASE.but(
    inert={
        keys.UNREAD: (*keys.MODEL_SPECIFIC, "shared_source_target_embedding"),
        keys.NEEDS_EXPERTS: (
            "beta", "bottleneck_kind", "decay", "ema", "epsilon", "gating_type", "noise_dev",
            "num_blocks", "num_residuals", "num_samples", "random_top_k", "residual_centroids",
            "soft_em", "use_scales", "z_size",
        ),
    },
    tf1_refused={
        r".*/revlayer_\d+/f/self_attention/": (
            "This is a transformer_revnet of Tensor2Tensor, whose decoder discarded its "
            "self-attention and so never trained it. t2t's uses it, and these weights would mean "
            "something else. Train the model again."
        )
    },
    tf1_converter="t2t.models.transformer.tf1_regressor",
    suits_bfloat16=True,
    ctranslate2="t2t.models.transformer.ctranslate2",
)  # fmt: skip
