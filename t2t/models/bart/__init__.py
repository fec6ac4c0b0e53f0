"""BART (Lewis et al., 2020), Marian (OPUS-MT) and M2M-100 (NLLB), which differ only in switches."""

from t2t.models.bart import languages
from t2t.models.pretrained import family

FAMILY = family(
    "BART",
    {
        "gated_ffn": False,
        "norm_type": "layer",
        "scale_attention": True,
        "scale_outputs": False,
        "use_bias": True,
    },
    inert={"Only T5 has distances in buckets.": ("max_relative_position",)},
    choices={"pos": ("emb", "sinusoids", "timing")},
    fit_to_encoders=languages.set_start_ids,
    hub_names="t2t.models.bart.hub_names",
)
