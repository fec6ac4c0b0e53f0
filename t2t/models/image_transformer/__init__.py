"""The Image Transformer (Parmar et al., 2018), which generates images value by value."""

import re

from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules
from t2t.models.family import BASE

_LOOKS_AHEAD = (
    "This is an Image Transformer of Tensor2Tensor with {}. t2t's is causal, so these "
    "weights would mean something else. Train the model again."
)


def _check(hparams: HParams) -> None:
    if min(hparams.get("gap_sizes", ()), default=0) < 0:
        raise UserError(f"gap_sizes must be 0 or more, not {hparams.gap_sizes}.")
    if hparams.label_smoothing and hparams.get("likelihood") == "dmol":
        raise UserError("likelihood=dmol has no classes to smooth. Set label_smoothing=0.")
    if hparams.scheduled_sampling_prob >= 1:
        raise UserError("t2t lacks scheduled sampling. Set --hparams=scheduled_sampling_prob=0.")
    is_split = hparams.local_and_global_att or hparams.dec_attention_type == "global_local"
    if is_split and (hparams.num_heads % 2 or hparams.hidden_size % 2):
        raise UserError(
            f"Local and global attention share num_heads={hparams.num_heads} and "
            f"hidden_size={hparams.hidden_size}, so both must be even."
        )


def _check_experts(hparams: HParams) -> None:
    for key, number in [("moe_layers_decoder", "[0-9]{1,9}"), ("moe_hidden_sizes", "[1-9][0-9]*")]:
        text = hparams.get(key, "")
        if not all(re.fullmatch(number, word) for word in text.replace(",", " ").split()):
            raise UserError(f'The hparam {key} must be whole numbers such as "2 7", not {text!r}.')
    if not hparams.get("moe_layers_decoder") and hparams.ffn_layer != "local_moe_tpu":
        return
    if hparams.moe_k > hparams.moe_num_experts:
        raise UserError(f"moe_k={hparams.moe_k} exceeds moe_num_experts={hparams.moe_num_experts}.")
    if hparams.get("recompute_layers"):
        raise UserError("recompute_layers would lose the balance loss of experts. Turn it off.")


FAMILY = BASE.but(
    architecture=(
        "block_length", "block_width", "dec_attention_type", "ffn_layer", "gap_sizes", "img_len",
        "kv_filter_width", "likelihood", "local_and_global_att", "moe_hidden_sizes", "moe_k",
        "moe_layers_decoder", "moe_num_experts", "num_memory_blocks", "num_mixtures",
        "q_filter_width", "shared_rel", "unconditional",
    ),
    adjustable=("moe_loss_coef", "moe_overhead_eval", "moe_overhead_train"),
    inert={
        "Only models of text read it.": (*keys.TEXT_ONLY, "batch_shuffle_size"),
        keys.UNREAD: (
            *keys.MODEL_SPECIFIC, *keys.RELATIVE_ATTENTION, "beam_size", "block_size",
            "local_attention", "num_encoder_layers", "num_output_layers",
        ),
        "The data gives the number of channels.": ("num_channels",),
        "Images are always sampled. sampling_temp=0 takes the likeliest values.": (
            "sampling_method",
        ),
        "Tensor2Tensor failed for any value between 0 and 1.": ("scheduled_sampling_prob",),
    },
    refused={
        "block_raster_scan": (False, "two-dimensional blocks"),
        "layer_prepostprocess_dropout_broadcast_dims": ("", "dropout shared by rows or columns"),
        "pack_dataset": (False, "the packing of images"),
        "prepend_mode": ("none", "a label among the pixels"),
        "sampling_keep_top_k": (-1, "top-k sampling of pixels"),
    },
    choices={
        "dec_attention_type": (
            "local_1d",
            "rel_local_1d",
            "dilated",
            "global",
            "global_local",
            "moe_local1d",  # The same as local_1d.
        ),
        "ffn_layer": ("conv_hidden_relu", "local_moe_tpu"),
        "likelihood": ("cat", "dmol"),
    },
    bounds={
        rules.POSITIVE: (
            "block_length", "block_width", "kv_filter_width", "moe_k", "moe_num_experts",
            "moe_overhead_eval", "moe_overhead_train", "num_mixtures", "q_filter_width",
        ),
        rules.NON_NEGATIVE: ("moe_loss_coef", "num_memory_blocks"),
    },
    checks=(_check, _check_experts),
    # Tensor2Tensor never read these, so its runs were trained without them.
    tf1_hparams={"local_and_global_att": False, "moe_layers_decoder": "", "shared_rel": False},
    tf1_refused={
        r"body/decoder_layer_\d+/self_att/": _LOOKS_AHEAD.format(
            "global attention. That had no causal mask, so it saw the pixels that it was to predict"
        ),
        r"body/decoder_layer_\d+/ffn/logits/": _LOOKS_AHEAD.format(
            "ffn_layer=local_moe_tpu. That chose a position's second expert by counting later "
            "positions"
        ),
    },
    tf1_converter="t2t.models.image_transformer.tf1_names",
    suits_bfloat16=True,
)  # fmt: skip
