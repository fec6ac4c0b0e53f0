"""The Evolved Transformer (So et al., 2019)."""

from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules
from t2t.models.family import BASE


def doubled_heads(hparams: HParams) -> int:
    """The heads of a decoder block's first self-attention: twice as many, up to 16."""
    return max(min(2 * hparams.num_heads, 16), hparams.num_heads)


def _check(hparams: HParams) -> None:
    heads = doubled_heads(hparams)
    for channels in (hparams.attention_key_channels, hparams.attention_value_channels):
        if (width := channels or hparams.hidden_size) % heads:
            raise UserError(
                f"With num_heads={hparams.num_heads}, one attention of the Evolved Transformer has "
                f"{heads} heads, which must divide its width of {width}."
            )


# Within a block. Names that stay under `body/` go on through the Transformer's table.
_OWN_LAYERS = {
    "gated_linear_unit/dense": "gated_linear_unit/network/values",
    "gated_linear_unit/dense_1": "gated_linear_unit/network/gates",
    "conv_branches/(?:dense|separable_conv11x1)": "conv_branches/network/left",
    "conv_branches/(?:standard_conv_3x1|separable_conv_7x1_1)": "conv_branches/network/right",
    "conv_branches/separable_conv_(?:9x1|7x1_2)": "conv_branches/network/output",
    "dense_layers/dense": "dense_layers/network/hidden",
    "dense_layers/dense_1": "dense_layers/network/output",
}
_RENAMED_PARTS = {
    "16_head_self_attention": "first_self_attention",
    "layer_postprocess": "first_self_attention/layer_postprocess",
    "first_attend_to_encoder": "first_cross_attention",
    "second_attend_to_encoder": "cross_attention",
}


def _tf1_names() -> dict[str, str]:
    names = {
        rf"body/decoder/(layer_\d+)/{old}/(.+)": rf"body/decoder/\1/{new}/\2"
        for old, new in _RENAMED_PARTS.items()
    }
    for side, stack in (("encoder", "encoder/stack"), ("decoder", "decoder")):
        block = rf"body/{side}/(layer_\d+)/"
        names |= {
            rf"{block}{old}/(\w+)": rf"{stack}/\1/{new}/\2" for old, new in _OWN_LAYERS.items()
        }
        middle = block + r"(\w+)/layer_prepostprocess_1/layer_norm/layer_norm_(\w+)"
        names[middle] = rf"{stack}/\1/\2/network/middle/norm/\3"
    return names


FAMILY = BASE.but(
    architecture=("et_encoder_self_attention",),
    inert={
        keys.UNREAD: (*keys.MODEL_SPECIFIC, "print_vars", "use_pad_remover"),
        "Its dense layers have 4 * hidden_size units, and layer_prepostprocess_dropout.": (
            "conv_first_kernel", "ffn_layer", "filter_size", "relu_dropout",
            "relu_dropout_broadcast_dims",
        ),
    },
    refused={
        "num_trainable_top_decoder_layers": (-1, "a way to freeze weights besides `freeze`"),
        "unidirectional_encoder": (False, "causal convolutions in the encoder"),
    },
    choices={"prepend_mode": ("none", "prepend_inputs_masked_attention")},
    bounds={rules.at_least(2): ("hidden_size",)},
    checks=(_check,),
    tf1_names=_tf1_names(),
)  # fmt: skip
