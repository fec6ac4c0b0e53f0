"""Checks hparams before any work starts."""

import contextlib
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from t2t.errors import UserError
from t2t.hparams import HParams, keys

if TYPE_CHECKING:
    from t2t.models.family import Family


class Bound(NamedTuple):
    """A condition on one value. The description completes "The hparam X must be ..."."""

    holds: Callable[[Any], bool]
    description: str

    def check(self, key: str, value: Any) -> None:
        with contextlib.suppress(TypeError):  # A key that is None in its set takes any type.
            if self.holds(value):
                return
        raise UserError(f"The hparam {key} must be {self.description}, not {value!r}.")


def at_least(minimum: float, below: float = math.inf) -> Bound:
    upper = f" and below {below}" if below < math.inf else ""
    return Bound(lambda value: minimum <= value < below, f"at least {minimum}{upper}")


NON_NEGATIVE = Bound(lambda value: 0 <= value < math.inf, "0 or more")
POSITIVE = Bound(lambda value: 0 < value < math.inf, "above 0")
BELOW_ONE = at_least(0, below=1)
PROBABILITY = Bound(lambda value: 0 <= value <= 1, "from 0 to 1")
POSITIVE_FRACTION = Bound(lambda value: 0 < value <= 1, "above 0 and at most 1")
_PREPROCESSING = Bound(
    lambda value: bool(re.fullmatch("none|d?n?|nd", value)),
    "none, or the letters n (normalise) and d (drop out), each at most once",
)
_POSTPROCESSING = Bound(
    lambda value: bool(re.fullmatch(r"none|(?!.*(.).*\1)[dan]*", value)),
    "none, or the letters d (drop out), a (add) and n (normalise), each at most once",
)
_FRAME_SIZE = Bound(
    lambda value: not value or (len(value) == 2 and min(value) >= 1),
    "a height and a width, such as [32,32]",
)
_AXES = Bound(lambda value: bool(re.fullmatch(r"(-?[0-3],?)*", value)), "axes separated by commas")


def _is_pattern(value: str) -> bool:
    with contextlib.suppress(re.error):
        return bool(re.compile(value))
    return False


BOUNDS = {
    at_least(1): (
        "batch_size", "conv_first_kernel", "filter_size", "hidden_size",
        "learning_rate_decay_steps", "learning_rate_cosine_cycle_steps", "min_length_bucket",
        "num_heads", "vocab_divisor", "mixed_precision_optimizer_init_loss_scale",
    ),
    NON_NEGATIVE: (
        "attention_key_channels", "attention_value_channels", "batch_shuffle_size",
        "clip_grad_norm", "grad_noise_scale", "img_len", "initializer_gain", "learning_rate",
        "learning_rate_constant", "learning_rate_warmup_steps", "lora_rank", "max_length",
        "max_relative_position", "min_length", "norm_epsilon", "num_decoder_layers",
        "num_encoder_layers", "num_hidden_layers", "optimizer_adam_epsilon",
        "optimizer_adam_w_weight_decay", "optimizer_lamb_weight_decay",
        "optimizer_lars_weight_decay", "optimizer_local_sgd_steps", "optimizer_lookahead_steps",
        "optimizer_multistep_accumulate_steps", "optimizer_muon_weight_decay", "sampling_temp",
        "multiproblem_schedule_max_examples", "weight_decay", "context_length",
    ),
    BELOW_ONE: (
        "attention_dropout", "label_smoothing", "layer_prepostprocess_dropout",
        "optimizer_adafactor_beta1", "optimizer_adam_beta1", "optimizer_adam_beta2",
        "optimizer_ema_decay", "optimizer_momentum_momentum", "relu_dropout", "symbol_dropout",
    ),
    at_least(1, below=1000): ("audio_conv_filters", "audio_frame_length", "audio_frame_step"),
    at_least(0, below=10): ("audio_added_silence",),
    at_least(7): ("audio_num_mel_bins",),
    at_least(1000): ("audio_sample_rate",),
    at_least(0, below=10_000): ("audio_lower_edge_hertz", "num_zeropad_frames"),
    at_least(0, below=0.5): ("audio_dither", "audio_frequency_mask", "audio_time_mask"),
    POSITIVE: ("distill_temperature", "lora_alpha", "optimizer_lars_trust"),
    PROBABILITY: (
        "learning_rate_warmup_share", "multiproblem_label_weight",
        "multiproblem_schedule_threshold", "task_balance",
    ),
    POSITIVE_FRACTION: ("optimizer_lookahead_share",),
    Bound(lambda value: value > 1, "above 1"): ("length_bucket_step",),
    Bound(_is_pattern, "a regular expression"): ("freeze", "lora_targets"),
    _PREPROCESSING: ("layer_preprocess_sequence",),
    _POSTPROCESSING: ("layer_postprocess_sequence",),
    _FRAME_SIZE: ("preprocess_resize_frames",),
    _AXES: (
        "attention_dropout_broadcast_dims", "layer_prepostprocess_dropout_broadcast_dims",
        "relu_dropout_broadcast_dims",
    ),
}  # fmt: skip


