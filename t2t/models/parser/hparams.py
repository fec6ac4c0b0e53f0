"""The parser's hparams set."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.transformer.hparams_cpu import transformer_treebank


@registry.register_hparams
def transformer_parser_small() -> HParams:
    """For some ten thousand trees."""
    return transformer_treebank().replace(
        filter_size=384,
        num_encoder_layers=3,
        num_decoder_layers=1,
        pos="none",
        self_attention_type="dot_product_relative",
        max_relative_position=8,
        layer_prepostprocess_dropout=0.2,
        symbol_dropout=0.1,
    )
