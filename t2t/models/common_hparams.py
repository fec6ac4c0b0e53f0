"""The hparams set that all others start from, and training recipes that families share."""

from t2t import registry
from t2t.hparams import HParams, RangedHParams


@registry.register_hparams("basic_1")
def basic_params1() -> HParams:
    return HParams(
        # Batches and lengths
        batch_shuffle_size=512,
        batch_size=4096,
        eval_drop_long_sequences=False,
        length_bucket_step=1.1,
        max_input_seq_length=0,
        max_length=0,
        max_target_seq_length=0,
        min_length=0,
        min_length_bucket=8,
        pack_dataset=False,
        pad_batch=False,
        prepend_mode="none",
        split_targets_chunk_length=0,
        split_targets_max_chunks=100,
        split_targets_strided_training=False,
        split_to_length=0,
        use_fixed_batch_size=False,
        video_num_input_frames=1,
        video_num_target_frames=1,
        # Shape of the model
        compress_steps=0,
        hidden_size=64,
        kernel_height=3,
        kernel_width=1,
        layer_postprocess_sequence="dan",
        layer_preprocess_sequence="none",
        norm_epsilon=1e-06,
        norm_type="layer",
        num_hidden_layers=4,
        # Embeddings, logits and losses
        bottom={},
        factored_logits=False,
        loss={},
        multiply_embedding_mode="sqrt_depth",
        name={},
        shared_embedding=False,
        shared_embedding_and_softmax_weights=False,
        symbol_modality_num_shards=1,
        top={},
        vocab_divisor=1,
        weights_fn={},
        # Relative and area attention
        add_relative_to_values=False,
        area_key_mode="none",
        area_value_mode="none",
        heads_share_relative_embedding=False,
        max_area_height=1,
        max_area_width=1,
        max_relative_position=0,
        memory_height=1,
        num_area_layers=0,
        # Mixtures of experts
        moe_hidden_sizes="2048",
        moe_k=2,
        moe_loss_coef=0.01,
        moe_num_experts=64,
        # Initial weights
        initializer="orthogonal",
        initializer_gain=1.5,
        pretrained_model_dir="",
        warm_start_from_second="",
        # Regularisation
        dropout=0.2,
        grad_noise_scale=0.0,
        label_smoothing=0.1,
        layer_prepostprocess_dropout=0.1,
        layer_prepostprocess_dropout_broadcast_dims="",
        scheduled_sampling_gold_mixin_prob=0.5,
        scheduled_sampling_method="parallel",
        scheduled_sampling_num_passes=1,
        scheduled_sampling_prob=0.0,
        scheduled_sampling_warmup_schedule="exp",
        scheduled_sampling_warmup_steps=50000,
        symbol_dropout=0.0,
        weight_decay=1e-06,
        weight_noise=0.0,
        # Optimizer
        clip_grad_norm=2.0,
        optimizer="adam",
        optimizer_adafactor_beta1=0.0,
        optimizer_adafactor_beta2=0.999,
        optimizer_adafactor_clipping_threshold=1.0,
        optimizer_adafactor_decay_type="pow",
        optimizer_adafactor_factored=True,
        optimizer_adafactor_memory_exponent=0.8,
        optimizer_adafactor_multiply_by_parameter_scale=True,
        optimizer_adam_beta1=0.85,
        optimizer_adam_beta2=0.997,
        optimizer_adam_epsilon=1e-06,
        optimizer_momentum_momentum=0.9,
        optimizer_momentum_nesterov=False,
        optimizer_multistep_accumulate_steps=0,
        optimizer_zero_grads=False,
        # Learning rate
        learning_rate=0.1,
        learning_rate_constant=1.0,
        learning_rate_cosine_cycle_steps=250000,
        learning_rate_decay_rate=1.0,
        learning_rate_decay_scheme="none",
        learning_rate_decay_staircase=False,
        learning_rate_decay_steps=5000,
        learning_rate_minimum=None,
        learning_rate_schedule="legacy",
        learning_rate_warmup_steps=100,
        # Decoding
        eval_run_autoregressive=False,
        force_full_predict=False,
        sampling_keep_top_k=-1,
        sampling_method="argmax",
        sampling_temp=1.0,
        # Several problems at once
        multiproblem_fixed_train_length=-1,
        multiproblem_label_weight=0.5,
        multiproblem_max_input_length=-1,
        multiproblem_max_target_length=-1,
        multiproblem_mixing_schedule="constant",
        multiproblem_per_task_threshold="",
        multiproblem_reweight_label_loss=False,
        multiproblem_schedule_max_examples=10000000.0,
        multiproblem_schedule_threshold=0.5,
        multiproblem_target_eval_only=False,
        multiproblem_vocab_size=-1,
        # Precision, devices and summaries
        activation_dtype="float32",
        daisy_chain_variables=True,
        gpu_automatic_mixed_precision=False,
        mixed_precision_optimizer_init_loss_scale=32768,
        mixed_precision_optimizer_loss_scaler="exponential",
        mlperf_mode=False,
        no_data_parallelism=False,
        summarize_grads=False,
        summarize_vars=False,
        tpu_enable_host_call=False,
        use_custom_ops=True,
        weight_dtype="float32",
    )


