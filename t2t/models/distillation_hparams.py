"""The hparams sets of t2t-distill, which say how a teacher and its student are trained."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import momentum_base


def distill_base() -> HParams:
    return momentum_base().replace(
        teacher_model="",
        teacher_hparams="",
        teacher_learning_rate=None,
        student_model="",
        student_hparams="",
        student_learning_rate=None,
        distill_phase=None,
        distill_temperature=1.0,
        task_balance=1.0,
        num_classes=10,
    )


@registry.register_hparams
def distill_resnet_32_to_15_cifar20x5() -> HParams:
    return distill_base().replace(
        teacher_model="resnet",
        teacher_hparams="resnet_cifar_32",
        teacher_learning_rate=1.0,
        student_model="resnet",
        student_hparams="resnet_cifar_15",
        student_learning_rate=0.8,
        distill_temperature=2.0,
        task_balance=0.28,
        num_classes=20,
        learning_rate_decay_scheme="piecewise",
        learning_rate_boundaries=[40_000, 60_000, 80_000],
        learning_rate_multiples=[0.1, 0.01, 0.001],
    )
