"""The hparams that the trainer and the shared layers know, and what t2t does with each of them.

A key is part of the architecture, inert (it has no effect, and setting it gives a warning) or
refused (only one value is implemented). Any other key has its effect, and may change when a run
resumes. Each model family adds its own keys to these tables. See `models.family`.
"""

from typing import Any

# fmt: off
RELATIVE_ATTENTION = (
    "add_relative_to_values", "heads_share_relative_embedding", "max_relative_position",
)
_TRANSFORMER_ARCHITECTURE = (
    *RELATIVE_ATTENTION, "attention_key_channels", "attention_value_channels", "conv_first_kernel",
    "ffn_layer", "filter_size", "layer_postprocess_sequence", "layer_preprocess_sequence",
    "norm_epsilon", "norm_type", "num_decoder_layers", "num_encoder_layers", "num_heads", "pos",
    "proximity_bias", "self_attention_type", "unidirectional_encoder", "use_target_space_embedding",
)
# The features of speech, with their defaults. See docs/speech.md.
FILTERBANKS: dict[str, Any] = {
    "audio_add_delta_deltas": True, "audio_frame_length": 25.0, "audio_frame_step": 10.0,
    "audio_lower_edge_hertz": 20.0, "audio_num_mel_bins": 80, "audio_preemphasis": 0.97,
    "audio_sample_rate": 16000, "audio_upper_edge_hertz": 8000.0, "num_zeropad_frames": 250,
}
AUDIO: dict[str, Any] = FILTERBANKS | {
    "audio_added_silence": 0.0, "audio_conv_filters": 128, "audio_dither": 1 / 32767,
    "audio_frequency_mask": 0.0, "audio_time_mask": 0.0,
}
IMAGES = ("img_len", "integer_standardization")
ADAPTERS = ("lora_alpha", "lora_rank", "lora_targets")
# Keys that decide what the weights mean, so they cannot change when a run resumes.
ARCHITECTURE = frozenset((
    *_TRANSFORMER_ARCHITECTURE, "hidden_size", "multiply_embedding_mode", "num_hidden_layers",
    "prepend_mode", "shared_embedding", "shared_embedding_and_softmax_weights", "vocab_divisor",
    *ADAPTERS, *FILTERBANKS, "audio_conv_filters",
))

# Keys that most hparams sets lack, with their defaults. Any set accepts them in --hparams.
OPTIONAL: dict[str, Any] = {
    **AUDIO,
    "adversarial_loss": "least_squares",
    "auto_bfloat16": True,
    "context_length": 0,
    "distill_data_dir": "",
    "distill_temperature": 1.0,
    "freeze": "",
    "img_len": 0,
    "integer_standardization": False,
    "learning_rate_boundaries": (),
    "learning_rate_multiples": (),
    "learning_rate_warmup_share": 0.1,
    "lora_alpha": 32.0,
    "lora_rank": 0,
    "lora_targets": "kernel",
    "optimizer_adam_w_weight_decay": 0.0,
    "optimizer_ema_decay": 0.0,
    "optimizer_lamb_weight_decay": 0.0,
    "optimizer_lars_trust": 0.001,
    "optimizer_lars_weight_decay": 0.0,
    "optimizer_local_sgd_steps": 0,
    "optimizer_lookahead_share": 0.5,
    "optimizer_lookahead_steps": 0,
    "optimizer_muon_weight_decay": 0.0,
    "recompute_layers": False,
    "share_lstm_weights": False,
    "standardize_frames": True,
    "task_balance": 0.5,
    "teacher_dir": "",
    "teacher_hparams": "",
    "teacher_model": "",
    "video_l1_weight": 0.0,
    "video_loss": "softmax",
    "video_modality_input_noise": 0.0,
}

# What t2t-distill reads to plan its two runs. Neither run holds them.
DISTILLATION_PLAN = frozenset((
    "student_hparams", "student_learning_rate", "student_model", "teacher_learning_rate",
))

# Groups of keys that families declare inert. Only a Transformer's layers read these.
TRANSFORMER = (
    *_TRANSFORMER_ARCHITECTURE, "attention_dropout", "attention_dropout_broadcast_dims",
    "layer_prepostprocess_dropout", "layer_prepostprocess_dropout_broadcast_dims", "relu_dropout",
    "relu_dropout_broadcast_dims", "use_pad_remover",
)
# Any hparams set accepts these, but only a model's own code can give them an effect.
MODEL_SPECIFIC = (
    "adversarial_loss", "compress_steps", "dropout", "kernel_height", "kernel_width",
    "share_lstm_weights", "standardize_frames", "video_l1_weight", "video_loss",
    "video_modality_input_noise", "video_num_input_frames", "video_num_target_frames",
)
TEXT_ONLY = (
    "context_length", "eval_drop_long_sequences", "length_bucket_step", "max_input_seq_length",
    "max_length", "max_target_seq_length", "min_length", "min_length_bucket", "shared_embedding",
    "shared_embedding_and_softmax_weights", "split_to_length", "symbol_dropout",
    "use_fixed_batch_size",
)
SAMPLING = ("sampling_keep_top_k", "sampling_method", "sampling_temp")

UNREAD = "The model does not read it."
TUNES_REFUSED = "It only tunes a mechanism that is refused."
NEEDS_EXPERTS = "It belongs to mixture-of-experts layers, which are refused."

