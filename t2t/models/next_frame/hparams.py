"""The sets of `next_frame_basic_deterministic`, and what the keys mean to all four basic models."""

import math
from collections.abc import Callable
from typing import Any

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.hparams_sets.basic import basic_params1
from t2t.models import family

_BOUNDS: list[tuple[str, Callable[[Any], bool], str]] = [
    (
        """bottleneck_bits latent_channels latent_predictor_state_size num_lstm_filters
        num_lstm_layers posterior_filters recurrent_state_size scheduled_sampling_decay_steps
        scheduled_sampling_k video_num_input_frames video_num_target_frames""",
        lambda value: 1 <= value < math.inf,
        "at least 1",
    ),
    (
        """anneal_end discretize_warmup_steps filter_double_steps information_capacity
        latent_loss_multiplier latent_num_frames latent_predictor_temperature
        latent_rnn_warmup_steps num_compress_steps num_iterations_1st_stage
        num_iterations_2nd_stage pixel_sampling_temperature shuffle_buffer_size
        video_l1_weight video_modality_loss_cutoff""",
        lambda value: 0 <= value < math.inf,
        "0 or more",
    ),
    (
        "dropout residual_dropout video_modality_input_noise",
        lambda value: 0 <= value < 1,
        "at least 0 and below 1",
    ),
    (
        """bottleneck_noise latent_rnn_max_sampling latent_use_max_probability
        scheduled_sampling_max_prob""",
        lambda value: 0 <= value <= 1,
        "from 0 to 1",
    ),
]


def _check_bounds(hparams: HParams) -> None:
    for names, holds, rule in _BOUNDS:
        for key in names.split():
            if key in hparams and not holds(hparams.get(key)):
                raise UserError(f"The hparam {key} must be {rule}, not {hparams.get(key)!r}.")


def _check_combinations(hparams: HParams) -> None:
    if hparams.get("bottleneck_bits", 0) % 8 and not hparams.get("full_latent_tower"):
        raise UserError(
            "The prior predicts a byte at a time, so 8 must divide "
            f"bottleneck_bits={hparams.bottleneck_bits}."
        )
    if hparams.get("video_l1_weight") and hparams.get("video_loss", "softmax") == "softmax":
        raise UserError("A softmax has no absolute error. Set --hparams=video_l1_weight=0.")
    stages = sum(hparams.get(f"num_iterations_{which}_stage", 0) for which in ("1st", "2nd"))
    if hparams.get("anneal_end", stages) < stages:
        raise UserError(
            f"anneal_end={hparams.anneal_end} must not come before the two stages of "
            f"num_iterations_1st_stage and num_iterations_2nd_stage end, at step {stages}."
        )


# What holds for every model of video.
VIDEO = family.TRANSFORMER.but(
    architecture="preprocess_resize_frames",
    adjustable="shuffle_buffer_size video_num_input_frames video_num_target_frames",
    inert={
        "Only models of text read it.": """add_relative_to_values eval_drop_long_sequences
            heads_share_relative_embedding layer_postprocess_sequence layer_prepostprocess_dropout
            layer_prepostprocess_dropout_broadcast_dims layer_preprocess_sequence
            length_bucket_step max_input_seq_length max_length max_relative_position
            max_target_seq_length min_length min_length_bucket multiply_embedding_mode
            sampling_keep_top_k sampling_method sampling_temp shared_embedding
            shared_embedding_and_softmax_weights split_to_length symbol_dropout
            use_fixed_batch_size vocab_divisor""",
        "The architecture fixes its normalisation.": "norm_epsilon norm_type",
        "Tensor2Tensor's version did not read it either.": """compress_steps dropout kernel_height
            kernel_width learning_rate_minimum pretrained_model_dir""",
    },
    refused={
        "pack_dataset": (False, "the packing of clips"),
        "prepend_mode": ("none", "inputs before their own targets"),
    },
    rule=_check_bounds,
)

FAMILY = VIDEO.but(
    architecture="""action_injection activation_fn bottleneck_bits complex_addn
        concat_internal_states filter_double_steps full_latent_tower latent_channels
        latent_num_frames latent_predictor_state_size latent_std_min multiply_embedding_mode
        num_compress_steps num_lstm_filters num_lstm_layers posterior_filters recurrent_state_size
        share_lstm_weights small_mode standardize_frames tiny_mode video_loss""",
    adjustable="""anneal_end bottleneck_noise discretize_warmup_steps dropout information_capacity
        internal_loss latent_loss_multiplier latent_loss_multiplier_schedule
        latent_predictor_temperature latent_rnn_max_sampling latent_rnn_warmup_steps
        latent_use_max_probability num_iterations_1st_stage num_iterations_2nd_stage
        pixel_sampling_temperature residual_dropout scheduled_sampling_decay_steps
        scheduled_sampling_k scheduled_sampling_max_prob scheduled_sampling_mode stochastic_model
        symbol_dropout video_l1_weight video_modality_input_noise video_modality_loss_cutoff""",
    inert={
        "It only tunes a mechanism that is refused.": """autoregressive_rnn_lookback
            autoregressive_rnn_warmup_steps latent_loss_multiplier_alpha
            latent_loss_multiplier_epsilon""",
    },
    refused={
        "do_autoregressive_rnn": (False, "an LSTM over the pixels of a frame"),
        "latent_loss_multiplier_dynamic": (False, "a weight that adapts to the KL term"),
    },
    choices={
        "action_injection": ("concat", "multiplicative", "multi_additive"),
        "activation_fn": ("relu", "belu"),
        "latent_loss_multiplier_schedule": ("constant", "linear", "noisy_linear_cosine_decay"),
        "scheduled_sampling_mode": (
            "ground_truth_only",
            "prediction_only",
            "prob",
            "prob_inverse_exp",
            "prob_inverse_lin",
            "count",
        ),
        "video_loss": ("softmax", "l1", "l2", "l1_raw", "l2_raw"),
    },
    rule=_check_combinations,
    of_original={"share_lstm_weights": True},  # Its layers all had one name, and so one kernel.
)


