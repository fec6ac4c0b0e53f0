"""The hparams sets of the basic video models that have a Gaussian or a discrete latent."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.next_frame.hparams import (
    for_cpu_training,
    next_frame_basic_deterministic,
    next_frame_sampling,
)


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
        num_compress_steps=4,  # So that motion can also pass by the noisy bits, in a skip.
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
