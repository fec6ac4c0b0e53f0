"""What T5, BART and GPT-2 share: one Transformer, whose hparams switch between their parts."""

from collections.abc import Mapping
from typing import Any

from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules
from t2t.models.family import BASE, Family

# Each family pins some of these, and leaves the others to its checkpoints.
_SWITCHES = (
    "embedding_norm", "ffn_activation", "gated_ffn", "logits_bias", "position_offset",
    "relative_buckets", "scale_attention", "scale_outputs", "tie_word_embeddings", "use_bias",
)  # fmt: skip
_LAYOUTS = {("n", "da"), ("none", "dan")}


def _check(hparams: HParams) -> None:
    if (hparams.layer_preprocess_sequence, hparams.layer_postprocess_sequence) not in _LAYOUTS:
        raise UserError(
            "This model has layer_preprocess_sequence=n with layer_postprocess_sequence=da, or "
            "none with dan."
        )
    if hparams.attention_key_channels != hparams.attention_value_channels:
        raise UserError("This model has attention_key_channels equal to attention_value_channels.")
    if hparams.pos == "buckets" and hparams.max_relative_position <= hparams.relative_buckets // 2:
        raise UserError("max_relative_position must be above half of relative_buckets.")
    if hparams.pos == "emb" and not 0 < hparams.max_length <= rules.text_positions(hparams):
        raise UserError(
            f"max_length must be from 1 to {rules.text_positions(hparams)}, since the model "
            f"has max_positions={hparams.max_positions}."
        )


PRETRAINED = BASE.but(
    architecture=(*_SWITCHES, "max_positions"),
    inert={
        "The model's architecture fixes it.": (
            "add_relative_to_values", "attention_dropout_broadcast_dims",
            "conv_first_kernel", "ffn_layer",
            "heads_share_relative_embedding", "layer_prepostprocess_dropout_broadcast_dims",
            "proximity_bias", "relu_dropout_broadcast_dims", "self_attention_type",
            "shared_embedding", "shared_embedding_and_softmax_weights", "unidirectional_encoder",
            "use_pad_remover", "use_target_space_embedding",
        ),
        keys.UNREAD: keys.MODEL_SPECIFIC,
    },
    refused={
        "prepend_mode": ("none", "inputs before their own targets"),
        "symbol_dropout": (0.0, "a pretrained model that drops whole ids"),
        "vocab_divisor": (1, "another size of table than the pretrained one"),
    },
    choices={
        "ffn_activation": ("relu", "gelu", "gelu_tanh", "swish"),
        "initializer": ("truncated_normal", *keys.CHOICES["initializer"]),
        "norm_type": ("layer", "rms"),
    },
    bounds={
        rules.NON_NEGATIVE: ("position_offset", "train_epochs"),
        rules.at_least(1): ("max_positions",),
        rules.at_least(4): ("relative_buckets",),
        rules.Bound(bool, "a list of at least one id"): ("target_start_ids",),
    },
    checks=(_check,),
    ctranslate2="t2t.models.pretrained.ctranslate2",
    suits_bfloat16=True,
)  # fmt: skip


def family(name: str, pinned: Mapping[str, Any], **changes: Any) -> Family:
    """Returns the record of a model in which these hparams can have only one value."""
    refused = {key: (value, f"another architecture than {name}'s") for key, value in pinned.items()}
    return PRETRAINED.but(refused=refused, **changes)
