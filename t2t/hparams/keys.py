"""The hparams that the trainer and the shared layers know, and what t2t does with each of them.

A key is honoured, inert (it has no effect, and setting it gives a warning) or refused (only one
value is implemented). Each model family adds its own keys to these tables. See `models.family`.
"""

from typing import Any

# fmt: off

# Honoured keys that decide what the weights mean, so they cannot change when a run resumes.
ARCHITECTURE = frozenset((
    "add_relative_to_values", "attention_key_channels", "attention_value_channels",
    "conv_first_kernel", "ffn_layer", "filter_size", "heads_share_relative_embedding",
    "hidden_size", "layer_postprocess_sequence", "layer_preprocess_sequence",
    "max_relative_position", "multiply_embedding_mode", "norm_epsilon", "norm_type",
    "num_decoder_layers", "num_encoder_layers", "num_heads", "num_hidden_layers", "pos",
    "prepend_mode", "proximity_bias", "self_attention_type", "shared_embedding",
    "shared_embedding_and_softmax_weights", "unidirectional_encoder", "use_target_space_embedding",
    "vocab_divisor",
))

# Keys that most hparams sets lack, with their defaults. Any set accepts them in --hparams.
OPTIONAL: dict[str, Any] = {
    "adversarial_loss": "least_squares",
    "distill_data_dir": "",
    "distill_temperature": 1.0,
    "img_len": 0,
    "integer_standardization": False,
    "learning_rate_boundaries": (),
    "learning_rate_multiples": (),
    "learning_rate_warmup_share": 0.1,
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

# Honoured keys that may change when a run resumes.
ADJUSTABLE = frozenset(OPTIONAL).union((
    "activation_dtype", "attention_dropout", "attention_dropout_broadcast_dims",
    "batch_shuffle_size", "batch_size", "clip_grad_norm", "eval_drop_long_sequences",
    "gpu_automatic_mixed_precision", "grad_noise_scale", "initializer", "initializer_gain",
    "label_smoothing", "layer_prepostprocess_dropout",
    "layer_prepostprocess_dropout_broadcast_dims", "learning_rate", "learning_rate_constant",
    "learning_rate_cosine_cycle_steps", "learning_rate_decay_rate", "learning_rate_decay_scheme",
    "learning_rate_decay_staircase", "learning_rate_decay_steps", "learning_rate_schedule",
    "learning_rate_warmup_steps", "length_bucket_step", "max_input_seq_length", "max_length",
    "max_target_seq_length", "min_length", "min_length_bucket",
    "mixed_precision_optimizer_init_loss_scale", "mixed_precision_optimizer_loss_scaler",
    "optimizer", "optimizer_adafactor_beta1", "optimizer_adafactor_beta2",
    "optimizer_adafactor_clipping_threshold", "optimizer_adafactor_decay_type",
    "optimizer_adafactor_factored", "optimizer_adafactor_memory_exponent",
    "optimizer_adafactor_multiply_by_parameter_scale", "optimizer_adam_beta1",
    "optimizer_adam_beta2", "optimizer_adam_epsilon", "optimizer_momentum_momentum",
    "optimizer_momentum_nesterov", "optimizer_multistep_accumulate_steps",
    "overload_eval_metric_name", "pack_dataset", "relu_dropout", "relu_dropout_broadcast_dims",
    "sampling_keep_top_k", "sampling_method", "sampling_temp", "split_to_length", "summarize_grads",
    "summarize_vars", "symbol_dropout", "use_fixed_batch_size", "use_pad_remover", "weight_decay",
))

# Groups of keys that many families declare inert. The first are in every hparams set, but only
# a model's own layers can give them an effect.
MODEL_SPECIFIC = (
    "compress_steps", "dropout", "kernel_height", "kernel_width", "video_num_input_frames",
    "video_num_target_frames",
)
RELATIVE_ATTENTION = (
    "add_relative_to_values", "heads_share_relative_embedding", "max_relative_position",
)
LAYER_PROCESSING = (
    "layer_postprocess_sequence", "layer_prepostprocess_dropout",
    "layer_prepostprocess_dropout_broadcast_dims", "layer_preprocess_sequence",
)
NORMALIZATION = ("norm_epsilon", "norm_type")
SAMPLING = ("sampling_keep_top_k", "sampling_method", "sampling_temp")
TEXT_ONLY = (
    *RELATIVE_ATTENTION, "eval_drop_long_sequences", "length_bucket_step", "max_input_seq_length",
    "max_length", "max_target_seq_length", "min_length", "min_length_bucket", "shared_embedding",
    "shared_embedding_and_softmax_weights", "split_to_length", "symbol_dropout",
    "use_fixed_batch_size",
)

UNREAD = "Tensor2Tensor's version of the model did not read it either."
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
    UNREAD: (
        "learning_rate_minimum", "nbr_decoder_problems", "num_sampled_classes",
        "pretrained_model_dir",
    ),
    NEEDS_EXPERTS: (
        "moe_hidden_sizes", "moe_k", "moe_loss_coef", "moe_num_experts", "moe_overhead_eval",
        "moe_overhead_train",
    ),
    "It belongs to multi-task problems, which t2t lacks.": (
        "multiproblem_class_loss_multiplier", "multiproblem_fixed_train_length",
        "multiproblem_label_weight", "multiproblem_max_input_length",
        "multiproblem_max_target_length", "multiproblem_mixing_schedule",
        "multiproblem_per_task_threshold", "multiproblem_reweight_label_loss",
        "multiproblem_schedule_max_examples", "multiproblem_schedule_threshold",
        "multiproblem_target_eval_only", "multiproblem_vocab_size",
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
    "bottom": ({}, "custom modality functions"),
    "causal_decoder_self_attention": (True, "a decoder that sees its answers"),
    "eval_run_autoregressive": (False, "token metrics on decoded output"),
    "hard_attention_k": (0, "hard attention"),
    "input_modalities": ("default", "modalities chosen by name"),
    "loss": ({}, "custom modality functions"),
    "mlperf_mode": (False, "MLPerf's logging"),
    "name": ({}, "custom modality functions"),
    "num_area_layers": (0, "area attention"),
    "scheduled_sampling_prob": (0.0, "scheduled sampling"),
    "split_targets_chunk_length": (0, "recurrent memory"),
    "symbol_modality_skip_top": (False, "a body that returns logits"),
    "target_modality": ("default", "modalities chosen by name"),
    "top": ({}, "custom modality functions"),
    "warm_start_from_second": ("", "a second warm start"),
    "weight_noise": (0.0, "weight noise"),
    "weights_fn": ({}, "custom modality functions"),
}

# Honoured keys that take a name, and the names that are implemented.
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
