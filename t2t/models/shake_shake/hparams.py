"""The hparams sets of `shake_shake`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import basic_params1


@registry.register_hparams
def shakeshake_small() -> HParams:
    """The paper's 26 2x32d, for 700,000 steps on CIFAR-10."""
    return basic_params1().replace(
        batch_size=128,
        # Layers
        hidden_size=32,
        num_hidden_layers=26,
        shake_shake_num_branches=2,
        shake_shake_concat=0,
        # Training
        initializer="uniform_unit_scaling",
        initializer_gain=1.0,
        optimizer="Momentum",
        clip_grad_norm=0.0,
        learning_rate=0.2,
        learning_rate_decay_scheme="cosine",
        learning_rate_cosine_cycle_steps=700_000,
        weight_decay=1e-4,
        dropout=0,
        label_smoothing=0.0,
        layer_prepostprocess_dropout=0.0,
    )


@registry.register_hparams
def shake_shake_quick() -> HParams:
    """For 1,000 steps."""
    return shakeshake_small().replace(
        batch_size=100, optimizer="adam", learning_rate=0.5, learning_rate_cosine_cycle_steps=1000
    )


@registry.register_hparams
def shakeshake_big() -> HParams:
    """The paper's 26 2x96d."""
    return shakeshake_small().replace(hidden_size=96)


@registry.register_hparams
def shakeshake_tpu() -> HParams:
    return shakeshake_big().replace(learning_rate=0.6, learning_rate_cosine_cycle_steps=180_000)
