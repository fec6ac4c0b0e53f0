"""The sets of `next_frame_epva`."""

import dataclasses
import math

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.hparams_sets.image_classifiers import check_lists, for_minutes
from t2t.models.next_frame.hparams import VIDEO, next_frame_basic_deterministic

_UNREAD = "Tensor2Tensor's version did not read it either."
_SEQUENCE_LENGTH = "sequence_length "  # Tensor2Tensor's name ends in a space.


def _check(hparams: HParams) -> None:
    for key in ("context_frames", "enc_size", "van_filters", "van_last_filters"):
        if hparams.get(key, 1) < 1:
            raise UserError(f"The hparam {key} must be at least 1, not {hparams.get(key)}.")
    for key in ("enc_pred_loss_scale", "enc_pred_loss_scale_delay"):
        if not 0 <= hparams.get(key, 0) < math.inf:
            raise UserError(f"The hparam {key} must be 0 or more, not {hparams.get(key)}.")
    for key in ("enc_keep_prob", "van_keep_prob"):
        if not 0 < hparams.get(key, 1) <= 1:
            raise UserError(
                f"The hparam {key} must be above 0 and at most 1, not {hparams.get(key)}."
            )
    if (depth := hparams.get("pred_depth", 2)) < 2 or depth % 2:
        raise UserError(
            f"The LSTMs come in pairs, so pred_depth must be even and at least 2, not {depth}."
        )
    lists = [key for key in ("enc_filters", "enc_layers") if key in hparams]
    check_lists(hparams, 1, 1, *lists)
    if lists and len(hparams.get("enc_filters", ())) != len(hparams.get("enc_layers", ())):
        raise UserError("enc_filters and enc_layers must both have one value for each stage.")


_FAMILY = VIDEO.but(
    architecture="""enc_filters enc_layers enc_pred_use_l2norm enc_size pred_depth van_filters
        van_last_filters""",
    adjustable="""clip_pixel_values context_frames enc_keep_prob enc_pred_loss_scale
        enc_pred_loss_scale_delay enc_pred_use_l1_loss van_keep_prob""",
    inert={
        _UNREAD: "enc_learning_rate lstm_state_noise_stddev skip_num van_learning_rate",
        "Only the next_frame_basic models read it.": """action_injection activation_fn
            autoregressive_rnn_lookback autoregressive_rnn_warmup_steps concat_internal_states
            do_autoregressive_rnn filter_double_steps internal_loss label_smoothing
            num_compress_steps num_hidden_layers pixel_sampling_temperature residual_dropout
            scheduled_sampling_decay_steps scheduled_sampling_k scheduled_sampling_max_prob
            scheduled_sampling_mode small_mode stochastic_model tiny_mode
            video_modality_loss_cutoff""",
    },
    refused={
        "pred_noise_std": (0, "the adversarial form of EPVA"),
        "reward_prediction": (False, "an EPVA that predicts rewards"),
    },
    rule=_check,
)
FAMILY = dataclasses.replace(_FAMILY, inert={**_FAMILY.inert, _SEQUENCE_LENGTH: _UNREAD})


@registry.register_hparams
def next_frame_epva() -> HParams:
    return next_frame_basic_deterministic().replace(
        video_num_target_frames=4,
        context_frames=5,
        batch_size=2,
        learning_rate_schedule="constant",
        learning_rate_constant=1e-5,
        clip_grad_norm=0.01,
        enc_size=64,
        enc_keep_prob=0.65,
        van_keep_prob=0.9,
        enc_pred_loss_scale=0.1,
        enc_pred_loss_scale_delay=6e5,
        enc_pred_use_l1_loss=False,
        enc_pred_use_l2norm=False,
        clip_pixel_values=True,
        # Inert or refused
        enc_learning_rate=1e-5,
        van_learning_rate=3e-5,
        lstm_state_noise_stddev=0,
        pred_noise_std=0,
        reward_prediction=False,
        skip_num=2,
        **{_SEQUENCE_LENGTH: 64},
    )


@registry.register_hparams
def next_frame_epva_tiny() -> HParams:
    """Learns the stochastic shapes in minutes on a CPU."""
    return for_minutes(next_frame_epva()).replace(
        video_num_input_frames=2,
        video_num_target_frames=3,
        context_frames=2,
        enc_filters=[8, 16, 32, 32],
        enc_layers=[1, 1, 1, 1],
        enc_size=32,
        hidden_size=32,
        pred_depth=2,
        van_filters=8,
        van_last_filters=8,
        enc_keep_prob=1.0,
        van_keep_prob=1.0,
        enc_pred_use_l2norm=True,
        enc_pred_loss_scale_delay=1000.0,
        batch_size=8,
        learning_rate_constant=0.003,
        optimizer_adam_epsilon=1e-9,
    )
