"""T5 (Raffel et al., 2020), with flan-T5, mT5 and ByT5."""

from t2t.models.pretrained import family

FAMILY = family(
    "T5",
    {
        "embedding_norm": False,
        "layer_preprocess_sequence": "n",
        "logits_bias": False,
        "multiply_embedding_mode": "",
        "norm_type": "rms",
        "pos": "buckets",
        "scale_attention": False,
        "use_bias": False,
    },
    hub_names="t2t.models.t5.hub_names",
)
