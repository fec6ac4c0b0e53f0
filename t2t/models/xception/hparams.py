"""The hparams sets of `xception`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import basic_params1, for_cpu_training


@registry.register_hparams
def xception_base() -> HParams:
    return basic_params1().replace(
        batch_size=128,
        hidden_size=768,
        num_hidden_layers=8,
        kernel_width=3,
        symbol_dropout=0.2,
        initializer_gain=1.0,
        learning_rate=0.05,
        learning_rate_decay_scheme="exp",
        learning_rate_warmup_steps=3000,
        num_sampled_classes=0,
        weight_decay=1e-5,  # The paper's. Tensor2Tensor's 3.0 pulls every weight to zero.
    )


@registry.register_hparams
def xception_tiny() -> HParams:
    return xception_base().replace(
        batch_size=2, hidden_size=64, num_hidden_layers=2, learning_rate_decay_scheme="none"
    )


@registry.register_hparams
def xception_tiny_tpu() -> HParams:
    return xception_base().replace(
        batch_size=2, hidden_size=128, num_hidden_layers=2, optimizer="true_adam"
    )


@registry.register_hparams
def xception_fashion() -> HParams:
    """For Fashion-MNIST in minutes on a CPU. Its first convolution halves the image."""
    return for_cpu_training(xception_base()).replace(
        hidden_size=32, num_hidden_layers=1, init_stride=2, dropout=0.0
    )
