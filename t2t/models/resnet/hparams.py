"""The hparams sets of `resnet`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import for_cpu_training, momentum_base


def resnet_base() -> HParams:
    return momentum_base().replace(
        block_fn="bottleneck",
        layer_sizes=[3, 4, 6, 3],
        filter_sizes=[64, 64, 128, 256, 512],
        bottleneck_ratios=[4, 4, 4, 4],
        is_cifar=False,
        use_nchw=True,
        use_td=False,
        targeting_rate=None,
        keep_prob=None,
    )


@registry.register_hparams
def resnet_18() -> HParams:
    return resnet_34().replace(layer_sizes=[2, 2, 2, 2])


@registry.register_hparams
def resnet_34() -> HParams:
    return resnet_base().replace(block_fn="residual")


@registry.register_hparams
def resnet_50() -> HParams:
    return resnet_base()


@registry.register_hparams
def resnet_101() -> HParams:
    return resnet_base().replace(layer_sizes=[3, 4, 23, 3])


@registry.register_hparams
def resnet_152() -> HParams:
    return resnet_base().replace(layer_sizes=[3, 8, 36, 3])


@registry.register_hparams
def resnet_200() -> HParams:
    return resnet_base().replace(layer_sizes=[3, 24, 36, 3])


@registry.register_hparams
def resnet_imagenet_34() -> HParams:
    return resnet_34().replace(layer_sizes=[2, 4, 8, 2])


@registry.register_hparams
def resnet_imagenet_102() -> HParams:
    return resnet_34().replace(layer_sizes=[3, 8, 36, 3])


@registry.register_hparams
def resnet_cifar_15() -> HParams:
    return resnet_34().replace(is_cifar=True, layer_sizes=[2, 2, 2], filter_sizes=[16, 32, 64, 128])


@registry.register_hparams
def resnet_cifar_32() -> HParams:
    return resnet_cifar_15().replace(layer_sizes=[5, 5, 5])


@registry.register_hparams
def resnet_pictures() -> HParams:
    """For some thousands of the user's own images, on a CPU."""
    return for_cpu_training(resnet_cifar_15()).replace(
        img_len=32, layer_sizes=[1, 1, 1], filter_sizes=[16, 16, 32, 64]
    )
