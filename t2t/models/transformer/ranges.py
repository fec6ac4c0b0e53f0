"""Search spaces for tuning."""

from t2t import registry
from t2t.hparams import RangedHParams

_LOG = RangedHParams.LOG_SCALE


@registry.register_ranged_hparams("basic1")
def basic_range1(space: RangedHParams) -> None:
    space.set_discrete("batch_size", [1024, 2048, 4096])
    space.set_float("clip_grad_norm", 0.01, 50.0, _LOG)
    space.set_discrete("compress_steps", [0, 1, 2])
    space.set_float("dropout", 0.0, 0.5)
    space.set_discrete("hidden_size", [32, 64, 128, 256, 512], _LOG)
    space.set_categorical("initializer", ["uniform", "orthogonal", "uniform_unit_scaling"])
    space.set_float("initializer_gain", 0.5, 3.5)
    space.set_discrete("kernel_height", [1, 3, 5, 7])
    space.set_discrete("kernel_width", [1, 3, 5, 7])
    space.set_float("label_smoothing", 0.0, 0.2)
    space.set_float("learning_rate", 0.005, 2.0, _LOG)
    space.set_categorical("learning_rate_decay_scheme", ["none", "sqrt", "noam", "exp"])
    space.set_discrete("num_hidden_layers", [1, 2, 3, 4, 5, 6])
    space.set_categorical(
        "optimizer", ["adam", "adagrad", "momentum", "rms_prop", "sgd", "yellow_fin"]
    )
    space.set_float("optimizer_adam_beta1", 0.8, 0.9)
    space.set_float("optimizer_adam_beta2", 0.995, 0.999)
    space.set_float("optimizer_adam_epsilon", 1e-7, 1e-2, _LOG)
    space.set_float("weight_decay", 1e-4, 10.0, _LOG)


@registry.register_ranged_hparams
def transformer_base_range(space: RangedHParams) -> None:
    space.set_float("initializer_gain", 0.5, 2.0)
    space.set_float("learning_rate", 0.3, 3.0, _LOG)
    space.set_discrete("learning_rate_warmup_steps", [1000, 2000, 4000, 8000, 16000])
    space.set_float("optimizer_adam_beta1", 0.85, 0.95)
    space.set_float("optimizer_adam_beta2", 0.97, 0.99)
    space.set_float("weight_decay", 0.0, 1e-4)


@registry.register_ranged_hparams
def transformer_tpu_range(space: RangedHParams) -> None:
    transformer_base_range(space)
    space.set_float("weight_decay", 0.0, 2.0)


@registry.register_ranged_hparams
def transformer_tiny_tpu_range(space: RangedHParams) -> None:
    space.set_float("learning_rate", 0.3, 3.0, _LOG)
    space.set_float("weight_decay", 0.0, 2.0)


@registry.register_ranged_hparams
def transformer_rate_range(space: RangedHParams) -> None:
    """t2t's own, for `transformer_multi30k` and the sets made from it."""
    space.set_float("learning_rate_constant", 0.001, 0.05, _LOG)
    space.set_discrete("learning_rate_warmup_steps", [25, 50, 100, 200, 400])
    space.set_float("layer_prepostprocess_dropout", 0.0, 0.4)
