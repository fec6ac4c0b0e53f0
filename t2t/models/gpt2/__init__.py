"""GPT-2 (Radford et al., 2019)."""

from t2t.models.pretrained import family

FAMILY = family(
    "GPT-2",
    {
        "embedding_norm": False,
        "gated_ffn": False,
        "layer_preprocess_sequence": "n",
        "multiply_embedding_mode": "",
        "norm_type": "layer",
        "num_encoder_layers": 0,
        "pos": "emb",
        "scale_outputs": False,
        "source_start_ids": [],
        "use_bias": True,
    },
    inert={"Only T5 has distances in buckets.": ("max_relative_position",)},
    hub_names="t2t.models.gpt2.hub_names",
)
