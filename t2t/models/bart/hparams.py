"""The hparams sets of `bart`, one for each of its forms. A checkpoint brings its own sizes."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.pretrained.hparams import pretrained_base


def _base() -> HParams:
    return pretrained_base().replace(
        num_hidden_layers=6,
        norm_epsilon=1e-5,
        layer_preprocess_sequence="none",
        layer_postprocess_sequence="dan",
        position_offset=0,
        source_language="",
        target_language="",
        max_length=256,
    )


@registry.register_hparams
def bart_base() -> HParams:
    return _base().replace(
        hidden_size=768,
        filter_size=3072,
        num_heads=12,
        pos="emb",
        max_positions=1024,
        max_length=1023,
        embedding_norm=True,
        ffn_activation="gelu",
    )


@registry.register_hparams
def marian_base() -> HParams:
    """The size of most OPUS-MT models."""
    return _base().replace(
        hidden_size=512,
        filter_size=2048,
        num_heads=8,
        pos="sinusoids",
        multiply_embedding_mode="sqrt_depth",
        ffn_activation="swish",
    )


@registry.register_hparams
def m2m_100_418m() -> HParams:
    """The size of the smallest NLLB too."""
    return _base().replace(
        hidden_size=1024,
        filter_size=4096,
        num_heads=16,
        num_hidden_layers=12,
        layer_preprocess_sequence="n",
        layer_postprocess_sequence="da",
        pos="timing",
        position_offset=2,
        multiply_embedding_mode="sqrt_depth",
    )
