"""t2t's own hparams sets, which learn small data sets within minutes on a CPU."""

from t2t import registry
from t2t.hparams import HParams, RangedHParams
from t2t.models.transformer.hparams import transformer_tiny


@registry.register_hparams
def transformer_multi30k() -> HParams:
    """For some tens of thousands of sentence pairs. The learning rate decays to 0."""
    return transformer_tiny().replace(
        batch_size=2048,
        batch_shuffle_size=0,
        optimizer="muon",
        optimizer_muon_weight_decay=0.1,
        optimizer_adam_beta2=0.98,
        learning_rate_schedule="constant*linear_warmup*budget_decay",
        learning_rate_constant=0.008,
        learning_rate_warmup_steps=100,
        layer_prepostprocess_dropout=0.2,
        attention_dropout=0.0,
        relu_dropout=0.0,
    )


@registry.register_hparams
def transformer_captions() -> HParams:
    """For half an hour on Multi30k. Relative positions bring most of its gain."""
    return transformer_multi30k().replace(
        num_encoder_layers=4,
        num_decoder_layers=2,
        filter_size=256,
        pos="none",
        self_attention_type="dot_product_relative",
        max_relative_position=8,
        layer_prepostprocess_dropout=0.15,
        symbol_dropout=0.1,
    )


@registry.register_hparams
def transformer_g2p() -> HParams:
    """For short sequences over small alphabets, too many to overfit in minutes."""
    return transformer_multi30k().replace(
        hidden_size=96, filter_size=256, layer_prepostprocess_dropout=0.0
    )


@registry.register_hparams
def transformer_small_text() -> HParams:
    """A language model for about a million words. Label smoothing would raise its perplexity."""
    return transformer_multi30k().replace(label_smoothing=0.0, layer_prepostprocess_dropout=0.1)


@registry.register_hparams
def transformer_ptb() -> HParams:
    """For 10 to 30 minutes on the Penn Treebank, which it reads as running text."""
    return transformer_small_text().replace(
        context_length=128,
        batch_size=4096,
        num_hidden_layers=4,
        pos="none",
        self_attention_type="dot_product_relative",
        max_relative_position=16,
        optimizer_muon_weight_decay=0.4,
        symbol_dropout=0.05,
    )


@registry.register_hparams
def transformer_labels() -> HParams:
    """For `transformer_encoder` on labelled sentences, which a larger model would overfit."""
    return transformer_multi30k().replace(
        hidden_size=64,
        filter_size=128,
        num_hidden_layers=1,
        # Relative positions carry over from short training texts to longer ones.
        pos="none",
        self_attention_type="dot_product_relative",
        max_relative_position=4,
        optimizer="adam",
        learning_rate_constant=0.005,
        layer_prepostprocess_dropout=0.3,
        symbol_dropout=0.3,
    )


@registry.register_hparams
def transformer_treebank() -> HParams:
    """For some ten thousand trees. Words and labels have a vocabulary each."""
    return transformer_multi30k().replace(
        shared_embedding_and_softmax_weights=False,
        filter_size=256,
        layer_prepostprocess_dropout=0.1,
    )


@registry.register_hparams
def transformer_revnet_multi30k() -> HParams:
    """For `transformer_revnet`. Its attention is as wide as `transformer_multi30k`'s."""
    return transformer_multi30k().replace(
        attention_key_channels=128, attention_value_channels=128, layer_prepostprocess_dropout=0.1
    )


@registry.register_ranged_hparams
def transformer_rate_range(space: RangedHParams) -> None:
    """For `transformer_multi30k` and the sets made from it."""
    space.set_float("learning_rate_constant", 0.001, 0.05, space.LOG_SCALE)
    space.set_discrete("learning_rate_warmup_steps", [25, 50, 100, 200, 400])
    space.set_float("layer_prepostprocess_dropout", 0.0, 0.4)
