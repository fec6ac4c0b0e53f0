"""BERT (Devlin et al., 2019) and ELECTRA (Clark et al., 2020)."""

from typing import TYPE_CHECKING

from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules
from t2t.models.family import BASE

if TYPE_CHECKING:
    from t2t.data_generators.task import Task


def _task_kind(task: "Task") -> str | None:
    if task.is_classification:
        return None
    return "t2t.tasks.spans" if task.finds_spans else "t2t.tasks.masks"


def _check(hparams: HParams) -> None:
    if hparams.max_length >= hparams.max_positions:
        raise UserError(
            f"max_length={hparams.max_length} must be below max_positions="
            f"{hparams.max_positions}, since [CLS] takes a position too."
        )
    if hparams.optimizer_layer_rate_decay != 1 and rules.optimizer_name(hparams) != "adam_w":
        raise UserError("optimizer_layer_rate_decay needs optimizer=adam_w. Else set it to 1.")


FAMILY = BASE.but(
    architecture=("embedding_size", "generator_share", "max_positions", "pretraining"),
    inert={
        "BERT's architecture fixes it.": (
            *keys.RELATIVE_ATTENTION, "multiply_embedding_mode", "shared_embedding",
            "shared_embedding_and_softmax_weights", "vocab_divisor",
        ),
        "BERT does not sample its output.": keys.SAMPLING,
        keys.UNREAD: keys.MODEL_SPECIFIC,
    },
    refused={
        "norm_type": ("layer", "a BERT without layer norm"),
        "pack_dataset": (False, "the packing of BERT's examples"),
        "prepend_mode": ("none", "a BERT with a decoder"),
        "symbol_dropout": (0.0, "a BERT that drops whole ids"),
    },
    choices={
        "initializer": ("truncated_normal", *keys.CHOICES["initializer"]),
        "pretraining": ("masked", "electra"),
    },
    bounds={
        rules.NON_NEGATIVE: ("detection_weight", "embedding_size", "max_answer_length"),
        rules.POSITIVE_FRACTION: ("generator_share", "mask_rate", "optimizer_layer_rate_decay"),
        rules.at_least(1): ("doc_stride", "max_question_length", "num_hidden_layers"),
        rules.at_least(8): ("max_length",),
    },
    checks=(_check,),
    pretrained="t2t.models.bert.pretrained",
    task_kind=_task_kind,
    suits_bfloat16=True,
    suits_onednn=True,
    needs_wordpiece=True,
)  # fmt: skip
