"""Search spaces for tuning."""

from t2t import registry
from t2t.hparams import RangedHParams


@registry.register_ranged_hparams
def transformer_base_range(space: RangedHParams) -> None:
    space.set_float("initializer_gain", 0.5, 2.0)
    space.set_float("learning_rate", 0.3, 3.0, space.LOG_SCALE)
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
    space.set_float("learning_rate", 0.3, 3.0, space.LOG_SCALE)
    space.set_float("weight_decay", 0.0, 2.0)


@registry.register_ranged_hparams
def transformer_rate_range(space: RangedHParams) -> None:
    """t2t's own, for `transformer_multi30k` and the sets made from it."""
    space.set_float("learning_rate_constant", 0.001, 0.05, space.LOG_SCALE)
    space.set_discrete("learning_rate_warmup_steps", [25, 50, 100, 200, 400])
    space.set_float("layer_prepostprocess_dropout", 0.0, 0.4)
