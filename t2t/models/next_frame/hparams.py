"""The hparams sets of the four `next_frame_basic` models."""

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
        internal_loss=False,  # A single frame shows no motion to learn from.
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


@registry.register_hparams
def next_frame_basic_stochastic() -> HParams:
    return next_frame_basic_deterministic().replace(
        stochastic_model=True,
        latent_channels=1,
        latent_num_frames=0,
        latent_std_min=-5.0,
        # The weight of the KL term
        num_iterations_1st_stage=15_000,
        num_iterations_2nd_stage=15_000,
        anneal_end=50_000,
        information_capacity=0.0,
        latent_loss_multiplier=1e-3,
        latent_loss_multiplier_schedule="constant",
        latent_loss_multiplier_dynamic=False,
        latent_loss_multiplier_alpha=1e-5,
        latent_loss_multiplier_epsilon=1.0,
    )


@registry.register_hparams
def next_frame_sampling_stochastic() -> HParams:
    return next_frame_basic_stochastic().replace(
        scheduled_sampling_mode="prob_inverse_exp", anneal_end=40_000
    )


@registry.register_hparams
def next_frame_basic_stochastic_tiny() -> HParams:
    return for_cpu_training(next_frame_basic_stochastic()).replace(
        small_mode=True,
        num_iterations_1st_stage=150,
        num_iterations_2nd_stage=0,
        anneal_end=150,
        latent_loss_multiplier=1.0,  # The loss that it is weighed against counts squared levels.
    )


@registry.register_hparams
def next_frame_basic_stochastic_discrete() -> HParams:
    return next_frame_sampling().replace(
        video_num_target_frames=6,
        hidden_size=96,
        filter_double_steps=3,
        concat_internal_states=True,
        recurrent_state_size=64,
        # The latent and its prior
        bottleneck_bits=128,
        bottleneck_noise=0.1,
        complex_addn=True,
        full_latent_tower=False,
        discretize_warmup_steps=40_000,
        latent_use_max_probability=0.8,
        latent_predictor_state_size=128,
        latent_predictor_temperature=1.0,
        latent_rnn_max_sampling=0.5,
        latent_rnn_warmup_steps=40_000,
        # Training
        video_modality_loss_cutoff=0.03,
        scheduled_sampling_mode="prob_inverse_lin",
        scheduled_sampling_decay_steps=40_000,
        dropout=0.15,
        learning_rate_schedule="linear_warmup * constant",
        learning_rate_constant=0.002,
        learning_rate_warmup_steps=2000,
    )


@registry.register_hparams
def next_frame_basic_stochastic_discrete_long() -> HParams:
    return next_frame_basic_stochastic_discrete().replace(batch_size=2, video_num_target_frames=16)


@registry.register_hparams
def next_frame_basic_recurrent() -> HParams:
    return next_frame_basic_stochastic_discrete().replace(
        video_num_target_frames=4,
        hidden_size=64,
        filter_double_steps=2,
        concat_internal_states=False,
        num_lstm_layers=2,
        num_lstm_filters=256,
    )


def _with_few_bits(hparams: HParams) -> HParams:
    return for_cpu_training(hparams).replace(
        num_compress_steps=4,  # One more skip connection lets motion bypass the noisy bits.
        recurrent_state_size=4,
        posterior_filters=8,
        bottleneck_bits=8,
        latent_predictor_state_size=16,
        discretize_warmup_steps=400,
        latent_rnn_warmup_steps=400,
    )


@registry.register_hparams
def next_frame_basic_stochastic_discrete_tiny() -> HParams:
    return _with_few_bits(next_frame_basic_stochastic_discrete())


@registry.register_hparams
def next_frame_basic_recurrent_tiny() -> HParams:
    return _with_few_bits(next_frame_basic_recurrent()).replace(
        num_lstm_layers=1, num_lstm_filters=24
    )