@registry.register_hparams
def next_frame_basic_deterministic() -> HParams:
    return basic_params1().replace(
        # Frames
        video_num_input_frames=4,
        video_num_target_frames=1,
        preprocess_resize_frames=None,
        shuffle_buffer_size=128,
        batch_size=4,
        # Shape of the model
        hidden_size=64,
        num_hidden_layers=2,
        num_compress_steps=6,
        filter_double_steps=2,
        activation_fn="relu",
        action_injection="multi_additive",
        concat_internal_states=False,
        stochastic_model=False,
        small_mode=False,
        tiny_mode=False,
        do_autoregressive_rnn=False,
        autoregressive_rnn_lookback=8,
        autoregressive_rnn_warmup_steps=8000,
        # Loss, and the frames that training feeds back
        video_modality_loss_cutoff=0.01,
        internal_loss=True,
        label_smoothing=0.0,
        pixel_sampling_temperature=0.0,
        scheduled_sampling_mode="prediction_only",
        scheduled_sampling_decay_steps=10_000,
        scheduled_sampling_max_prob=1.0,
        scheduled_sampling_k=900.0,
        # Training
        dropout=0.1,
        residual_dropout=0.5,
        initializer="uniform_unit_scaling",
        initializer_gain=1.3,
        optimizer="Adafactor",
        learning_rate_schedule="linear_warmup * constant * rsqrt_decay",
        learning_rate_constant=1.5,
        learning_rate_warmup_steps=8000,
        clip_grad_norm=1.0,
        weight_decay=0.0,
    )


@registry.register_hparams
def next_frame_small() -> HParams:
    return next_frame_basic_deterministic().replace(hidden_size=32)


@registry.register_hparams
def next_frame_tiny() -> HParams:
    return next_frame_small().replace(
        num_hidden_layers=1, num_compress_steps=2, filter_double_steps=1
    )


@registry.register_hparams
def next_frame_tpu() -> HParams:
    return next_frame_basic_deterministic().replace(batch_size=1)


@registry.register_hparams
def next_frame_sampling() -> HParams:
    return next_frame_basic_deterministic().replace(scheduled_sampling_mode="prob_inverse_exp")


@registry.register_hparams
def next_frame_pixel_noise() -> HParams:
    return next_frame_basic_deterministic().replace(video_modality_input_noise=0.05)


@registry.register_hparams
def next_frame_pixel_noise_long() -> HParams:
    return next_frame_pixel_noise().replace(batch_size=2, video_num_target_frames=16)


@registry.register_hparams
def next_frame_l1() -> HParams:
    return next_frame_basic_deterministic().replace(video_loss="l1", video_modality_loss_cutoff=2.4)


@registry.register_hparams
def next_frame_l2() -> HParams:
    return next_frame_l1().replace(video_loss="l2")


def for_two_cores(hparams: HParams) -> HParams:
    """Learns from clips of five frames in minutes. The rate falls to 0 as the run ends."""
    return hparams.replace(
        video_num_input_frames=2,
        video_num_target_frames=3,
        batch_size=4,
        hidden_size=12,
        num_compress_steps=3,
        filter_double_steps=2,
        # A softmax over 256 levels would cost several times as much as all the rest.
        video_loss="l2",
        video_modality_loss_cutoff=0.0,
        # Alone, the squared error leaves a haze, and the absolute one erases all that moves.
        video_l1_weight=30.0,
        internal_loss=False,  # One frame tells nothing of motion.
        # Standardising hides a frame's contrast, and blows up specks in a blank channel.
        standardize_frames=False,
        scheduled_sampling_mode="prob",
        scheduled_sampling_decay_steps=600,
        dropout=0.0,
        residual_dropout=0.0,
        optimizer="muon",
        optimizer_adam_beta2=0.98,
        learning_rate_schedule="constant*linear_warmup*budget_decay",
        learning_rate_constant=0.02,
        learning_rate_warmup_steps=30,
    )


@registry.register_hparams
def next_frame_basic_deterministic_tiny() -> HParams:
    return for_two_cores(next_frame_basic_deterministic())
