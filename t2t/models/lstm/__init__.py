"""LSTMs from sequence to sequence (Sutskever et al., 2014), with or without attention."""

from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules
from t2t.models.family import BASE


def _check(hparams: HParams) -> None:
    if hparams.max_area_width > 1 and "none" in (hparams.area_key_mode, hparams.area_value_mode):
        raise UserError("max_area_width needs area_key_mode=mean and area_value_mode=sum or mean.")


_CELL = r"multi_rnn_cell/cell_(\d+)/lstm_cell/"
_DECODER = r"body/\w+/decoder/"
_WRAPPER = _DECODER + "rnn/attention_wrapper/"

FAMILY = BASE.but(
    architecture=(
        "area_key_mode", "area_value_mode", "attention_layer_size", "attention_mechanism",
        "max_area_width", "num_heads", "output_attention",
    ),
    adjustable=("dropout",),
    inert={keys.UNREAD: (*keys.MODEL_SPECIFIC, *keys.TRANSFORMER)},
    refused={"pack_dataset": (False, "an LSTM that starts anew within a row")},
    choices={
        "area_key_mode": ("none", "mean"),
        "area_value_mode": ("none", "sum", "mean"),
        "attention_mechanism": ("bahdanau", "luong"),
    },
    bounds={
        rules.at_least(1): ("attention_layer_size", "max_area_width", "num_hidden_layers"),
        rules.BELOW_ONE: ("dropout",),
    },
    checks=(_check,),
    tf1_hparams={"tags_in_reverse": True},
    tf1_names={
        rf"body/(?:\w+/)?encoder/rnn/{_CELL}(\w+)": r"encoder/backward/layer_\1/\2",
        rf"body/\w+/encoder/bidirectional_rnn/fw/{_CELL}(\w+)": r"encoder/forward/layer_\1/\2",
        rf"body/\w+/encoder/bidirectional_rnn/bw/{_CELL}(\w+)": r"encoder/backward/layer_\1/\2",
        rf"{_DECODER}rnn/(?:attention_wrapper/)?{_CELL}(\w+)": r"decoder/stack/layer_\1/\2",
        _DECODER + r"dense/(\w+)": r"decoder/output/\1",
        r"body/\w+/memory_layer/kernel": "decoder/attention/key/kernel",
        _WRAPPER + "bahdanau_attention/query_layer/kernel": "decoder/attention/query/kernel",
        _WRAPPER + r"bahdanau_attention(_\d+)?/attention_v": r"decoder/attention/score\1",
        _WRAPPER + r"attention_layer(_\d+)?/kernel": r"decoder/attention/head\1/kernel",
    },
)  # fmt: skip
