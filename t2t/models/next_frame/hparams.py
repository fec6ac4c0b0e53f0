"""The hparams sets of `next_frame_basic_deterministic`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import basic_params1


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


def for_cpu_training(hparams: HParams) -> HParams:
    """Learns from clips of five frames in minutes. The learning rate falls to 0 as the run ends."""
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
    return for_cpu_training(next_frame_basic_deterministic())