_INERT_BY_REASON = {
    "It tuned how TensorFlow 1 computed a result, and did not change the result.": (
        "daisy_chain_variables", "factored_logits", "force_full_predict", "no_data_parallelism",
        "pad_batch", "symbol_modality_num_shards", "tpu_enable_host_call", "use_custom_ops",
    ),
    "t2t stores weights in float32. Tensor2Tensor could round them to save memory.": (
        "weight_dtype",
    ),
    "t2t-distill runs both phases, and the problem gives the number of classes.": (
        "distill_phase", "num_classes",
    ),
    "A weight that the loss does not reach always gets a zero gradient.": ("optimizer_zero_grads",),
    "Tensor2Tensor did not read it either.": (
        "learning_rate_minimum", "multiproblem_class_loss_multiplier", "nbr_decoder_problems",
        "num_sampled_classes", "pretrained_model_dir",
    ),
    NEEDS_EXPERTS: (
        "moe_hidden_sizes", "moe_k", "moe_loss_coef", "moe_num_experts", "moe_overhead_eval",
        "moe_overhead_train",
    ),
    TUNES_REFUSED: (
        "area_key_mode", "area_value_mode", "gumbel_noise_weight", "max_area_height",
        "max_area_width", "memory_height", "parameter_attention_key_channels",
        "parameter_attention_value_channels", "position_features",
        "scheduled_sampling_gold_mixin_prob", "scheduled_sampling_method",
        "scheduled_sampling_num_passes", "scheduled_sampling_warmup_schedule",
        "scheduled_sampling_warmup_steps", "split_targets_max_chunks",
        "split_targets_strided_training",
    ),
}
INERT = {key: reason for reason, keys in _INERT_BY_REASON.items() for key in keys}

# For each refused key: the one value that is implemented, and what any other value would need.
REFUSED: dict[str, tuple[Any, str]] = {
    "attention_variables_3d": (False, "attention kernels with a head axis"),
    "audio_keep_example_waveforms": (False, "waveforms in a batch"),
    "audio_preproc_in_bottom": (False, "filterbanks inside the model"),
    "causal_decoder_self_attention": (True, "a decoder that sees its answers"),
    "eval_run_autoregressive": (False, "token metrics on decoded output"),
    "hard_attention_k": (0, "hard attention"),
    "input_modalities": ("default", "modalities chosen by name"),
    "mlperf_mode": (False, "MLPerf's logging"),
    "num_area_layers": (0, "area attention"),
    "scheduled_sampling_prob": (0.0, "scheduled sampling"),
    "split_targets_chunk_length": (0, "recurrent memory"),
    "symbol_modality_skip_top": (False, "a body that returns logits"),
    "target_modality": ("default", "modalities chosen by name"),
    "warm_start_from_second": ("", "a second warm start"),
    "weight_noise": (0.0, "weight noise"),
}

# Each of these maps a feature's name to a function that replaces a part of its modality.
MODALITY_FUNCTIONS = ("bottom", "loss", "name", "top", "weights_fn")

# Keys that take a name, and the names that are implemented.
CHOICES: dict[str, tuple[Any, ...]] = {
    "activation_dtype": ("float32", "bfloat16", "float16"),
    "ffn_layer": ("dense_relu_dense", "conv_hidden_relu", "conv_relu_conv"),
    "initializer": (
        "uniform_unit_scaling", "normal_unit_scaling", "uniform", "orthogonal", "xavier", "",
    ),
    "learning_rate_decay_scheme": (
        "none", "", "noam", "exp", "cosine", "cyclelinear10x", "piecewise", "sqrt",
    ),
    "mixed_precision_optimizer_loss_scaler": ("exponential", ""),
    "multiproblem_mixing_schedule": ("constant", "exponential", "pretrain"),
    "norm_type": ("layer", "none"),
    "optimizer_adafactor_decay_type": ("pow", "adam"),
    "pos": ("timing", "emb", "none", "None", None),
    "prepend_mode": ("none", "prepend_inputs_masked_attention", "prepend_inputs_full_attention"),
    "sampling_method": ("argmax", "random"),
    "self_attention_type": (
        "dot_product", "dot_product_relative", "dot_product_relative_v2",
        "dot_product_unmasked_relative_v2",
    ),
}
OPTIMIZERS = (
    "adafactor", "adagrad", "adam", "adam_w", "ftrl", "lamb", "lars", "momentum", "multistep_adam",
    "muon", "rms_prop", "sgd", "true_adam",
)
SCHEDULE_FACTORS = (
    "budget_decay", "budget_warmup", "constant", "cosdecay", "exp_decay", "legacy", "linear_decay",
    "linear_warmup", "multi_cycle_cos_decay", "rsqrt_decay", "rsqrt_hidden_size",
    "rsqrt_normalized_decay", "single_cycle_cos_decay",
)

# Tensor2Tensor copied these flags into hparams.json. They describe one command, not a model.
COMMAND_KEYS = frozenset((
    "data_dir", "eval_dir_name", "eval_freq_in_steps", "eval_steps", "eval_timeout_mins", "mode",
    "model_dir", "problem", "problem_hparams", "schedule", "std_server_protocol", "train_steps",
    "warm_start_from",
))
