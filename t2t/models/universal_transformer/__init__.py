"""The Universal Transformer (Dehghani et al., 2019), which applies one block again and again."""

import re

from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules
from t2t.models.family import BASE


def _check(hparams: HParams) -> None:
    if hparams.add_position_timing_signal and hparams.pos in ("timing", "emb"):
        raise UserError(f"pos={hparams.pos} needs add_position_timing_signal=False.")
    if hparams.recurrence_type == "dwa" and hparams.num_rec_steps < 2:
        raise UserError("recurrence_type=dwa first reads its input in step 2 of num_rec_steps.")
    if hparams.unidirectional_encoder and hparams.transformer_ffn_type == "sepconv":
        raise UserError("unidirectional_encoder needs transformer_ffn_type=fc.")


def _matches(pattern: str, description: str) -> rules.Bound:
    return rules.Bound(lambda value: bool(re.fullmatch(pattern, value)), description)


_NORM = r"/layer_norm/layer_norm_(\w+)"
_CONVOLUTION = r"(?:rec_)?(\w*layer_\d+)/ffn/sepconv_relu_sepconv/conv([12])_single/(\w+)"
# From the name of the recurrence on. The first pattern that matches counts.
_OWN_WEIGHTS = {
    r"\w+/layer_embedding": "signals/steps",
    r"\w+/sru/kernel_(\d)/(\w+)": r"signals/sru/layer_\1/\2",
    r"dwa/dense/(\w+)": r"recurrence/attention/\1",
    r"dwa/depth_embedding": "recurrence/depths",
    r"\w+/dense(?:_1)?/kernel": "signals/projection/kernel",
    r"act/sigmoid_activation_for_pondering/dense/(\w+)": r"recurrence/halting/\1",
    r"(?:gru/gru|lstm/lstm|highway|skip)/(\w+)/(kernel|bias)": r"recurrence/\1/\2",
    r"\w+/layer_prepostprocess" + _NORM: r"recurrence/pre_0/norm/\1",
    r"\w+/layer_prepostprocess_(\d)" + _NORM: r"recurrence/pre_\1/norm/\2",
    r"\w+/" + _CONVOLUTION: r"\1/feed_forward/network/conv_\2/\3",
    r"\w+/ffn/sepconv_relu_sepconv/conv([12])_single/(\w+)": (
        r"layer_0/feed_forward/network/conv_\1/\2"
    ),
}


def _tf1_names() -> dict[str, str]:
    names = {
        f"body/{side}/universal_transformer_{old}": f"{stack}/{new}"
        for side, stack in (("encoder", "encoder/stack"), ("decoder", "decoder"))
        for old, new in _OWN_WEIGHTS.items()
    }
    # The blocks go on through the Transformer's table. A GRU's or LSTM's had no scope.
    scope = r"(body/\w+)/universal_transformer_\w+/"
    return names | {
        scope + r"(?:rec_)?(\w*layer_\d+/.+)": r"\1/\2",
        scope + "(.+)": r"\1/layer_0/\2",
    }


FAMILY = BASE.but(
    architecture=(
        "act_max_steps", "act_type", "add_ffn_unit_to_the_transition_function",
        "add_or_concat_timing_signal", "add_position_timing_signal", "add_sru",
        "add_step_timing_signal", "couple_carry_transform_gates", "depth_embedding", "dwa_elements",
        "gates_inputs", "hard_attention_k", "lstm_forget_bias", "mix_with_transformer",
        "num_inrecurrence_layers", "num_mixedin_layers", "num_rec_steps", "position_start_index",
        "recurrence_type", "step_timing_signal_type", "transformer_ffn_type",
        "use_memory_as_final_state",
    ),
    inert={
        keys.UNREAD: keys.MODEL_SPECIFIC,
        "Its depth is num_rec_steps or, with recurrence_type=act, act_max_steps.": (
            "num_decoder_layers", "num_encoder_layers", "num_hidden_layers",
        ),
    },
    choices={
        "act_type": ("basic", "accumulated", "global"),
        "add_or_concat_timing_signal": ("add", "concat"),
        "gate_ffn_layer": ("dense", "dense_dropconnect"),
        "position_start_index": ("random", "step", ""),
        "prepend_mode": ("none", "prepend_inputs_masked_attention"),
        "recurrence_type": ("basic", "act", "highway", "skip", "dwa", "gru", "lstm"),
        "step_timing_signal_type": ("learned", "sinusoid"),
        "transformer_ffn_type": ("fc", "sepconv"),
    },
    bounds={
        rules.at_least(1): ("act_max_steps", "num_inrecurrence_layers", "num_rec_steps"),
        rules.NON_NEGATIVE: ("act_loss_weight", "num_mixedin_layers"),
        rules.BELOW_ONE: ("act_epsilon", "dropconnect_dropout"),
        rules.Bound(lambda k: k == 0 or k >= 2, "0, or at least 2"): ("hard_attention_k",),
        _matches("[sti]+", "some of the letters s, t and i"): ("gates_inputs",),
        _matches(r"((before|after)_ut\W*)*", "before_ut, after_ut or before_ut+after_ut"): (
            "mix_with_transformer",
        ),
    },
    checks=(_check,),
    tf1_hparams={"add_relative_to_values": False, "heads_share_relative_embedding": False},
    tf1_names=_tf1_names(),
)  # fmt: skip
