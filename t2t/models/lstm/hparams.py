"""The hparams sets of the LSTMs."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import basic_params1


@registry.register_hparams
def lstm_seq2seq() -> HParams:
    """For the models without attention."""
    return basic_params1().replace(
        batch_size=1024,
        daisy_chain_variables=False,
        hidden_size=128,
        initializer="uniform_unit_scaling",
        initializer_gain=1.0,
        num_hidden_layers=2,
        weight_decay=0.0,
    )


def lstm_attention_base() -> HParams:
    return lstm_seq2seq().replace(attention_layer_size=128, num_heads=1, output_attention=True)


@registry.register_hparams
def lstm_bahdanau_attention() -> HParams:
    """Additive attention."""
    return lstm_attention_base().replace(attention_mechanism="bahdanau")


@registry.register_hparams
def lstm_luong_attention() -> HParams:
    """Multiplicative attention."""
    return lstm_attention_base().replace(attention_mechanism="luong")


@registry.register_hparams
def lstm_attention() -> HParams:
    return lstm_bahdanau_attention()


@registry.register_hparams
def lstm_bahdanau_attention_multi() -> HParams:
    return lstm_bahdanau_attention().replace(num_heads=4)


@registry.register_hparams
def lstm_luong_attention_multi() -> HParams:
    return lstm_luong_attention().replace(num_heads=4)


@registry.register_hparams
def lstm_asr_v1() -> HParams:
    """For speech."""
    return lstm_bahdanau_attention().replace(
        batch_size=36,
        hidden_size=256,
        learning_rate=0.05,
        max_input_seq_length=600_000,
        max_length=600_000,
        max_target_seq_length=350,
        min_length_bucket=300_000,
    )


@registry.register_hparams
def lstm_area_attention_base() -> HParams:
    """Attends to pairs of neighbouring tokens too (Li et al., 2019)."""
    return lstm_luong_attention_multi().replace(
        area_key_mode="mean",
        area_value_mode="sum",
        batch_size=16384,
        hidden_size=1024,
        max_area_width=2,
    )


@registry.register_hparams
def lstm_area_attention_enfr() -> HParams:
    return lstm_area_attention_base().replace(dropout=0.1)


@registry.register_hparams
def lstm_area_attention_char() -> HParams:
    return lstm_area_attention_base().replace(batch_size=20480)


@registry.register_hparams
def lstm_area_attention_char_enfr() -> HParams:
    return lstm_area_attention_char().replace(dropout=0.1)
