"""What the sets of all models that classify images have in common."""

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.hparams_sets.basic import basic_params1
from t2t.models import family

_LEAST = {"img_len": 0, "init_stride": 1, "kernel_height": 1, "kernel_width": 1}


def check_lists(hparams: HParams, least: int, length: int, *keys: str) -> None:
    for key in keys:
        values = hparams.get(key)
        if len(values) < length or min(values) < least:
            raise UserError(f"{key} needs {length} values of at least {least}, not {values}.")


def _check(hparams: HParams) -> None:
    if not 0 <= hparams.dropout < 1:
        raise UserError(
            f"The hparam dropout must be at least 0 and below 1, not {hparams.dropout}."
        )
    for key, least in _LEAST.items():
        if hparams.get(key, least) < least:
            raise UserError(f"The hparam {key} must be at least {least}, not {hparams.get(key)}.")


CLASSIFIERS = family.TRANSFORMER.but(
    architecture="img_len integer_standardization",
    inert={
        "Only models of sequences read it.": """add_relative_to_values batch_shuffle_size
            eval_drop_long_sequences heads_share_relative_embedding layer_postprocess_sequence
            layer_prepostprocess_dropout layer_prepostprocess_dropout_broadcast_dims
            layer_preprocess_sequence length_bucket_step max_input_seq_length max_length
            max_relative_position max_target_seq_length min_length min_length_bucket
            multiply_embedding_mode sampling_keep_top_k sampling_method sampling_temp
            shared_embedding shared_embedding_and_softmax_weights split_to_length symbol_dropout
            use_fixed_batch_size""",
        "The architecture fixes its normalisation.": "norm_epsilon norm_type",
        "Tensor2Tensor's version did not read it either.": """compress_steps dropout kernel_height
            kernel_width learning_rate_minimum num_sampled_classes pretrained_model_dir
            video_num_input_frames video_num_target_frames""",
    },
    refused={
        "pack_dataset": (False, "the packing of images"),
        "prepend_mode": ("none", "an image before its label"),
    },
    rule=_check,
    of_original={"integer_standardization": True},
)
STAGED = CLASSIFIERS.but(inert={"Each stage has its own size.": "hidden_size num_hidden_layers"})


def momentum_base() -> HParams:
    """Tensor2Tensor's schedule for ImageNet, on eight replicas."""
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


def for_minutes(hparams: HParams) -> HParams:
    """Trains a small model quickly. The rate falls to 0 as the run ends."""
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