@registry.register_ranged_hparams("basic1")
def basic_range1(space: RangedHParams) -> None:
    space.set_discrete("batch_size", [1024, 2048, 4096])
    space.set_float("clip_grad_norm", 0.01, 50.0, space.LOG_SCALE)
    space.set_discrete("compress_steps", [0, 1, 2])
    space.set_float("dropout", 0.0, 0.5)
    space.set_discrete("hidden_size", [32, 64, 128, 256, 512], space.LOG_SCALE)
    space.set_categorical("initializer", ["uniform", "orthogonal", "uniform_unit_scaling"])
    space.set_float("initializer_gain", 0.5, 3.5)
    space.set_discrete("kernel_height", [1, 3, 5, 7])
    space.set_discrete("kernel_width", [1, 3, 5, 7])
    space.set_float("label_smoothing", 0.0, 0.2)
    space.set_float("learning_rate", 0.005, 2.0, space.LOG_SCALE)
    space.set_categorical("learning_rate_decay_scheme", ["none", "sqrt", "noam", "exp"])
    space.set_discrete("num_hidden_layers", [1, 2, 3, 4, 5, 6])
    space.set_categorical(
        "optimizer", ["adam", "adagrad", "momentum", "rms_prop", "sgd", "yellow_fin"]
    )
    space.set_float("optimizer_adam_beta1", 0.8, 0.9)
    space.set_float("optimizer_adam_beta2", 0.995, 0.999)
    space.set_float("optimizer_adam_epsilon", 1e-7, 1e-2, space.LOG_SCALE)
    space.set_float("weight_decay", 1e-4, 10.0, space.LOG_SCALE)


def momentum_base() -> HParams:
    """Tensor2Tensor's training recipe for ImageNet on eight replicas."""
    return basic_params1().replace(
        batch_size=128,
        initializer="normal_unit_scaling",
        initializer_gain=2.0,
        optimizer="Momentum",
        optimizer_momentum_nesterov=True,
        weight_decay=1e-4,
        clip_grad_norm=0.0,
        learning_rate=0.4,
        learning_rate_decay_scheme="cosine",
        learning_rate_cosine_cycle_steps=120_000,
    )


def for_cpu_training(hparams: HParams) -> HParams:
    """Trains a small model in minutes. The learning rate falls to 0 as the run ends."""
    return hparams.replace(
        batch_size=64,
        optimizer="muon",
        optimizer_muon_weight_decay=0.1,
        optimizer_adam_beta2=0.98,
        weight_decay=0.0,
        clip_grad_norm=0.0,
        learning_rate_schedule="constant*linear_warmup*budget_decay",
        learning_rate_constant=0.01,
        learning_rate_warmup_steps=30,
    )
