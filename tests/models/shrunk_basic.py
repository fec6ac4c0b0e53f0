"""The sets of the four basic video models, at the smallest size that keeps their mechanisms."""

from t2t import settings

FRAME_SIZE = 32  # At 16, the posterior of the bits has one place to attend to.
_ENDINGS = {
    "deterministic": """basic_deterministic basic_deterministic_tiny small tiny tpu sampling
        pixel_noise pixel_noise_long l1 l2""",
    "stochastic": "basic_stochastic basic_stochastic_tiny sampling_stochastic",
    "stochastic_discrete": """basic_stochastic_discrete basic_stochastic_discrete_long
        basic_stochastic_discrete_tiny""",
    "recurrent": "basic_recurrent basic_recurrent_tiny",
}
SETS = {
    f"next_frame_{ending}": f"next_frame_basic_{model}"
    for model, endings in _ENDINGS.items()
    for ending in endings.split()
}
# The warm-ups are over at once, so that the first step reaches every weight.
_SMALLEST = {
    "batch_size": 2,
    "video_num_input_frames": 2,
    "video_num_target_frames": 2,
    "hidden_size": 8,
    "num_compress_steps": 2,
    "filter_double_steps": 1,
    "num_lstm_layers": 1,
    "num_lstm_filters": 4,
    "recurrent_state_size": 2,
    "bottleneck_bits": 16,
    "latent_predictor_state_size": 4,
    "num_iterations_1st_stage": 0,
    "num_iterations_2nd_stage": 0,
    "discretize_warmup_steps": 0,
    "latent_rnn_warmup_steps": 0,
}


def shrunk(set_name):
    hparams = settings.build_hparams(set_name)
    changes = {key: value for key, value in _SMALLEST.items() if key in hparams}
    if "bottleneck_bits" in hparams:
        changes |= {"posterior_filters": 2, "latent_use_max_probability": 1.0}
    return SETS[set_name], hparams.replace(**changes)
