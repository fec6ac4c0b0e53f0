"""The hparams sets of `next_frame_epva`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import for_cpu_training
from t2t.models.next_frame.hparams import next_frame_basic_deterministic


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
        **{"sequence_length ": 64},  # Tensor2Tensor's name ends in a space.
    )


@registry.register_hparams
def next_frame_epva_tiny() -> HParams:
    """Learns the stochastic shapes in minutes on a CPU."""
    return for_cpu_training(next_frame_epva()).replace(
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
