"""The Image Transformer with attention in two-dimensional blocks (Parmar et al., 2018)."""

from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules
from t2t.models import image_transformer


def _pair(minimum: int) -> rules.Bound:
    def holds(value: list[int]) -> bool:
        return len(value) == 2 and min(value) >= minimum

    return rules.Bound(holds, f"rows and columns of at least {minimum}, such as [8,16]")


def _check(hparams: HParams) -> None:
    if hparams.dec_attention_type != "local_2d":
        return
    if hparams.local_and_global_att or max(hparams.q_filter_width, hparams.kv_filter_width) > 1:
        raise UserError(
            "local_and_global_att, q_filter_width and kv_filter_width read an image row by row, "
            f"but local_2d generates it in blocks of {hparams.query_shape}. Leave them off, or "
            "set dec_attention_type=local_1d."
        )


FAMILY = image_transformer.FAMILY.but(
    architecture=("memory_flange", "query_shape"),
    inert={
        keys.UNREAD: ("enc_attention_type", "use_pad_remover"),
        keys.NEEDS_EXPERTS: (
            "moe_hidden_sizes", "moe_k", "moe_loss_coef", "moe_num_experts", "moe_overhead_eval",
            "moe_overhead_train",
        ),
        "num_decoder_layers counts the layers.": ("num_hidden_layers",),
        "dec_attention_type decides the order of generation.": ("block_raster_scan",),
    },
    refused={"moe_layers_decoder": ("", "experts in this model")},
    choices={
        "dec_attention_type": ("local_2d", *image_transformer.FAMILY.choices["dec_attention_type"]),
        "ffn_layer": ("conv_hidden_relu",),
    },
    bounds={
        _pair(1): ("query_shape",),
        _pair(0): ("memory_flange",),
        rules.at_least(1): ("num_decoder_layers",),
    },
    checks=(_check,),
)  # fmt: skip