def check_hparams(hparams: HParams, family: "Family") -> None:
    """Raises a `UserError` for the first key that is wrong or asks for something unimplemented."""
    _keep_modality_functions(hparams, ("bottom", "top"))
    values = {key: value for key, value in hparams.values().items() if value is not None}
    for key, (allowed, mechanism) in family.refused.items():
        if values.get(key, allowed) != allowed:
            advice = f"Set --hparams={key}={allowed}."
            raise UserError(f"{key}={values[key]} needs {mechanism}, which t2t lacks. {advice}")
    for key, choices in family.choices.items():
        if key in values:
            _check_choice(key, values[key], choices)
    for key, bound in family.bounds.items():
        if key in values:
            bound.check(key, values[key])
    try:
        if "num_heads" not in family.inert and "filter_size" in hparams:
            _check_transformer(hparams)
        for check in family.checks:
            check(hparams)
    except AttributeError as error:
        if error.obj is not hparams:
            raise
        own = " or ".join(sorted(family.hparams_sets(), key=len)[:2])
        advice = f" Start from one of its own, such as {own}." if own else ""
        raise UserError(
            f"The model needs the hparam {error.name}, which this hparams set lacks.{advice}"
        ) from None


def check_lists(hparams: HParams, *names: str, minimum: int, length: int) -> None:
    """Requires each named list to have `length` values or more, none of them below `minimum`."""
    for key in names:
        values = getattr(hparams, key)
        if len(values) < length or min(values) < minimum:
            raise UserError(f"{key} needs {length} values of at least {minimum}, not {values}.")


def check_training_hparams(hparams: HParams) -> None:
    """Checks what only training reads, so that any optimizer's checkpoint can still decode."""
    _keep_modality_functions(hparams, keys.MODALITY_FUNCTIONS)
    _check_choice("optimizer", optimizer_name(hparams), keys.OPTIMIZERS)
    for factor in schedule_factors(hparams):
        _check_choice("learning_rate_schedule", factor, keys.SCHEDULE_FACTORS)
    if hparams.learning_rate_decay_scheme == "piecewise":
        steps = hparams.get("learning_rate_boundaries", ())
        multiples = hparams.get("learning_rate_multiples", ())
        are_numbers = all(isinstance(one, int | float) for one in [*steps, *multiples])
        are_rising = are_numbers and sorted(steps) == list(steps)
        if not (steps and are_rising and len(steps) == len(multiples)):
            raise UserError(
                "The scheme piecewise needs rising learning_rate_boundaries, such as [100,200], "
                "and as many learning_rate_multiples."
            )


def modality_functions(hparams: HParams) -> list[str]:
    """Returns the functions that the hparams hold, each as `key.feature`."""
    tables = {key: hparams.get(key) or {} for key in keys.MODALITY_FUNCTIONS}
    for key, table in tables.items():
        if not (isinstance(table, dict) and all(map(callable, table.values()))):
            raise UserError(f"The hparam {key} must map the names of features to functions.")
    return [f"{key}.{feature}" for key, table in tables.items() for feature in table]


def _keep_modality_functions(hparams: HParams, needed: tuple[str, ...]) -> None:
    """A run folder cannot store functions. It stores their list, so that none is lost unnoticed."""
    present, stored = modality_functions(hparams), hparams.get("modality_functions", [])
    if lost := [one for one in stored if one not in present and one.startswith(needed)]:
        raise UserError(
            f"This run was trained with its own function for {lost[0]}, which a run folder cannot "
            "store. Give the --t2t_usr_dir and the --hparams_set that define it."
        )
    if present:
        hparams.modality_functions = sorted({*present, *stored})


def optimizer_name(hparams: HParams) -> str:
    """Reads `RMSProp`, `rmsprop` and `rms_prop` alike."""
    names = {name.replace("_", ""): name for name in keys.OPTIMIZERS}
    return names.get(hparams.optimizer.lower().replace("_", ""), hparams.optimizer)


def schedule_factors(hparams: HParams) -> list[str]:
    return [name.strip() for name in hparams.learning_rate_schedule.split("*") if name.strip()]


def _check_choice(key: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        names = ", ".join(str(one) for one in choices if one not in ("", "None", None))
        raise UserError(f"The hparam {key} cannot be {value!r}. t2t has: {names}.")


def _check_transformer(hparams: HParams) -> None:
    heads = hparams.get("num_heads", 1)
    for key in ("attention_key_channels", "attention_value_channels"):
        key = key if hparams.get(key) else "hidden_size"
        if hparams.get(key, heads) % heads:
            raise UserError(f"num_heads={heads} must divide {key}={hparams.get(key)}.")
    if hparams.get("ffn_layer") == "conv_relu_conv" and hparams.conv_first_kernel % 2 == 0:
        raise UserError(f"conv_first_kernel must be odd, not {hparams.conv_first_kernel}.")
    if not hparams.get("max_length") and max_length_sizes_weights(hparams):
        if hparams.get("pos") == "emb":
            raise UserError("pos=emb learns max_length positions, so max_length cannot be 0.")
        raise UserError("Relative attention needs max_relative_position or max_length.")


def text_positions(hparams: HParams) -> int:
    """How many of `max_positions` are left beside the start tokens that the model adds."""
    added = max(len(hparams.source_start_ids), len(hparams.target_start_ids) - 1)
    return hparams.max_positions - added


def max_length_sizes_weights(hparams: HParams) -> bool:
    """Whether a table of positions or of distances takes its size from `max_length`."""
    is_relative = "relative" in hparams.get("self_attention_type", "")
    return hparams.get("pos") == "emb" or (is_relative and not hparams.max_relative_position)
