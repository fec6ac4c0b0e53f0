"""The hparams sets and the range of `revnet`."""

from t2t import registry
from t2t.hparams import HParams, RangedHParams
from t2t.models.common_hparams import for_cpu_training, momentum_base


def revnet_base() -> HParams:
    return momentum_base().replace(
        dim="2d",
        bottleneck=True,
        init_kernel_size=7,
        init_stride=2,
        init_maxpool=True,
        num_channels_init_block=64,
        num_channels=[64, 128, 256, 416],
        num_layers_per_block=[1, 1, 10, 1],
        strides=[1, 2, 2, 2],
        first_batch_norm=[False, True, True, True],
    )


def revnet_cifar_base() -> HParams:
    return revnet_base().replace(
        init_kernel_size=3,
        init_stride=1,
        init_maxpool=False,
        num_channels_init_block=32,
        strides=[1, 2, 2],
        first_batch_norm=[False, True, True],
        learning_rate=0.1,
        learning_rate_cosine_cycle_steps=5000,
    )


@registry.register_hparams
def revnet_104() -> HParams:
    return revnet_base()


@registry.register_hparams
def revnet_38_cifar() -> HParams:
    return revnet_110_cifar().replace(
        num_channels=[16, 32, 56], num_layers_per_block=[2, 2, 2], initializer_gain=1.5
    )


@registry.register_hparams
def revnet_110_cifar() -> HParams:
    return revnet_164_cifar().replace(bottleneck=False)


@registry.register_hparams
def revnet_164_cifar() -> HParams:
    return revnet_cifar_base().replace(num_channels=[16, 32, 64], num_layers_per_block=[8, 8, 8])


@registry.register_hparams
def revnet_fashion() -> HParams:
    """For Fashion-MNIST in minutes on a CPU."""
    return for_cpu_training(revnet_38_cifar()).replace(
        init_stride=2,
        num_channels=[16, 32],
        num_layers_per_block=[1, 1],
        strides=[1, 2],
        first_batch_norm=[False, True],
    )


@registry.register_ranged_hparams
def revnet_range(rhp: RangedHParams) -> None:
    rhp.set_discrete("num_channels_init_block", [64, 128])
    rhp.set_float("learning_rate", 0.05, 0.2, scale=rhp.LOG_SCALE)
    rhp.set_float("weight_decay", 1e-5, 1e-3, scale=rhp.LOG_SCALE)
