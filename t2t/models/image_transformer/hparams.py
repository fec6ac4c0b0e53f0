"""What the hparams of `imagetransformer` mean, and the sets that all others start from."""

import math
import re

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.hparams_sets.basic import basic_params1
from t2t.hparams_sets.image_classifiers import for_minutes
from t2t.models import family

_POSITIVE = """block_length block_width kv_filter_width moe_k moe_num_experts moe_overhead_eval
    moe_overhead_train num_mixtures q_filter_width""".split()


def whole_numbers(text: str) -> list[int]:
    """Reads "2,7", and also "2 7", since a comma ends a value in --hparams."""
    return [int(number) for number in text.replace(",", " ").split()]


def _check(hparams: HParams) -> None:
    if "dec_attention_type" not in hparams:
        raise UserError("This model needs one of the hparams sets imagetransformer_*.")
    for key in _POSITIVE:
        if not 0 < hparams.get(key, 1) < math.inf:
            raise UserError(f"The hparam {key} must be above 0, not {hparams.get(key)}.")
    for key in ("img_len", "moe_loss_coef", "num_memory_blocks"):
        if not 0 <= hparams.get(key, 0) < math.inf:
            raise UserError(f"The hparam {key} must be 0 or more, not {hparams.get(key)}.")
    if min(hparams.gap_sizes, default=0) < 0:
        raise UserError(f"gap_sizes must be 0 or more, not {hparams.gap_sizes}.")
    if hparams.label_smoothing and hparams.likelihood == "dmol":
        raise UserError("likelihood=dmol has no classes to smooth. Set label_smoothing=0.")
    if hparams.scheduled_sampling_prob >= 1:
        raise UserError("t2t lacks scheduled sampling. Set --hparams=scheduled_sampling_prob=0.")
    is_split = hparams.local_and_global_att or hparams.dec_attention_type == "global_local"
    if is_split and (hparams.num_heads % 2 or hparams.hidden_size % 2):
        raise UserError(
            f"Local and global attention share num_heads={hparams.num_heads} and "
            f"hidden_size={hparams.hidden_size}, so both must be even."
        )
    _check_experts(hparams)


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


FAMILY = family.TRANSFORMER.but(
    architecture="""block_length block_width dec_attention_type ffn_layer gap_sizes img_len
        kv_filter_width likelihood local_and_global_att moe_hidden_sizes moe_k moe_layers_decoder
        moe_num_experts num_memory_blocks num_mixtures q_filter_width shared_rel unconditional""",
    adjustable="moe_loss_coef moe_overhead_eval moe_overhead_train",
    inert={
        "Only models of text read it.": """add_relative_to_values batch_shuffle_size
            eval_drop_long_sequences heads_share_relative_embedding length_bucket_step
            max_input_seq_length max_length max_relative_position max_target_seq_length min_length
            min_length_bucket shared_embedding shared_embedding_and_softmax_weights split_to_length
            symbol_dropout use_fixed_batch_size""",
        "Tensor2Tensor's version did not read it either.": """beam_size block_size compress_steps
            dropout kernel_height kernel_width learning_rate_minimum local_attention
            nbr_decoder_problems num_encoder_layers num_output_layers pretrained_model_dir
            video_num_input_frames video_num_target_frames""",
        "The images tell their channels.": "num_channels",
        "Images are always drawn. sampling_temp=0 takes the likeliest values.": "sampling_method",
        "Tensor2Tensor failed for any value between 0 and 1.": "scheduled_sampling_prob",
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
    rule=_check,
    # Tensor2Tensor never read these, so its runs were trained without them.
    of_original={"local_and_global_att": False, "moe_layers_decoder": "", "shared_rel": False},
)


def with_mixture(hparams: HParams) -> HParams:
    return hparams.replace(likelihood="dmol", num_channels=1)


@registry.register_hparams
def image_transformer_base() -> HParams:
    return basic_params1().replace(
        batch_size=4,
        max_length=3075,
        # Images
        img_len=32,
        num_channels=3,
        likelihood="cat",
        num_mixtures=10,
        unconditional=False,
        # Layers
        hidden_size=512,
        filter_size=512,
        ffn_layer="conv_hidden_relu",
        num_decoder_layers=12,
        num_hidden_layers=6,
        pos="timing",
        # Attention
        dec_attention_type="local_1d",
        num_heads=8,
        attention_key_channels=0,
        attention_value_channels=0,
        block_length=256,
        block_width=128,
        gap_sizes=[2, 4, 8, 16, 32, 64] * 2,
        q_filter_width=1,
        kv_filter_width=1,
        local_and_global_att=False,
        shared_rel=False,
        # Experts
        moe_num_experts=8,
        moe_loss_coef=1e-3,
        moe_overhead_train=1.0,
        moe_overhead_eval=2.0,
        # Training
        initializer="uniform_unit_scaling",
        initializer_gain=0.2,
        clip_grad_norm=0.0,
        learning_rate_decay_scheme="noam",
        learning_rate_warmup_steps=4000,
        optimizer_adam_beta1=0.9,
        optimizer_adam_beta2=0.98,
        optimizer_adam_epsilon=1e-9,
        attention_dropout=0.0,
        layer_prepostprocess_dropout=0.0,
        relu_dropout=0.0,
        label_smoothing=0.0,
        weight_decay=0.0,
        # Without effect
        block_raster_scan=False,
        block_size=1,
        dropout=0.0,
        nbr_decoder_problems=1,
        num_encoder_layers=4,
        num_output_layers=3,
    )


@registry.register_hparams
def imagetransformer_base() -> HParams:
    return image_transformer_base()


@registry.register_hparams
def imagetransformer_tiny() -> HParams:
    return imagetransformer_base().replace(
        batch_size=1, hidden_size=64, max_length=66000, num_decoder_layers=2, unconditional=True
    )


@registry.register_hparams
def imagetransformer_minutes() -> HParams:
    """t2t's own: learns images of 32 pixels within minutes on a CPU. A block is one row."""
    return for_minutes(with_mixture(imagetransformer_base())).replace(
        batch_size=2,
        hidden_size=64,
        filter_size=128,
        num_decoder_layers=2,
        num_heads=4,
        num_mixtures=1,  # Of several, one stays too wide in so short a run, and speckles samples.
        dec_attention_type="rel_local_1d",
        block_length=32,
        # Without norms it scores better, but its samples run away into noise.
        layer_preprocess_sequence="n",
        layer_postprocess_sequence="da",
        multiply_embedding_mode="none",
        initializer_gain=1.0,
        clip_grad_norm=1.0,
    )
