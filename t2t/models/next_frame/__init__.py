"""The four `next_frame_basic` models, which predict video with a convolutional autoencoder."""

from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules
from t2t.models.family import VIDEO


def _check(hparams: HParams) -> None:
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


FAMILY = VIDEO.but(
    architecture=(
        "action_injection", "activation_fn", "bottleneck_bits", "complex_addn",
        "concat_internal_states", "filter_double_steps", "full_latent_tower", "latent_channels",
        "latent_num_frames", "latent_predictor_state_size", "latent_std_min",
        "multiply_embedding_mode", "num_compress_steps", "num_lstm_filters", "num_lstm_layers",
        "posterior_filters", "recurrent_state_size", "share_lstm_weights", "small_mode",
        "standardize_frames", "tiny_mode", "video_loss",
    ),
    adjustable=("dropout", "symbol_dropout", "video_l1_weight", "video_modality_input_noise"),
    inert={
        keys.TUNES_REFUSED: (
            "autoregressive_rnn_lookback", "autoregressive_rnn_warmup_steps",
            "latent_loss_multiplier_alpha", "latent_loss_multiplier_epsilon",
        ),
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
            "ground_truth_only", "prediction_only", "prob", "prob_inverse_exp", "prob_inverse_lin",
            "count",
        ),
        "video_loss": ("softmax", "l1", "l2", "l1_raw", "l2_raw"),
    },
    bounds={
        rules.at_least(1): (
            "bottleneck_bits", "latent_channels", "latent_predictor_state_size", "num_lstm_filters",
            "num_lstm_layers", "posterior_filters", "recurrent_state_size",
            "scheduled_sampling_decay_steps", "scheduled_sampling_k",
        ),
        rules.NON_NEGATIVE: (
            "anneal_end", "discretize_warmup_steps", "filter_double_steps", "information_capacity",
            "latent_loss_multiplier", "latent_num_frames", "latent_predictor_temperature",
            "latent_rnn_warmup_steps", "num_compress_steps", "num_iterations_1st_stage",
            "num_iterations_2nd_stage", "pixel_sampling_temperature", "video_modality_loss_cutoff",
        ),
        rules.BELOW_ONE: ("residual_dropout",),
        rules.PROBABILITY: (
            "bottleneck_noise", "latent_rnn_max_sampling", "latent_use_max_probability",
            "scheduled_sampling_max_prob",
        ),
    },
    checks=(_check,),
    tf1_hparams={"share_lstm_weights": True},  # Its layers all had one name, and so one kernel.
    tf1_converter="t2t.models.next_frame.tf1_names",
)  # fmt: skip
